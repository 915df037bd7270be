"""Whole commands on a loop of 1,000 steps, against one of 100."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks import traffic
from benchmarks.harness import BIN, ROOT, Figure
from tracer import decode
from tracer.settings import Settings
from tracer.store.store import add_session, open_writer
from tracer.store.writer import SessionRow

_SIZES = (1000, 100)
# A child inherits its parent's peak of memory, so a small process stands between the two.
_MEASURING = """
import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
for line in child.stderr:
    if b"Listening on" in line:
        child.terminate()
_, status, usage = os.wait4(child.pid, 0)
print(os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000)
"""


def _store(steps):
    exchanges = (
        traffic.exchange(body, b"".join(traffic.frames(call_id, 8, call_id)))
        for body, call_id in traffic.loop("long", steps, 600, events=8)
    )
    with open_writer(Path(f"{steps}.db"), Settings(), create=True) as writer:
        add_session(writer, SessionRow(name="loop"), map(decode, exchanges))


def _cost(command):
    """The seconds of CPU and the peak of memory, to the command's end or until it listens."""
    printed = subprocess.check_output(
        [sys.executable, "-c", _MEASURING, BIN / "tracer", *command.split()],
        env={**os.environ, "PYTHONPATH": str(ROOT)},
    )
    code, seconds, megabytes = map(float, printed.split())
    assert code == 0, command
    return seconds, megabytes


def long_files():
    for steps in _SIZES:
        _store(steps)
    commands = {
        "exporting": "export last --db {0}.db --format recording -o {0}.json",
        "starting a replay of": "replay --port 0 {0}.json",
        "diff of": "diff {0}.json {0}.json",
    }
    for what, command in commands.items():
        seconds, memory = zip(*(_cost(command.format(steps)) for steps in _SIZES), strict=True)
        yield Figure(f"CPU for {what} 1,000 steps, against 100", *seconds, "s", at_most=12)
        yield Figure(f"memory for {what} 1,000 steps, against 100", *memory, "MB", at_most=3)
