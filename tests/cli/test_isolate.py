"""`tracer replay --isolate`, and a replay that nobody asked."""

import os
import subprocess
import sys

import pytest

from tests.support.commands import TRACER
from tests.support.projects import AGENT
from tests.support.traffic import chat, har, user

pytestmark = pytest.mark.slow

PROGRAM = """
import os, socket, sys, urllib.error
from agent import ask

print(ask(input()), os.getuid())
print("reached" if socket.socket().connect_ex(("127.0.0.1", int(sys.argv[1]))) == 0 else "cut off")
try:
    urllib.request.urlopen(f"http://127.0.0.1:{sys.argv[1]}/page")
except urllib.error.HTTPError as error:
    print(error.headers["x-tracer-replay"])
sys.exit(int(sys.argv[2]))
"""
UNSHARE = "import os; os.unshare(os.CLONE_NEWUSER | os.CLONE_NEWNET)"


@pytest.fixture(autouse=True)
def recording(tracer):
    tracer.write("hi.har", har([chat([user("Hi")], "Recorded.", {"model": "m"})]))
    tracer.write("agent.py", AGENT)
    tracer.write("program.py", PROGRAM)


@pytest.fixture
def namespaces():
    tried = subprocess.run([sys.executable, "-c", UNSHARE], capture_output=True, text=True)
    if tried.returncode:
        pytest.skip(f"no namespaces here: {tried.stderr.splitlines()[-1]}")


def test_only_tracer_is_reachable(tracer, provider, namespaces):
    command = [sys.executable, "program.py", provider.port, 7]
    result = tracer.run("replay", "hi.har", "--isolate", "--", *command, input="Hi", code=7)
    assert result.stdout == f"Recorded. {os.getuid()}\ncut off\nmiss\n"
    assert not provider.requests


def test_without_privileges_tracer_may_still_go_live(tracer, provider, namespaces, tool):
    tracer.env["OPENAI_BASE_URL"] = f"{provider.url}/v1"
    plain = [tool("setpriv"), "--bounding-set=-sys_admin"] if os.getuid() == 0 else []
    command = ["--isolate", "--live", "--", sys.executable, "program.py", provider.port, 0]
    result = tracer.run("replay", "hi.har", *command, input="New", program=[*plain, TRACER])
    assert result.stdout == f"You said: New {os.getuid()}\ncut off\n"
    assert [seen.path for seen in provider.requests] == ["/v1/chat/completions", "/page"]


def test_where_namespaces_are_not_allowed_the_command_does_not_run(tracer, namespaces, tool):
    # The limit is that of a user namespace of the test's own.
    forbidding = 'echo 0 > /proc/sys/user/max_net_namespaces && exec "$@"'
    program = [tool("unshare"), "-Ur", "sh", "-c", forbidding, "sh", TRACER]
    if subprocess.run([*program[:-1], "true"], capture_output=True).returncode:
        pytest.skip("the limit on namespaces cannot be set here")
    command = ["replay", "hi.har", "--isolate", "--", "touch", "ran"]
    assert "cannot make a network namespace" in tracer.run(*command, program=program, code=1).stderr
    assert not (tracer.folder / "ran").exists()


def test_it_needs_a_command(tracer):
    assert "needs a command" in tracer("replay", "hi.har", "--isolate", code=2).stderr


def test_a_blocked_replay_that_nobody_asked_fails(tracer):
    said = tracer.run("replay", "hi.har", "--block-network", "--", "true", code=1).stderr
    assert "no recorded step was requested" in said and "gone round Tracer" in said
