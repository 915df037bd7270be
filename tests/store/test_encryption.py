import base64
import json
import random
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import httpx
import pyrage
import pytest

from tests.support import documents
from tests.support.commands import ROOT, eventually
from tests.support.traffic import ask, chat, chunk, har, sse, streamed, user
from tracer import open_store
from tracer.settings import Settings
from tracer.store.sqlite.connection import connect

CANARY = "Zq7canaryXw"
PICTURE = CANARY.encode() + random.Random(1).randbytes(9000)
IMAGE = {"url": f"data:image/png;base64,{base64.b64encode(PICTURE).decode()}"}
ASKED = user([{"type": "text", "text": CANARY}, {"type": "image_url", "image_url": IMAGE}])


def new_key():
    return str(pyrage.x25519.Identity.generate())


def files(tracer):
    found = (path for path in tracer.folder.glob("recordings/**/*") if path.is_file())
    return {p.name: p.read_bytes() for p in found if not p.name.endswith(("-shm", "-wal"))}


def exposed(tracer):
    found = (path for path in tracer.folder.rglob("*") if path.is_file())
    return {path.name for path in found if CANARY.lower().encode() in path.read_bytes().lower()}


@pytest.fixture
def clear(tracer):
    tracer.load(chat([ASKED], f"Hello {CANARY}"))
    (tracer.folder / "traffic.har").unlink()
    tracer("feedback", "r1", "up", "--note", CANARY)
    tracer("export", "last", "--format", "recording", "-o", "recordings/t/a.json")
    tracer.env = {"TRACER_KEY": new_key()}
    return tracer


@pytest.fixture
def sealed(clear):
    assert len(exposed(clear)) == 3
    clear.write("tracer.toml", "encrypt = true")
    assert "tracer.db, 1 media file, 1 recording" in clear("encrypt").stderr
    return clear


def test_everything_reads_as_before_and_decrypt_gives_it_back(clear, monkeypatch):
    commands = [("show", "last"), ("search", CANARY), ("show", "recordings/t/a.json"), ("stats",)]
    commands.append(("sql", "select note from feedback"))
    before, recording = [clear(*command).stdout for command in commands], files(clear)["a.json"]
    clear("encrypt")
    assert not exposed(clear) and [clear(*command).stdout for command in commands] == before
    clear("reindex")
    clear("diff", "last", "recordings/t/a.json.age")
    monkeypatch.setenv("TRACER_KEY", clear.env["TRACER_KEY"])
    with open_store(clear.db) as store:
        assert store.runs()[0].feedback[0].note == CANARY
    clear("decrypt")
    assert files(clear)["a.json"] == recording and clear.sql("select note from feedback") == [
        (CANARY,)
    ]


@pytest.mark.slow
def test_no_file_holds_the_canary_while_recording_or_after_a_kill(tracer, provider, monkeypatch):
    tracer.write("tracer.toml", "encrypt = true")
    monkeypatch.setenv("TRACER_KEY", new_key())
    tracer.env = {"TMPDIR": str(tracer.folder), "SQLITE_TMPDIR": str(tracer.folder)}
    server = tracer.serve("record", "--upstream", provider.url)
    url = f"{server.url}/v1/chat/completions"
    httpx.post(url, json=ask(ASKED))
    provider.will([sse(chunk(content=CANARY * 9)), gate := threading.Event(), streamed("x")])
    with httpx.stream("POST", url, json=ask(user("Stream"), stream=True)):
        eventually(lambda: CANARY * 9 in tracer("show", "last").stdout)
        with closing(connect(tracer.db, Settings())) as db, db.transaction():
            httpx.post(url, json=ask(user(f"Spooled {CANARY}")))
            # A record of the open stream may be waiting as well.
            waiting = {path.stem.partition("-")[2] for path in tracer.folder.rglob("*.exchange")}
            assert len(waiting - {*db.column("select uid from exchanges")}) == 1
            server.kill()
            assert not exposed(tracer)
    gate.set()
    assert f"You said: Spooled {CANARY}" in tracer("show", "last").stdout
    tracer("delete", "e1")
    assert not exposed(tracer)


