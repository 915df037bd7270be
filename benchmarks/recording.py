"""The recording proxy against a mitmdump that only streams."""

import os
import ssl
import subprocess
import time
from contextlib import ExitStack, chdir
from http.client import HTTPSConnection
from pathlib import Path
from statistics import median
from unittest.mock import patch

import trustme

from benchmarks import traffic
from benchmarks.harness import (
    BIN,
    PATH,
    Figure,
    alternating,
    mitmdump,
    streaming_mitmdump,
    tracer,
    upstream,
)
from benchmarks.protocols import PROTOCOLS
from tracer import open_store
from tracer.settings import DEFAULT_DATABASE


def latency():
    rounds = 400
    bodies = [traffic.encoded(traffic.first_request(number)) for number in range(rounds)]
    with upstream() as provider, tracer("record") as ours, streaming_mitmdump() as peer:
        url = f"http://127.0.0.1:{provider.port}{PATH}?seed="
        for number in range(rounds):
            provider.call(f"{PATH}?seed={number}", b"{}")
        for proxy in (ours, peer):
            proxy.call(url + "warm", traffic.encoded(traffic.first_request("warm")))
        first = alternating(
            rounds, *(lambda n, p=p: p.call(f"{url}{n}", bodies[n])[0] for p in (ours, peer))
        )
    yield Figure("time to first byte, 20 KB request", *first, "ms", at_most=1.2)


def _cpu_and_wait(proxies, calls, warm_up):
    """Give each proxy's mean CPU for a call, and the median wait for the call's last byte."""
    waits = []
    for number, call in enumerate(calls):
        if number == warm_up:
            waits, before = [], [proxy.cpu_ms() for proxy in proxies]
        waits.append([proxy.call(*call)[1] for proxy in proxies])
    cpu = [(proxy.cpu_ms() - was) / len(waits) for proxy, was in zip(proxies, before, strict=True)]
    return cpu, [median(column) for column in zip(*waits, strict=True)]


def _cpu_per_exchange(proxies, origin, scheme, rounds=120, warm_up=5):
    for name, protocol in PROTOCOLS.items():
        calls = (
            (f"{origin}{protocol.path}?seed={n}", traffic.encoded(protocol.request(f"{name}{n}")))
            for n in range(-warm_up, rounds)
        )
        cpu, wait = _cpu_and_wait(proxies, calls, warm_up)
        yield Figure(f"CPU per 100-event exchange, {name} over {scheme}", *cpu, "ms", at_most=1.3)
        yield Figure(f"time to last byte, {name} over {scheme}", *wait, "ms", at_most=1.2)
    with open_store(DEFAULT_DATABASE) as store:
        runs = store.runs("s1")
    assert len(runs) == len(PROTOCOLS) * (rounds + warm_up)
    assert {(run.status, run.output_tokens) for run in runs} == {("complete", 100)}


def cpu_over_http():
    with upstream() as provider, tracer("record") as ours, streaming_mitmdump() as peer:
        yield from _cpu_per_exchange((ours, peer), f"http://127.0.0.1:{provider.port}", "HTTP")


def cpu_over_https():
    authority, roots = trustme.CA(), Path("roots.pem").absolute()
    authority.cert_pem.write_to_path(roots)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path("provider.pem")
    with (
        upstream("provider.pem") as provider,
        patch.dict(os.environ, SSL_CERT_FILE=str(roots)),
        tracer("record") as ours,
        streaming_mitmdump("--set", f"ssl_verify_upstream_trusted_ca={roots}") as peer,
    ):
        trusting = ssl.create_default_context()
        for own in Path(os.environ["TRACER_HOME"]).rglob("*-ca-cert.pem"):
            trusting.load_verify_locations(own)
        for proxy in (ours, peer):
            proxy.connection = HTTPSConnection("127.0.0.1", proxy.port, context=trusting)
            proxy.connection.set_tunnel("127.0.0.1", provider.port)
        yield from _cpu_per_exchange((ours, peer), "", "HTTPS")


