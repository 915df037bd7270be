"""Running what the documentation shows."""

import os
import re
import sys
from pathlib import Path

import pexpect
import pytest

from tracer.options import Options, spelling

OPTION_NAMES = [*map(spelling, Options.model_fields)]


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def write_files(tracer, text):
    """A Python block whose first line names a file is that file."""
    for code in blocks(text, "python"):
        if named := re.match(r"# (\w+\.py)\n", code):
            tracer.write(named[1], code)


def in_git(tracer):
    commands = "git init -q && git config user.name Test && git config user.email a@b.test"
    tracer.run("-c", commands, program=["sh"])


def terminal(tracer, command):
    """A shell command in a pseudo-terminal."""
    if sys.platform == "win32":
        pytest.skip("Windows has no pseudo-terminal")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {**tracer.environment(), "PATH": path, "TERM": "dumb", "NO_COLOR": "1"}
    return pexpect.spawn(
        "sh",
        ["-c", command],
        cwd=tracer.folder,
        env=env,
        encoding="utf-8",
        timeout=60,
        dimensions=(50, 200),
    )


def play(tracer, console):
    """Type a transcript's commands, and expect its other lines in the output, in order."""
    for shown in re.split(r"(?m)^\$ ", console)[1:]:
        command, *lines = shown.splitlines()
        child = terminal(tracer, command)
        for line in lines:
            expected = line.strip().removesuffix("…")
            child.expect_exact("(tracer) " if line.startswith("(tracer) ") else expected)
            if line.startswith("(tracer) "):
                child.sendline(line.removeprefix("(tracer) "))
        child.expect(pexpect.EOF)
        child.close()
        finds = command.startswith(("tracer diff", "tracer rerun"))
        fails = any(re.match(r"\d+ failed|Replayed .*, [1-9]\d* miss", line) for line in lines)
        assert child.exitstatus == int(finds or fails), child.before