@pytest.mark.slow
def test_the_key_reaches_no_command_and_a_replay_needs_no_other_name(sealed):
    script = (
        "import os, sys, urllib.request as u; assert 'TRACER_KEY' not in os.environ;"
        "url = os.environ['TRACER_URL'] + '/openai/v1/chat/completions';"
        "print(u.urlopen(url, sys.stdin.buffer.read()).read())"
    )
    command = "replay", "recordings/t/a.json", "--", sys.executable, "-c", script
    assert f"Hello {CANARY}" in sealed.run(*command, input=json.dumps(ask(ASKED))).stdout


@pytest.mark.slow
def test_the_inspector_and_its_sql(sealed):
    with httpx.Client(base_url=sealed.serve("ui", "--no-open").url) as client:
        assert CANARY in client.get("/", params={"q": CANARY}).text
        rows = client.get("/tracer.json", params={"sql": "select note from feedback"}).json()[
            "rows"
        ]
        assert (
            rows == [[CANARY]] and "no such table" in client.get("/tracer?sql=select*from x").text
        )
        assert client.post("/-/tracer/e1/feedback", data={"rating": "down"}).status_code == 303
    assert not exposed(sealed)


@pytest.mark.slow
def test_pytest_writes_once_and_follows_a_renamed_test(project, provider):
    project.write("tracer.toml", "encrypt = true")
    test = "import agent, pytest\n@pytest.mark.tracer\ndef test_%s(): agent.ask('Zq7' + 'canaryXw')"
    project.write("test_a.py", test % "a")
    project.env["PYTHONDONTWRITEBYTECODE"] = "1"
    assert "there is no key" in project.pytest("--tracer-mode=update", code=1)
    assert not provider.requests
    project.env["TRACER_KEY"] = new_key()
    assert "wrote recordings/test_a/test_a.json.age" in project.pytest("--tracer-mode=update")
    before = files(project)["test_a.json.age"]
    project.pytest("--tracer-mode=record")
    assert files(project)["test_a.json.age"] == before
    project.write("test_a.py", test % "b")
    assert "moved" in project.pytest("--tracer-mode=update", "--tracer-prune")
    project.pytest()
    assert len(provider.requests) == 2 and not exposed(project)


def test_a_team_mate_and_the_age_program_read_a_recording(sealed, tool):
    mate = pyrage.x25519.Identity.generate()
    sealed.write("tracer.toml", f'encrypt = true\nrecipients = ["{mate.to_public()}"]')
    sealed("encrypt")
    sealed.write("key.txt", f"\ufeff# created by me\r\n {mate} \r\n")
    sealed.env = {"TRACER_KEY_FILE": "key.txt"}
    assert CANARY in sealed("show", "recordings/t/a.json").stdout
    sealed.write("key.txt", str(mate))
    opened = sealed.run("-d", "-i", "key.txt", "recordings/t/a.json.age", program=[tool("age")])
    assert json.loads(opened.stdout)["steps"][0]["answer"]["text"] == f"Hello {CANARY}"


def test_the_key_is_changed(sealed):
    old = sealed.write("old.txt", sealed.env["TRACER_KEY"])
    sealed.env = {"TRACER_KEY": new_key()}
    sealed.run("encrypt", "--old-key", old)
    sealed("diff", "last", "recordings/t/a.json")
    sealed.env = {"TRACER_KEY_FILE": str(old)}
    for source in ("last", "recordings/t/a.json"):
        assert "another key" in sealed("show", source, code=1).stderr


def flip(path):
    content = bytearray(path.read_bytes())
    content[-20] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("command", ["show last", "show recordings/t/a.json", "encrypt", "decrypt"])