def encryption():
    rounds, key = (
        400,
        subprocess.check_output([BIN / "tracer", "keygen"], stderr=subprocess.DEVNULL),
    )
    Path("sealed").mkdir()
    Path("sealed/tracer.toml").write_text("encrypt = true")
    with ExitStack() as running:
        provider, plain = running.enter_context(upstream()), running.enter_context(tracer("record"))
        with chdir("sealed"), patch.dict(os.environ, TRACER_KEY=key.decode()):
            both = running.enter_context(tracer("record")), plain
        for number in range(-5, rounds):
            if number == 0:
                before = [proxy.cpu_ms() for proxy in both]
            for proxy in both:
                url = f"http://127.0.0.1:{provider.port}{PATH}?seed={number}"
                proxy.call(url, traffic.encoded(traffic.first_request(number)))
        cpu = [(proxy.cpu_ms() - was) / rounds for proxy, was in zip(both, before, strict=True)]
    yield Figure("CPU per exchange with encryption, against without", *cpu, "ms", at_most=1.15)


def _size_after(provider, proxy, file, steps, changing):
    with proxy as running:
        for body, call_id in traffic.loop("size", steps, changing=changing):
            running.call(
                f"http://127.0.0.1:{provider.port}{PATH}?call={call_id}", traffic.encoded(body)
            )
    return Path(file).stat().st_size / 1e6


def long_loop():
    with upstream() as provider, tracer("record") as ours, streaming_mitmdump() as peer:
        url = f"http://127.0.0.1:{provider.port}{PATH}?call="
        calls = ((url + call, traffic.encoded(body)) for body, call in traffic.loop("cpu", 230))
        cpu, wait = _cpu_and_wait((ours, peer), calls, warm_up=170)
    yield Figure("CPU around step 200 of a loop, 400 KB request", *cpu, "ms", at_most=1.6)
    yield Figure("time to last byte around step 200 of a loop", *wait, "ms", at_most=1.2)


def size():
    with upstream() as provider:
        for changing in (False, True):
            ours = _size_after(
                provider,
                tracer("record", "--db", f"{changing}.db"),
                f"{changing}.db",
                200,
                changing,
            )
            flows = _size_after(
                provider, mitmdump("-w", f"{changing}.flows"), f"{changing}.flows", 200, changing
            )
            what = "database after 200 steps" + ", system prompt changing" * changing
            yield Figure(what, ours, flows, "MB", at_least=15 if changing else 35)
        half = _size_after(provider, tracer("record", "--db", "half.db"), "half.db", 100, True)
        yield Figure("the same against itself after 100 steps", ours, half, "MB", at_most=2)


def _peak_with_open_streams(provider, proxy):
    with proxy as running:
        connections = [running.connect() for _ in range(200)]
        for number, connection in enumerate(connections):
            url = f"http://127.0.0.1:{provider.port}{PATH}?seed={number}&hold=60"
            connection.request("POST", url, traffic.encoded(traffic.first_request(number)))
        responses = [connection.getresponse() for connection in connections]
        assert all(response.read(10_000) for response in responses)
        return max(time.sleep(0.1) or running.memory_mb() for _ in range(30))


def memory():
    with upstream() as provider:
        peaks = [
            _peak_with_open_streams(provider, proxy)
            for proxy in (tracer("record"), streaming_mitmdump())
        ]
        yield Figure("peak memory with 200 open streams", *peaks, "MB", at_most=1.5)
        with tracer("record", "--db", "many.db") as ours:
            for number in range(1, 20_001):
                url = f"http://127.0.0.1:{provider.port}{PATH}?seed={number % 500}&events=8"
                ours.call(url, traffic.encoded(traffic.first_request(number, 2000)))
                if number == 2000:
                    early = ours.memory_mb()
            yield Figure(
                "memory after 20,000 exchanges, against 2,000",
                ours.memory_mb(),
                early,
                "MB",
                at_most=1.1,
            )
