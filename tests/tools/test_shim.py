"""`tracer mcp`, line by line."""

import json
import os
import subprocess
import sys

import pytest

from tests.redaction.test_canaries import everything_written
from tests.support.commands import IS_WINDOWS, ROOT, TRACER
from tracer.server.tools.stdio import name_of

pytestmark = pytest.mark.slow

BARE = [sys.executable, str(ROOT / "tests" / "support" / "bare_server.py")]
HELLO = {"method": "initialize", "params": {"protocolVersion": "2025-06-18", "capabilities": {}}}


def calling(name, **arguments):
    return {"method": "tools/call", "params": {"name": name, "arguments": arguments}}


def talk(tracer, session, *requests, command=BARE, env=None):
    """The lines that the client gets, the server's stderr and the exit code."""
    env = {**({"TRACER_URL": session.url} if session else {}), **(env or {})}
    env |= {"SYSTEMROOT": os.environ["SYSTEMROOT"]} if IS_WINDOWS else {}  # Sockets need it.
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    lines = []
    with subprocess.Popen(
        [TRACER, "mcp", "--", *command], cwd=tracer.folder, env=env, text=True, **pipes
    ) as shim:
        for number, request in enumerate([HELLO, *requests]):
            print(
                json.dumps({"jsonrpc": "2.0", "id": number, **request}), file=shim.stdin, flush=True
            )
            while (line := shim.stdout.readline()) and not line.startswith("{"):
                lines.append(line)
            lines += [json.loads(line)] if line else []
        return lines, shim.communicate()[1], shim.returncode


def text_of(line):
    return line["result"]["content"][0]["text"]


def heard(tracer):
    log = tracer.folder / "heard.log"
    lines = log.read_text().split() if log.exists() else []
    log.unlink(missing_ok=True)
    return lines


def test_junk_stderr_and_a_crash_pass_through_and_replay(tracer, served):
    plain = talk(tracer, None, calling("echo", a=1), calling("crash"))
    assert (plain[0][0], plain[1:]) == ("Starting up\n", ("A warning\n", 3))
    session = served.open("a.json", "record")
    assert talk(tracer, session, calling("echo", a=1), calling("crash")) == plain
    assert session.finish()["saved"] and len(heard(tracer)) == 6

    session = served.open("a.json")
    lines, _, code = talk(tracer, session, calling("echo", a=1), calling("crash"))
    assert (lines, code) == (plain[0], 3) and not heard(tracer) and session.finish()["ok"]

    tracer.env["TRACER_URL"] = session.url
    assert "was not started" in tracer.run("mcp", "--", *BARE, code=1).stderr and not heard(tracer)


def test_a_servers_own_model_calls_are_in_the_session(tracer, served, provider):
    env = {"MODEL_URL": f"{provider.url}/v1/chat/completions"}

    def run(mode, thought, **options):
        session = served.open("a.json", mode, **options)
        session.say("First")
        lines, *_ = talk(tracer, session, calling("think", about=thought), env=env)
        session.say("Second")
        return lines[-1], session.finish()

    said, verdict = run("update", "tea")
    assert verdict["live"] == 3 and "tea" in text_of(said)
    assert heard(tracer).count("tools/call") == 1
    provider.stop()
    again, verdict = run("replay", "tea", fault="2:stall:0.01")
    assert again == said and verdict["ok"] and not heard(tracer)
    assert verdict["notes"] == ["step 2 of 2: injected the fault stall"]
    assert not run("update", "tea")[1]["saved"]

    again, verdict = run("replay", "tea", live_tools=True, block_network=True)
    assert again == said and verdict["ok"] and verdict["served"] == 3
    assert heard(tracer).count("tools/call") == 1
    assert "coffee" in run("replay", "coffee", live_tools=True)[1]["failure"]


def test_faults_an_edited_file_and_a_server_that_is_not_recorded(tracer, served):
    tools = [
        {"server": "bare_server", **HELLO, "result": {}},
        {"server": "bare_server", "name": "echo", "result": {"content": [{"text": "Mine"}]}},
    ]
    tracer.write("recordings/a.json", json.dumps({"version": 2, "steps": [], "tools": tools}))
    session = served.open("a.json", fault=["tool:echo:error", "tool:echo:stall:0.01"])
    (_, failed, answered), *_ = talk(tracer, session, calling("echo"), calling("echo"))
    assert failed["result"]["isError"] and text_of(answered) == "Mine"
    assert [note[-5:] for note in session.finish()["notes"]] == ["error", "stall"]

    session = served.open("a.json", fault="tool:ecko:error")
    talk(tracer, session, calling("echo"))
    assert "no call of ecko" in session.finish()["failure"]

    session = served.open("a.json")
    lines, *_ = talk(tracer, session, calling("echo"), command=[*BARE, "--mode", "strict"])
    assert "bare_server strict" in lines[-1]["error"]["message"] and not heard(tracer)
    assert "never requested" not in session.finish()["failure"]

    session = served.open("a.json", allow_unused=True)
    other = tracer.write("other.py", (ROOT / "tests" / "support" / "bare_server.py").read_text())
    lines, *_ = talk(tracer, session, calling("echo", a=1), command=[sys.executable, other])
    verdict = session.finish()
    assert "+ other" in lines[-1]["error"]["message"] and not heard(tracer)
    assert not verdict["ok"] and "+ other" in verdict["failure"]


