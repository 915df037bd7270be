"""The one server of a run: finding it, and its end."""

import subprocess
import sys

import psutil
import pytest

from tests.support.commands import eventually

MARKED = """
import os, pathlib, time, urllib.parse, pytest

@pytest.mark.tracer
@pytest.mark.parametrize("number", range(2))
def test_waits(number, tracer_recording):
    port = urllib.parse.urlsplit(tracer_recording.url).port
    pathlib.Path(f"port-{number}-{port}").touch()
    while os.environ.get("WAIT") and not os.path.exists("go"):
        time.sleep(0.02)
"""
STAND_IN = """
import http.server, sys

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200), self.end_headers(), self.wfile.write(b'{"api": 2, "version": "9"}')

server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
"""


def waiting(project, *args, tests):
    """A run whose tests wait, and the server that it has started."""
    project.write("test_marked.py", MARKED)
    run = subprocess.Popen(
        [*project.pytest_command, *args],
        cwd=project.folder,
        env=project.environment() | {"WAIT": "1"},
        stdout=subprocess.PIPE,
        text=True,
    )
    eventually(lambda: len(list(project.folder.glob("port-*"))) == tests, 90)
    family = psutil.Process(run.pid).children(recursive=True)
    [server] = [process for process in family if "serve" in process.cmdline()]
    return run, server


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
def test_workers_share_one_server_which_ends_when_pytest_is_killed(project):
    run, server = waiting(project, "-p", "xdist", "-n", "2", tests=2)
    assert len({path.name.split("-")[2] for path in project.folder.glob("port-*")}) == 1
    run.kill()
    run.wait()
    eventually(lambda: has_ended(server))
    project.write("go", "")
    run.communicate()


def test_if_the_server_dies_the_tests_fail_with_its_last_words(project):
    run, server = waiting(project, tests=1)
    server.kill()
    project.write("go", "")
    output = run.communicate()[0]
    assert "1 failed, 1 error" in output
    assert "has stopped with the code -9. Its last words:\n  Listening on" in output


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("no-such-tracer", "install it with: uv tool install"),
        ("sh -c 'echo Error: No such command serve.; exit 2'", "too old"),
        (f"{sys.executable} stand_in.py", "9 is too new"),
        ("sh -c 'echo A bad setting; exit 1'", "with the code 1. Its last words:\n  A bad setting"),
    ],
)
@pytest.mark.slow
def test_a_command_that_cannot_serve_is_explained(project, command, message):
    project.write("test_marked.py", MARKED)
    project.write("stand_in.py", STAND_IN)
    project.env.pop("TRACER_COMMAND", None)
    assert message in project.pytest("-o", f"tracer_command={command}", code=1)
    assert not [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(project.folder)]
