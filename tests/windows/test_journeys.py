"""Tracer on Windows, as its users meet it. `make test-windows` runs these under Wine."""

import json
import os
import shlex
import shutil
import ssl
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psutil
import pytest
import trustme

from tests.proxy.test_scope import CompanyProxy
from tests.support import documents
from tests.support.commands import IS_WINE, ROOT, TRACER, eventually
from tests.support.provider import Provider
from tests.support.sessions import Served
from tests.support.traffic import exchange
from tests.tools.test_shim import BARE, calling, heard, talk
from tracer.network import BUNDLE_VARIABLES

ASK = [sys.executable, "-c", "import agent; print(agent.ask('Hi'))"]
SHOP = [sys.executable, ROOT / "tests" / "support" / "shop.py"]
ECHO = "import json, sys; print(json.dumps(sys.argv[1:]))"
WORDS = ["*.py", "~", "a b", "", "a&echo>made", 'say "hi" & echo>made', "%OS%", "100%", "!OS!"]
WORDS += ["a^b", "(x|y)", "C:\\a b\\", 'x\\"y', "é→"]


def batch_file(tracer, name, *words):
    """One that passes its arguments on, as npm writes for `npx`, `claude` and `codex`."""
    tracer.write(f"my tools/{name}.cmd", f"@{subprocess.list2cmdline(words)} %*\r\n")
    tracer.env["PATH"] = f"{tracer.folder / 'my tools'};{os.environ['PATH']}"


def at_console(tracer, *keys, command):
    driver = [sys.executable, Path(__file__).with_name("at_console.py")]
    hidden = {"creationflags": subprocess.CREATE_NO_WINDOW}
    return tracer.run(*keys, "--", *command, program=driver, **hidden)


def test_the_readmes_commands(tracer, provider):
    readme = (ROOT / "README.md").read_text("utf-8")
    tracer.env = {"OPENAI_BASE_URL": f"{provider.url}/v1", "OPENAI_API_KEY": "test"}
    tracer.env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "tracer.testing.plugin"}
    for text in ((ROOT / "docs" / "debugging.md").read_text("utf-8"), readme):
        documents.write_files(tracer, text)
    for line in "".join(documents.blocks(readme, "console")).splitlines():
        program, *words = shlex.split(line.removeprefix("$ "), comments=True)
        if words == ["ui"]:
            server = tracer.serve("ui", "--no-open")
            assert "Paris" in httpx.get(server.url, follow_redirects=True, timeout=60).text
            assert server.stop() == 0
        else:
            tracer.run(
                *words, program=[TRACER] if program == "tracer" else [sys.executable, "-m", program]
            )
    assert len(provider.requests) == 6
    assert b"\r" not in (tracer.folder / "recordings/test_agent/test_paris.json").read_bytes()
    assert not [*tracer.folder.glob("recordings/tracer.db.spool/*")]


def test_the_demo(tracer):
    assert "Paris" in tracer.run("demo").stdout


@pytest.mark.parametrize("is_batch", [False, True])
def test_arguments_are_passed_as_typed(tracer, is_batch):
    tracer.write("echo.py", ECHO)
    batch_file(tracer, "tool", sys.executable, "echo.py")
    command = ["tool"] if is_batch else ["python", "echo.py"]
    # Wine's cmd, unlike Windows', looks for variables again in what `%*` has put in.
    words = [word for word in WORDS if not (IS_WINE and is_batch and "%" in word)]
    assert json.loads(tracer.run("record", "--", *command, *words).stdout) == words
    assert not (tracer.folder / "made").exists()


def test_what_cannot_run_is_explained(tracer):
    batch_file(tracer, "tool", "echo")
    assert "a line break" in tracer.run("record", "--", "tool", "a\necho>made", code=126).stderr
    assert "cannot run absent" in tracer.run("record", "--", "absent", code=127).stderr


def test_python_is_the_users_and_its_exit_code_is_kept(tracer):
    batch_file(tracer, "python", sys.executable, "-c", "print('mine'); exit(-1073741819)")
    assert tracer.run("record", "--", "python", code=0xC0000005).stdout == "mine\n"


def test_a_pipe_gets_utf8(tracer):
    tracer.load(
        exchange({"model": "m", "messages": [{"role": "user", "content": "Привет → 世界"}]})
    )
    shown = subprocess.check_output([TRACER, "show", "last"], cwd=tracer.folder)
    assert "Привет → 世界".encode() in shown and b"\r" not in shown


