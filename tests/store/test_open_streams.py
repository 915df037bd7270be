"""Streams that are open when the recorder dies, and more of them than it can save one by one."""

import asyncio
import signal
import threading
import weakref
from contextlib import ExitStack

import httpx
import pyrage
import pytest

from tests.support import agents
from tests.support.commands import eventually
from tests.support.traffic import ask, chunk, sse, step, streamed, user
from tracer import decode, open_store
from tracer.model.compression import zstd
from tracer.redaction.redactor import Redactor
from tracer.settings import Settings
from tracer.store.live.log import Log
from tracer.store.live.relay import Relay
from tracer.store.live.worker import Worker

KEY = "sk-proj-canary0123456789ABCDEFGHIJ"


@pytest.mark.slow
@pytest.mark.parametrize("encrypt", [False, True])
def test_each_of_many_open_streams_outlives_a_kill(tracer, provider, monkeypatch, encrypt):
    monkeypatch.setenv("TRACER_KEY", str(pyrage.x25519.Identity.generate()))
    tracer.write("tracer.toml", f"encrypt = {str(encrypt).lower()}")
    server = tracer.serve("record", "--upstream", provider.url)
    gates = [threading.Event(), threading.Event()]
    with ExitStack() as streams, httpx.Client(base_url=server.url, verify=False) as client:
        for number in range(40):
            words = [sse(chunk(content=word)) for word in ("Canary ", "sings")]
            provider.will([words[0], gates[0], words[1], gates[1]])
            body = ask(user(f"Stream {number}"), stream=True)
            streams.enter_context(client.stream("POST", "/v1/chat/completions", json=body))
        gates[0].set()

        def safe():
            with open_store(tracer.db) as store:
                return [s for s in store.steps() if b"sings" in s.exchange.response_body]

        eventually(lambda: len(safe()) == 40)
        server.process.kill()
        server.process.wait()
    gates[1].set()
    files = [file for file in tracer.db.parent.rglob("*") if file.is_file()]
    assert any(b"Canary" in file.read_bytes() for file in files) != encrypt
    assert [(row["status"], row["text"]) for row in tracer.exported()] == [
        ("interrupted", "Canary sings")
    ] * 40


@pytest.mark.slow
@pytest.mark.parametrize("killed", [False, True])
def test_streams_that_end_in_a_crowd_are_all_stored(tracer, provider, killed):
    server, gate = tracer.serve("record", "--upstream", provider.url), threading.Event()
    unlimited = httpx.Limits(max_connections=None)
    with ExitStack() as streams, httpx.Client(verify=False, limits=unlimited) as client:
        replies = []
        for number in range(120):
            provider.will([sse(chunk(content="Canary ")), gate, streamed("sings")])
            body = ask(user(f"Stream {number}"), stream=True)
            call = client.stream("POST", f"{server.url}/v1/chat/completions", json=body)
            replies.append(streams.enter_context(call))
        gate.set()
        assert all(reply.read().endswith(b"[DONE]\n\n") for reply in replies)
    if killed:
        server.process.kill()
        server.process.wait()
    else:
        complete = "select count(*) from exchanges where status = 'complete'"
        eventually(lambda: tracer.sql(complete) == [(120,)], 60)
    stored = [(row["status"], row["text"]) for row in tracer.exported()]
    assert stored == [("complete", "Canary sings")] * 120


@pytest.mark.parametrize("size", [1, 2, 5])
def test_no_snapshot_holds_a_key_however_it_is_cut(size):
    text, saved = f"Some words first. Use {KEY} now", []
    capture = Relay(step(ask(user("Hi"), stream=True)), Redactor(Settings()), saved.append)
    capture.begin(200, [("content-type", "text/event-stream")])
    for at in range(0, len(text), size):
        frame = sse(chunk(content=text[at : at + size]))
        for half in (frame[:-20], frame[-20:]):
            list(capture.relay(half))
            capture.save_so_far()
            so_far = saved[-1].exchange.response_body
            said = step({"messages": []}, so_far or streamed()).response.text
            assert "sk-" not in said
    assert said.startswith("Some words first. Use [REDACTED:")


def test_hundreds_that_connect_at_once_are_all_let_in(tracer):
    server = tracer.serve("record")
    port = int(server.url.rpartition(":")[2])

    async def connect_all():
        opening = (asyncio.open_connection("127.0.0.1", port) for _ in range(400))
        opened = await asyncio.wait_for(asyncio.gather(*opening), 30)
        for _, writer in opened:
            writer.close()
        return len(opened)

    # While it is stopped, only the queue of the listening socket can take them.
    server.process.send_signal(signal.SIGSTOP)
    assert asyncio.run(connect_all()) == 400


def test_a_whole_answer_past_the_limit_says_what_happened(tracer, provider):
    server = tracer.serve("record", "--upstream", provider.url)
    provider.will(bomb := zstd.compress(b" " * 2**27 + b"{}"), headers={"content-encoding": "zstd"})
    with httpx.stream("POST", f"{server.url}/v1/chat/completions", json=ask(user("Hi"))) as reply:
        assert b"".join(reply.iter_raw()) == bomb
    assert "error: The response is not kept: a body is larger" in tracer("show", "last").stdout
    assert tracer.sql("select status from exchanges") == [("interrupted",)]


@pytest.mark.parametrize("is_too_large", [True, False])
def test_an_answer_that_cannot_be_kept_is_saved_before_its_end_is_released(is_too_large):
    body = zstd.compress(b" " * 2**27 + b"{}") if is_too_large else b"This is not zstd."
    order = []
    capture = Relay(step(ask(user("Hi"))), Redactor(Settings()), order.append)
    capture.begin(200, [("content-encoding", "zstd"), ("content-length", str(len(body)))])
    for piece in capture.relay(body):
        order.append(piece)
    start, saved, end = order
    assert start + end == body and saved.exchange.note.startswith("The response is not kept")


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
@pytest.mark.slow
def test_a_slow_stream_arrives_and_is_stored_event_for_event(tracer, provider, api):
    agents.run_at(provider.url, api, stream=True)
    recorded = decode(provider.exchanges[-1])
    gates = [threading.Event() for _ in recorded.frames]
    provider.will(
        [p for pair in zip((f.raw for f in recorded.frames), gates, strict=True) for p in pair]
    )
    url = tracer.serve("record", "--upstream", provider.url).url + recorded.call.path
    with httpx.stream("POST", url, content=recorded.exchange.request_body) as reply:
        for frame, got, gate in zip(recorded.frames, reply.iter_raw(), gates, strict=False):
            assert got == frame.raw
            if gate is gates[-1]:
                with open_store(tracer.db) as store:
                    [kept] = store.steps()
            gate.set()
    assert (kept.status, kept.exchange.response_body) == (
        "complete",
        recorded.exchange.response_body,
    )


def test_ended_calls_are_let_go_while_the_worker_is_busy(tmp_path):
    folding, may_go_on = threading.Event(), threading.Event()

    class SlowLog(Log):
        def fold(self, writer):
            folding.set()
            may_go_on.wait(30)

    worker = Worker(tmp_path / "t.db", Settings(), SlowLog(tmp_path / "t.db", "a"))
    worker.wake()
    assert folding.wait(30)
    alive = weakref.WeakSet()
    for _ in range(20):
        alive.add(capture := Relay(step(ask(user("Hi"))), Redactor(Settings()), lambda step: None))
        worker.wake(capture)
        capture.finish("closed")
    held = len(alive)
    may_go_on.set()
    worker.close(None)
    assert held == 1
