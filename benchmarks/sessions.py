"""What a session costs `tracer serve`."""

import json
from pathlib import Path

from benchmarks.harness import PATH, Figure, tracer
from tests.support.traffic import weather_loop
from tracer import decode
from tracer.formats.recording.write import write_recording


def sessions():
    loop = weather_loop()
    write_recording(Path("recordings/loop.json"), [*map(decode, loop)])

    def post(path, body):
        server.connection.request("POST", path, body)
        reply = server.connection.getresponse()
        assert reply.status < 300, reply.read()
        return json.load(reply)

    def cpu_for(count, calls):
        before = server.cpu_ms()
        for _ in range(count):
            opened = post("/_tracer/sessions", b'{"recording": "loop.json"}')
            for step in calls:
                post(f"/_session/{opened['id']}{PATH}", step.request_body)
            verdict = post(f"/_tracer/sessions/{opened['id']}/finish", b'{"passed": true}')
            assert verdict["served"] == len(calls)
        return (server.cpu_ms() - before) / count

    with tracer("serve") as server:
        cpu_for(500, loop)
        early = server.memory_mb()
        cpu_for(4500, loop)
        late = server.memory_mb()
        bare = cpu_for(1000, [])
    yield Figure("CPU to open and finish a three-step session", bare, 10, "ms", at_most=1)
    yield Figure("memory after 5,000 sessions, against 500", late, early, "MB", at_most=1.05)
