"""The replay server against mitmdump's, and against itself with more to search."""

import json
import random
import socket
import subprocess
import time
import uuid
from datetime import UTC, date, datetime, timedelta

from mitmproxy import http
from mitmproxy.io import FlowWriter
from mitmproxy.test.tflow import tflow

from benchmarks import traffic
from benchmarks.harness import BIN, PATH, Figure, alternating, mitmdump, timed, tracer

_CONNECTIONS = 4


def _now():
    return f"It is {datetime.now(UTC).isoformat()}. Trace {uuid.uuid4()}. "


def _per_second(server, target, bodies):
    """On bare sockets, several at a time, so that the client is not what is measured."""
    head = b"POST %s HTTP/1.1\r\nhost: %s\r\ncontent-length: %d\r\n\r\n"
    host = b"llm.test" if "//" in target else b"127.0.0.1"
    requests = [head % (target.encode(), host, len(body)) + body for body in bodies]
    clients = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(_CONNECTIONS)]
    began = time.perf_counter()
    for start in range(0, len(requests), _CONNECTIONS):
        for client, request in zip(clients, requests[start:], strict=False):
            client.sendall(request)
        for client in clients:
            received = client.recv(1 << 16)
            assert received.startswith(b"HTTP/1.1 200"), received[:600]
            while not received.endswith(b"[DONE]\n\n"):
                received += client.recv(1 << 16)
    return len(requests) / (time.perf_counter() - began)


def throughput():
    count = 100
    bodies = [traffic.first_request(number, note=_now()) for number in range(count)]
    exchanges = [
        traffic.exchange(body, b"".join(traffic.frames(n))) for n, body in enumerate(bodies)
    ]
    with open("peer.flows", "wb") as file:
        for item in exchanges:
            response = http.Response.make(200, item.response_body, dict(item.response_headers))
            FlowWriter(file).add(
                tflow(req=http.Request.make("POST", item.url, item.request_body), resp=response)
            )
    kinds = {
        "identical bytes": lambda round: [item.request_body for item in exchanges],
        "respelt requests": lambda round: [
            json.dumps(body, sort_keys=True, indent=round + 1).encode() for body in bodies
        ],
        "tolerated requests": lambda round: [
            traffic.encoded(traffic.first_request(n, note=_now())) for n in range(count)
        ],
    }
    replaying = mitmdump(
        "--server-replay",
        "peer.flows",
        "--server-replay-reuse",
        "--set",
        "server_replay_extra=kill",
    )
    with (
        tracer("replay", traffic.write_har("ours.har", exchanges), "--repeat") as ours,
        replaying as peer,
    ):
        for kind, make in kinds.items():
            identical = kinds["identical bytes"](0)
            rounds = [
                (_per_second(ours, PATH, make(n)), _per_second(peer, exchanges[0].url, identical))
                for n in range(11)
            ]
            # The machine's speed drifts, so the two rates are those of one round: the median one.
            rates = sorted(rounds, key=lambda pair: pair[0] / pair[1])[len(rounds) // 2]
            yield Figure(
                f"replays per second, {kind}",
                *rates,
                "/s",
                at_least=4 if "identical" in kind else 3,
            )


def scale():
    def recording(count):
        bodies = (traffic.first_request(number, 2000) for number in range(count))
        return traffic.write_har(
            f"{count}.har", [traffic.exchange(b, b"".join(traffic.frames(0, 8))) for b in bodies]
        )

    def hit(number):
        return json.dumps(traffic.first_request(number % 100, 2000), indent=1).encode()

    def miss(number):
        return hit(number).replace(b"Ticket", b"Case")

    with (
        tracer("replay", recording(10_000), "--repeat") as large,
        tracer("replay", recording(100), "--repeat") as small,
    ):
        for what, make, status, limit in (
            ("a hit", hit, 200, 1.2),
            ("a miss with its diff", miss, 400, 5),
        ):
            times = alternating(
                300,
                *(
                    lambda n, s=s, make=make, status=status: s.call(PATH, make(n), status)[1]
                    for s in (large, small)
                ),
            )
            yield Figure(f"{what} among 10,000, against 100", *times, "ms", at_most=limit)


def alike():
    """Calls that are the same once their dates and UUIDs are masked."""

    def dated(number):
        return f"{_now()}Born on {date(1980, 1, 1) + timedelta(days=3 * number)}."

    def equal(number):
        return f"Trace {uuid.uuid4()}."

    def cpu_ms(note, order):
        def request(number):
            return traffic.first_request(0, 2000, note(number))

        answers = [b"".join(traffic.frames(number, 8)) for number in range(len(order))]
        exchanges = [traffic.exchange(request(n), answer) for n, answer in enumerate(answers)]
        with tracer("replay", traffic.write_har("alike.har", exchanges)) as server:
            before = server.cpu_ms()
            for number in order:
                server.connection.request("POST", PATH, traffic.encoded(request(number)))
                assert server.connection.getresponse().read() == answers[number]
            return server.cpu_ms() - before

    def shuffled(count):
        return random.Random(0).sample(range(count), count)

    for what, note, order, count in (
        ("calls that differ in a UUID, the time and a date, shuffled", dated, shuffled, 100),
        ("equal calls, each with a new UUID", equal, range, 200),
    ):
        sizes = order(10 * count), order(count)
        used = alternating(3, *(lambda _, n=note, o=each: cpu_ms(n, o) for each in sizes))
        yield Figure(f"CPU for {10 * count:,} {what}, against {count}", *used, "ms", at_most=12)


def start():
    def run(*command):
        return lambda _: timed(lambda: subprocess.run(command, check=True, capture_output=True))

    def listening(server):
        with server as running:
            return running.ready_after

    traffic.write_har(
        "one.har", [traffic.exchange(traffic.first_request(0), b"".join(traffic.frames(0)))]
    )
    helps = alternating(7, run(BIN / "tracer", "--help"), run(BIN / "mitmdump", "--version"))
    yield Figure("`tracer --help`, against `mitmdump --version`", *helps, "ms", at_most=0.25)
    listens = alternating(
        15, lambda _: listening(tracer("replay", "one.har")), lambda _: listening(mitmdump())
    )
    yield Figure("offline `tracer replay` until it listens", *listens, "ms", at_most=0.6)
