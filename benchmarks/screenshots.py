"""Peak memory for a loop that resends 100 screenshots of 100 KB, against a fixed budget."""

import base64
import random

from benchmarks import traffic
from benchmarks.harness import PATH, Figure, tracer, upstream

_BUDGET_MB = 300


def _loop(server, url):
    chance, messages = random.Random(1), [traffic.message("system", traffic.prose("system", 2000))]
    for step in range(100):
        image = base64.b64encode(chance.randbytes(75_000)).decode()
        part = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{image}"}}
        messages.append(traffic.message("user", [part]))
        server.call(f"{url}{PATH}?seed=1", traffic.encoded(traffic.request(*messages)))
        messages.append(traffic.message("assistant", f"Click {step}."))


def _figure(where, server):
    peak = server.peak_mb()
    return Figure(f"peak memory for 100 resent screenshots, {where}", peak, _BUDGET_MB, "MB", 1)


def screenshots():
    with upstream() as provider:
        origin = f"http://127.0.0.1:{provider.port}"
        with tracer("record") as server:
            _loop(server, origin)
            yield _figure("under `record`", server)
        for mode in ("record", "replay"):
            with tracer("serve", "--upstream", origin) as server:
                id = server.control("sessions", recording="loop.json", mode=mode)["id"]
                _loop(server, f"/_session/{id}")
                assert server.control(f"sessions/{id}/finish", passed=True)["ok"]
                yield _figure(f"in a test session that {mode}s", server)
    with tracer("replay", "recordings/loop.json") as server:
        _loop(server, "")
        yield _figure("in replay", server)
