"""What a session costs `tracer serve`."""

import json
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.harness import BIN, PATH, Figure, alternating, tracer
from tests.support.commands import ROOT
from tests.support.traffic import weather_loop
from tracer import decode
from tracer.formats.recording.write import write_recording
from tracer.settings import Settings

_FILES = 500
"""More than the server remembers."""


def sessions():
    loop = weather_loop()
    write_recording(first := Path("recordings/0.json"), [*map(decode, loop)], Settings())
    for number in range(1, _FILES):
        first.with_stem(str(number)).write_bytes(first.read_bytes())

    def post(path, body):
        server.connection.request("POST", path, body)
        reply = server.connection.getresponse()
        assert reply.status < 300, reply.read()
        return json.load(reply)

    def cpu_for(count, calls, files):
        before = server.cpu_ms()
        for number in range(count):
            opened = post("/_tracer/sessions", b'{"recording": "%d.json"}' % (number % files))
            for step in calls:
                post(f"/_session/{opened['id']}{PATH}", step.request_body)
            verdict = post(f"/_tracer/sessions/{opened['id']}/finish", b'{"passed": true}')
            assert verdict["served"] == len(calls)
        return (server.cpu_ms() - before) / count

    with tracer("serve") as server:
        cpu_for(500, loop, _FILES)
        early = server.memory_mb()
        cpu_for(4500, loop, _FILES)
        late = server.memory_mb()
        new, known = alternating(
            5, lambda _: cpu_for(500, [], _FILES), lambda _: cpu_for(500, [], 1)
        )
    yield Figure("CPU to open and finish a three-step session", new, 10, "ms", at_most=1)
    yield Figure("the same, of a file that was read before", known, 10, "ms", at_most=1)
    yield Figure("memory after 5,000 sessions, against 500", late, early, "MB", at_most=1.05)


def shim():
    server = [sys.executable, str(ROOT / "tests" / "support" / "bare_server.py")]
    hello = b'{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}\n'

    def until_it_answers(command, env):
        began = time.perf_counter()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, env=env, bufsize=0, **pipes) as process:
            process.stdin.write(hello)
            next(line for line in process.stdout if line.startswith(b"{"))
            return (time.perf_counter() - began) * 1000

    with tracer("record") as recorder:
        env = {"TRACER_URL": f"http://127.0.0.1:{recorder.port}"}
        wrapped, bare = alternating(
            21,
            lambda _: until_it_answers([BIN / "tracer", "mcp", "--", *server], env),
            lambda _: until_it_answers(server, {}),
        )
    yield Figure("what `tracer mcp` adds to a server's start", wrapped - bare, 150, "ms", at_most=1)
