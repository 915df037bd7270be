"""macOS starts a process with a soft limit of 256 open files."""

import asyncio
import sys
import threading

import httpx
import pytest

from tests.support.commands import TRACER
from tests.support.traffic import ask, streamed, user
from tracer import open_files

resource = pytest.importorskip("resource")

CALLS = 150


def crowd(tracer, provider, limit):
    """Makes all the calls at once. No answer ends while another call may still arrive."""
    script = f'ulimit {limit} && exec "$0" record --port 0 --upstream {provider.url}'
    server, gate = tracer.start("sh", "-c", script, TRACER), threading.Event()
    for _ in range(CALLS):
        provider.will([gate, streamed("Hello.")])

    async def call_all():
        limits = httpx.Limits(max_connections=None)
        async with httpx.AsyncClient(limits=limits, timeout=30, verify=False) as client:
            url, body = f"{server.url}/v1/chat/completions", ask(user("Hi"), stream=True)
            calls = [asyncio.create_task(client.post(url, json=body)) for _ in range(CALLS)]
            while len(provider.requests) < CALLS and not any(call.done() for call in calls):
                await asyncio.sleep(0.02)
            gate.set()
            return await asyncio.gather(*calls, return_exceptions=True)

    answers = asyncio.run(call_all())
    server.stop()
    return [getattr(answer, "content", None) for answer in answers], server.output


@pytest.mark.slow
def test_a_crowd_is_recorded_under_a_low_soft_limit(tracer, provider):
    answers, said = crowd(tracer, provider, "-S -n 256")
    assert answers == [streamed("Hello.")] * CALLS, said
    assert [row["status"] for row in tracer.exported()] == ["complete"] * CALLS


@pytest.mark.slow
@pytest.mark.parametrize("limit", [64, 256])
def test_a_hard_limit_that_runs_out_is_named(tracer, provider, limit):
    _, said = crowd(tracer, provider, f"-n {limit}")
    assert said.count(f"its limit of {limit} open files") == 1 and "space or permission" not in said


def test_a_program_can_be_given_the_limit_that_tracer_was_given(tracer):
    code = """if True:
        import os
        from tracer import open_files
        open_files.raise_limit()
        with open_files.limit_as_given():
            os.system("ulimit -Sn")
        os.system("ulimit -Sn")"""
    script = 'ulimit -S -n 256 && ulimit -H -n 1000 && exec "$0" -c "$1"'
    assert tracer.run("-c", script, sys.executable, code, program=["sh"]).stdout == "256\n1000\n"


@pytest.mark.parametrize(("given", "raised"), [(256, 10_240), (20_000, 20_000), (2**20, 2**20)])
def test_a_mac_that_refuses_more_than_10240(monkeypatch, given, raised):
    limits = [given, resource.RLIM_INFINITY]

    def setrlimit(kind, wanted):
        if not 0 < wanted[0] <= 10_240:
            raise ValueError("current limit exceeds maximum limit")
        limits[:] = wanted

    monkeypatch.setattr(resource, "getrlimit", lambda kind: tuple(limits))
    monkeypatch.setattr(resource, "setrlimit", setrlimit)
    monkeypatch.setattr(open_files, "_given", lambda: given)
    open_files.raise_limit()
    assert limits == [raised, resource.RLIM_INFINITY]
