"""`record --reuse` on a small database and a large one."""

from pathlib import Path

from benchmarks import traffic
from benchmarks.harness import PATH, Figure, alternating, tracer, upstream
from tracer import decode
from tracer.settings import Settings
from tracer.store.store import add_session, open_writer
from tracer.store.writer import SessionRow

SIZES = 100_000, 1_000
ANSWER = b"".join(traffic.frames("reuse", 8))


def _request(number):
    return traffic.first_request(number, 400)


def reuse():
    for size in SIZES:
        with open_writer(Path(f"{size}.db"), Settings(), create=True) as writer:
            for first in range(0, size, 100):
                asked = map(_request, range(first, first + 100))
                steps = (decode(traffic.exchange(body, ANSWER)) for body in asked)
                add_session(writer, SessionRow(name="loop"), steps)

    def start(size):
        with tracer("record", "--reuse", "--db", f"{size}.db") as server:
            return server.ready_after

    times = alternating(7, *(lambda _, size=size: start(size) for size in SIZES))
    yield Figure("starting `record --reuse` at 100,000 exchanges, against 1,000", *times, "ms", 2)
    with upstream() as live:
        # Nothing listens at the first address, so a call that is not reused fails the benchmark.
        for what, port, offset in (("a reused answer", 1, 0), ("a live one", live.port, 10**6)):
            flags = "record", "--reuse", "--upstream", f"http://127.0.0.1:{port}", "--db"
            with tracer(*flags, "100000.db") as large, tracer(*flags, "1000.db") as small:

                def call(server, number, offset=offset):
                    path = f"{PATH}?seed=reuse&events=8" if offset else PATH
                    return server.call(path, traffic.encoded(_request(offset + number * 9)))[1]

                times = alternating(100, lambda n: call(large, n), lambda n: call(small, n))
            yield Figure(f"{what} there", *times, "ms", at_most=2)