def test_an_mcp_server_that_is_a_batch_file(tracer, provider):
    batch_file(tracer, "npx", *BARE)
    served, how = Served(tracer, provider), {"command": ["npx"], "env": tracer.environment()}
    plain = talk(tracer, None, calling("echo", a=1), calling("crash"), **how)
    assert plain[2] == 3
    session = served.open("a.json", "record")
    assert talk(tracer, session, calling("echo", a=1), calling("crash"), **how) == plain
    assert session.finish()["saved"] and len(heard(tracer)) == 6
    session = served.open("a.json")
    lines, _, code = talk(tracer, session, calling("echo", a=1), calling("crash"), **how)
    assert (lines, code) == (plain[0], 3) and not heard(tracer) and session.finish()["ok"]


def test_an_mcp_server_finds_the_session_that_its_client_has_stripped(tracer):
    client = f"""
import asyncio, mcp, sys
async def main():
    server = mcp.StdioServerParameters(command={TRACER!r}, args=["mcp", "--", *sys.argv[1:]])
    async with mcp.stdio_client(server) as streams, mcp.ClientSession(*streams) as session:
        await session.initialize()
        print((await session.call_tool("refund", {{"order": 17}})).content[0].text)
asyncio.run(main())"""
    command = ["--", "python", tracer.write("client.py", client), *SHOP]
    live, effects = tracer.run("record", *command).stdout, tracer.folder / "effects.log"
    assert "17" in live and "17" in effects.read_text()
    effects.unlink()
    assert tracer.run("replay", "s1", *command).stdout == live and not effects.exists()


def test_encryption(project, provider):
    answer = project.run("record", "--", *ASK).stdout
    project.env["TRACER_KEY"] = project.run("keygen").stdout
    server = project.serve("record")
    assert "is in use" in project.run("encrypt", code=1).stderr
    assert server.stop() == 0
    project.run("encrypt")
    assert b"You said" not in project.db.read_bytes()
    assert project.run("replay", "s1", "--", *ASK).stdout == answer
    project.run("decrypt")
    assert project.sql("pragma integrity_check") == [("ok",)] and len(provider.requests) == 1


@pytest.mark.parametrize("key", ["Ctrl-C", "Ctrl-Break"])
def test_an_interrupt_ends_the_command_and_loses_nothing(project, key):
    if IS_WINE and key == "Ctrl-Break":
        pytest.skip("Wine has no Ctrl-Break")
    code = "import agent, time; agent.ask('Hi'); open('ready', 'w'); time.sleep(100)"
    result = at_console(project, key, command=[TRACER, "record", "--", "python", "-c", code])
    assert "exit c000013a" in result.stdout, result.stdout + result.stderr
    assert project.sql("select count(*) from exchanges") == [(1,)]
    assert project.sql("select count(*) from sessions where ended") == [(1,)]


def test_stepping_asks_at_the_console(project):
    project.run("record", "--", *ASK)
    project.write("ready", "")
    command = [TRACER, "replay", "s1", "--step", "--", *ASK]
    result = at_console(project, "fault 429", command=command)
    assert "HTTP Error 429" in result.stderr, result.stdout + result.stderr


def test_env_in_cmd(project, provider):
    server = project.serve("record")
    port = server.url.rpartition(":")[2]
    lines = project.run("env", "--shell", "cmd", "--port", port).stdout + subprocess.list2cmdline(
        ASK
    )
    assert "You said: Hi" in project.run(program=[project.write("ask.cmd", lines)]).stdout
    assert len(project.exported()) == 1