def test_no_secret_of_a_server_is_written(tracer, served):
    secrets = [
        "--api-key",
        "canary1flag-7f3a9c1e5b",
        "postgres://ann:canary2url-7f3a9c1e5b@db.test",
    ]
    key, env = "sk-proj-canary3shape0123456789ABCD", {"SHOP_TOKEN": "canary4", "OTHER": "canary5"}

    def run(mode):
        session = served.open("a.json", mode)
        asked = calling("leak", note=key, password="canary6")
        lines, *_ = talk(tracer, session, asked, command=[*BARE, *secrets], env=env)
        session.say(text_of(lines[-1]))
        return text_of(lines[-1]), session.finish()

    assert "canary9" in run("update")[0]
    assert run("replay")[1]["ok"]
    assert [name for name, content in everything_written(tracer) if b"canary" in content] == []


def test_it_finds_its_session_through_its_parents(tracer):
    request = json.dumps({"jsonrpc": "2.0", "id": 1, **calling("echo", a=1)})
    script = f"echo '{request}' | env -i {TRACER} mcp --name bare -- {' '.join(BARE)}; true"
    live = tracer.run("record", "-o", "a.json", "--", "sh", "-c", script)
    assert heard(tracer) == ["tools/call"]
    replayed = tracer.run("replay", "a.json", "--", "sh", "-c", script)
    assert replayed.stdout.replace(" ", "") == live.stdout.replace(" ", "") and not heard(tracer)
    assert "1 tool call replayed" in replayed.stderr


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("/a/.venv/bin/python3 /a/servers/shop.py", "shop"),
        ("uv run --with mcp python -m shop.server stdio", "shop.server stdio"),
        ("npx -y @acme/server-files@1.2.3 /tmp/tmpabc", "@acme/server-files"),
        ("uvx mcp-server-git --repository .", "mcp-server-git"),
        ("/opt/shop-mcp serve --password swordfish -p opensesame", "shop-mcp serve"),
    ],
)
def test_a_servers_name_is_the_same_on_any_machine(command, name):
    assert name_of(command.split()) == name


@pytest.mark.parametrize(
    ("on_windows", "elsewhere"),
    [
        ("cmd|/c|npx|-y|@acme/files@1.2|C:\\data", "npx -y @acme/files@1.2 /data"),
        ("C:\\Windows\\System32\\CMD.EXE|/d|/s|/C|npx.cmd|files|serve", "npx files serve"),
        ("cmd.exe|/d|/s|/c|npx -y files", "npx -y files"),
        ('cmd|/s|/c|"npx -y files"', "npx -y files"),
        ('cmd|/s|/c|""C:\\Program Files\\nodejs\\npx.cmd" -y "files""', "npx -y files"),
        ("C:\\Program Files\\nodejs\\npx.CMD|-y|files", "npx -y files"),
        ("C:\\a\\.venv\\Scripts\\python.exe|C:\\a\\servers\\shop.py", "python3 /a/shop.py"),
        ("py|-3|-m|shop.server|stdio", "python3 -m shop.server stdio"),
        ("py|-3|servers\\shop.py", "python servers/shop.py"),
        ("py|-3|shop", "python shop"),
        ("uvx.exe|mcp-server-git", "uvx mcp-server-git"),
        ("C:\\bin\\shop.mcp.exe|serve", "/bin/shop.mcp serve"),
    ],
)
def test_a_servers_name_is_the_same_on_windows(on_windows, elsewhere):
    assert name_of(on_windows.split("|")) == name_of(elsewhere.split())


@pytest.mark.parametrize(
    ("recorded", "command"),
    [
        ("files", "cmd /c npx -y files"),
        ("files", "npx -y files"),
        ("cmd npx", "cmd /c npx -y files"),
    ],
)
def test_a_server_is_found_under_its_name_or_its_former_one(tracer, served, recorded, command):
    live = served.open("a.json", "update")
    answer = talk(tracer, live, calling("echo", a=1))[0][-1]
    assert live.finish()["saved"] and heard(tracer)
    file = served.folder / "a.json"
    file.write_text(file.read_text().replace("bare_server", recorded))
    replay = served.open("a.json")
    assert talk(tracer, replay, calling("echo", a=1), command=command.split())[0][-1] == answer
    assert replay.finish()["ok"]


def test_a_connection_that_outlives_its_test_leaves_the_next_one_whole(tracer, served):
    channel = "one-channel-for-both"
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    first = served.open("a.json", "update", channel=channel)
    with subprocess.Popen(
        [TRACER, "mcp", "--", *BARE], cwd=tracer.folder, env={"TRACER_URL": first.url}, **pipes
    ) as shim:

        def ask(request):
            shim.stdin.write(json.dumps({"jsonrpc": "2.0", "id": 1, **request}).encode() + b"\n")
            shim.stdin.flush()
            return next(json.loads(line) for line in shim.stdout if line.startswith(b"{"))

        ask(HELLO)
        first.finish()
        assert "no open session" in ask(calling("echo"))["error"]["message"]
        second = served.open("b.json", "update", channel=channel)
        answer = ask(calling("echo", a=2))
        assert second.finish()["saved"] and heard(tracer).count("tools/call") == 1
    alone = served.open("b.json")
    assert talk(tracer, alone, calling("echo", a=2))[0][-1] == answer
    assert alone.finish()["ok"] and not heard(tracer)
