"""The benchmarks and fuzzers run outside the suite, so a rename could break them unnoticed."""

import subprocess
import sys

import pytest

from tests.support.commands import ROOT

pytestmark = pytest.mark.slow


def run(*arguments):
    command = [sys.executable, "-m", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_every_benchmark_can_be_imported():
    assert "There is no benchmark unknown: latency " in run("benchmarks", "unknown").stderr


def test_the_workflow_is_sound(tool):
    subprocess.run([tool("actionlint"), ROOT / ".github/workflows/tests.yml"], check=True)


def test_the_kill_test_runs():
    result = run("fuzz.kills", "--kills", "2")
    assert result.returncode == 0, result.stdout + result.stderr