@pytest.mark.skipif(not IS_WINE, reason="it changes the machine's own settings")
def test_the_systems_root_and_proxy_are_used(project, provider, monkeypatch):
    import winreg

    import win32crypt

    for name in (*BUNDLE_VARIABLES, "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    company = trustme.CA()
    root = ssl.PEM_cert_to_DER_cert(company.cert_pem.bytes().decode())
    place = r"Software\Microsoft\Windows\CurrentVersion\Internet Settings"
    asking = "import agent, sys; print(agent.ask('Hi', f'https://{sys.argv[1]}.llm.test/v1'))"
    ask = ["python", "-c", asking]
    with (
        Provider(company.issue_cert("api.llm.test")) as inspected,
        CompanyProxy(provider.port, inspected.port) as proxy,
        winreg.CreateKey(winreg.HKEY_CURRENT_USER, place) as settings,
        ExitStack() as undo,
    ):
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        undo.callback(proxy.shutdown)
        address = f"127.0.0.1:{proxy.server_address[1]}"
        winreg.SetValueEx(settings, "ProxyServer", 0, winreg.REG_SZ, address)
        winreg.SetValueEx(settings, "ProxyEnable", 0, winreg.REG_DWORD, 1)
        undo.callback(winreg.SetValueEx, settings, "ProxyEnable", 0, winreg.REG_DWORD, 0)
        of_the_machine, registry, always = 0x20000, 13, 4
        store = win32crypt.CertOpenStore(registry, 0, None, of_the_machine, "Root")
        store.CertAddEncodedCertificateToStore(1, root, always)
        store.CertCloseStore()
        assert project.run("record", "--", *ask, "api").stdout == "You said: Hi\n"
        # Wine checks a certificate's name, but takes any root, so no refusal of one can be seen.
        project.run("record", "--", *ask, "other", code=1)
        assert len(proxy.heads) == 2 and len(inspected.requests) == 1
        code = "import os; print(open(os.environ['SSL_CERT_FILE']).read())"
        roots = project.run("record", "--", "python", "-c", code).stdout
        assert ssl.DER_cert_to_PEM_cert(root).strip() in roots


def servers_in(folder):
    commands = (each.info["cmdline"] or () for each in psutil.process_iter(["cmdline"]))
    return [words for words in commands if "serve" in words and str(folder) in " ".join(words)]


def test_pytest_on_two_workers_records_replays_misses_and_cleans_up(project, provider):
    test = """
import agent, pytest
@pytest.mark.tracer
@pytest.mark.parametrize("word", ["a:b", "nul", "<c>?"])
def test_it(word, tmp_path):
    assert agent.ask(f"%s {word} {tmp_path / 'a.csv'}").endswith(str(tmp_path / "a.csv"))"""
    project.write("test_it.py", test % "Read")
    (temporary := project.folder / "temporary").mkdir()
    project.env |= dict.fromkeys(("TEMP", "TMP"), str(temporary))
    project.pytest("-p", "xdist", "-n", "2", "--tracer-mode=update")
    assert "3 passed" in project.pytest() and len(provider.requests) == 3
    assert not servers_in(project.folder) and not [*temporary.glob("tracer-*")]
    project.write("test_it.py", test % "Delete")
    output = project.pytest(code=1)
    assert "3 failed" in output and f"+ Delete a:b {str(temporary)[:8]}" in output, output
    assert len(provider.requests) == 3


NODE_TEST = """
const { test } = require("node:test");
const { recorded } = require("tracer-client");
test("hi", recorded(async () => {
  const body = JSON.stringify({ model: "m", messages: [{ role: "user", content: "Hi" }] });
  // Wine lacks a socket option that `fetch` sets.
  const url = `${process.env.HARD_CODED}/chat/completions`;
  const asked = require("node:http").request(url, { method: "POST", agent: false }).end(body);
  const [reply] = await require("node:events").once(asked, "response");
  require("node:assert").match(await require("node:stream/consumers").text(reply), /You said: Hi/);
}));"""


@pytest.fixture
def node(project, tool):
    installed = project.folder / "node_modules" / "tracer-client"
    shutil.copytree(ROOT / "clients/node", installed, ignore=shutil.ignore_patterns("node_modules"))
    return lambda *args: project.run(*args, program=[tool("node")], input="").stdout


def test_node_records_and_replays(project, provider, node):
    project.write("hi.test.js", NODE_TEST)
    project.env["TRACER_MODE"] = "update"
    node("--test", "hi.test.js")
    del project.env["TRACER_MODE"]
    node("--test", "hi.test.js")
    assert len(provider.requests) == 1 and len(project.files()) == 1


def test_node_does_not_take_a_reused_process_id_for_its_old_run(project, node):
    """This process stands for two runners with one id, as its first server ends between them."""
    start = f"""require("./node_modules/tracer-client/src/server.js")
        .serverFor({os.getpid()}, process.cwd()).then((server) => console.log(server.port))"""
    project.env |= dict.fromkeys(("TEMP", "TMP"), str(project.folder))

    def stop():
        for life in project.folder.glob("tracer-client-*/*/*.life"):
            server = psutil.Process(int(life.with_suffix(".pid").read_text()))
            for process in (*server.children(recursive=True), server):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        eventually(lambda: not [*project.folder.glob("tracer-client-*/*/*.life")])

    first = node("-e", start)
    assert node("-e", start) == first
    stop()
    assert node("-e", start) != first
    stop()