def test_each_obstacle_has_its_message_and_touches_nothing(sealed, command, monkeypatch):
    key = sealed.env["TRACER_KEY"]

    def refusal(**env):
        sealed.env, before = env, files(sealed)
        said = sealed(*command.split(), code=1).stderr
        assert files(sealed) == before and key[20:40] not in said
        return said

    assert "there is no key" in refusal()
    assert "another key" in refusal(TRACER_KEY=new_key())
    assert "holds no age identity" in refusal(TRACER_KEY=key[:-1])
    assert "cannot be read" in refusal(TRACER_KEY_FILE=key)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pyrage", None)
        assert "[encryption,otlp]" in refusal(TRACER_KEY=key)
    flip(sealed.db if "last" in command else sealed.folder / "recordings/t/a.json.age")
    assert "damaged" in refusal(TRACER_KEY=key)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (lambda sealed: b"", "is empty"),
        (lambda sealed: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (lambda sealed: b'{"version": 1}', "is not encrypted"),
        (lambda sealed: sealed.replace(b"\n", b"\r\n"), "line endings"),
        (lambda sealed: sealed + b"\n", "white space"),
    ],
)
def test_a_file_that_was_changed_on_its_way_names_the_cause(tracer, saved, cause):
    key = pyrage.x25519.Identity.generate()
    tracer.env = {"TRACER_KEY": str(key)}
    tracer.write("a.json.age", saved(pyrage.encrypt(b"{}", [key.to_public()])))
    assert cause in tracer("show", "a.json.age", code=1).stderr


def test_with_the_setting_a_database_in_the_clear_is_only_read(clear):
    clear.write("tracer.toml", "encrypt = true")
    assert CANARY in clear("show", "last").stdout
    more = clear.write("more.har", har([chat([user("Hi")], "x")]))
    for command in (("import", more), ("feedback", "r1", "up")):
        assert "Run: tracer encrypt" in clear(*command, code=1).stderr
    with closing(sqlite3.connect(clear.db)) as other:
        other.execute("select * from runs").fetchall()
        assert "is in use" in clear.run("encrypt", code=1).stderr


def test_an_export_is_in_the_clear_only_when_asked(sealed):
    assert "a.html.age" in sealed("export", "--format", "html", "-o", "a.html").stderr
    assert not exposed(sealed)
    assert "in the clear" in sealed("export", "--format", "jsonl").stderr
    assert "in the clear" in sealed("export", "--format", "html", "-o", "b.html", "--clear").stderr
    assert exposed(sealed) == {"b.html"}


KILLED_AT = """
import os, sys
from tracer.cli import main
left = int(sys.argv.pop(1))
def count(event, args):
    global left
    if event in ("os.rename", "os.remove") and "recordings" in str(args[0]):
        if (left := left - 1) < 0:
            os.kill(os.getpid(), 9)
sys.addaudithook(count)
main()
"""


@pytest.mark.slow
@pytest.mark.parametrize("moment", [1, 2, 4, 7])
def test_a_kill_leaves_each_file_whole(clear, moment):
    clear.run("-c", KILLED_AT, moment, "encrypt", program=[sys.executable], code=-9)
    clear("diff", "last", "recordings/t/a.json")
    clear("encrypt")
    assert not exposed(clear)


def test_the_manuals_commands(clear):
    shutil.rmtree(clear.folder / "recordings/t")
    shutil.copy(ROOT / "tests/fixtures/recording-1.json", clear.folder / "recordings")
    clear.env = {"TRACER_KEY_FILE": str(clear.folder / "key")}
    [console] = documents.blocks((ROOT / "docs/encryption.md").read_text(), "console")
    documents.play(clear, console)
    assert not exposed(clear)


READ_ONLY = """set -e; mount --bind recordings recordings; mount -o remount,bind,ro recordings
tracer list; tracer export --format jsonl; tracer replay last -- true
tracer feedback r1 up || true; exec tracer ui --port 0"""


@pytest.mark.parametrize("state", ["encrypted", "of the first release"])
@pytest.mark.slow
def test_a_database_on_a_read_only_mount(clear, tool, state):
    unshare = [tool("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("mounts cannot be made here")
    if state == "encrypted":
        clear("encrypt")
    else:
        shutil.copy(ROOT / "tests/fixtures/database-1.sqlite", clear.db)
    script = READ_ONLY.replace("tracer ", f"{clear.program} ")
    server = clear.start(*unshare, "sh", "-c", script, ready=r"(?s)read-only.*Listening on (\S+)")
    assert "Run r1" in httpx.get(f"{server.url}/-/tracer/r1").text
    assert (
        httpx.post(f"{server.url}/-/tracer/r1/feedback", data={"rating": "up"}).status_code == 409
    )
