"""Many containers have a home folder that is read-only, or none."""

import json
import os
import subprocess
import sys
import tempfile

import pytest

from tests.clients.test_node import HELLO, PACKAGE
from tests.support.commands import TRACER
from tests.support.projects import AGENT
from tracer.redaction.masks import Masks
from tracer.settings import private_folder

pwd = pytest.importorskip("pwd")

READ_ONLY = 'mount --bind "$HOME" "$HOME" && mount -o remount,bind,ro "$HOME" && exec "$@"'
ASK = "import agent; assert agent.ask('Hi', 'https://provider.test/v1') == 'Hello.'"
PYTEST = f"""
import pytest

@pytest.mark.tracer("hello.json")
def test_it():
    {ASK}
"""
NODE = f"""
const {{ test }} = require("node:test");
const {{ recorded }} = require({json.dumps(str(PACKAGE))});
test("it", recorded({{ path: "hello.json" }}, async () => {{
  const {{ url, body }} = {json.dumps(HELLO["request"])};
  const reply = await fetch(url, {{ method: "POST", body: JSON.stringify(body) }});
  require("node:assert").match(await reply.text(), /Hello/);
}}));
"""


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """The folder that takes the place of a home that cannot be made."""
    (tmp_path / "file").touch()
    (temporary := tmp_path / "tmp").mkdir()
    for name in ("TRACER_HOME", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "file" / "home"))
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return temporary / f"tracer-home-{os.geteuid()}"


@pytest.mark.slow
@pytest.mark.parametrize("home", ["missing", "read-only", "read-only and used before"])
@pytest.mark.parametrize("client", ["command", "pytest", "node"])
def test_a_replay_needs_no_home(tracer, tool, stand_in, home, client):
    tracer.write("recordings/hello.json", json.dumps({"version": 1, "steps": [HELLO]}))
    tracer.write("agent.py", AGENT)
    tracer.env = {"TRACER_COMMAND": TRACER, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    if client == "command":
        command = [TRACER, "replay", "recordings/hello.json", "--", sys.executable, "-c", ASK]
    elif client == "pytest":
        command = [
            sys.executable,
            "-m",
            "pytest",
            "-p",
            "tracer",
            tracer.write("test_a.py", PYTEST),
        ]
    else:
        command = [tool("node"), "--test", tracer.write("a.cjs", NODE)]
    if home != "missing":
        unshare = [tool("unshare"), "--map-root-user", "--mount"]
        if subprocess.run([*unshare, "true"]).returncode:
            pytest.skip("mounts cannot be made here")
        tracer.env["HOME"] = str(tracer.write("home/.profile", "").parent)
        command = [*unshare, "sh", "-c", READ_ONLY, "sh", *command]
    if home.endswith("used before"):
        tracer.run("env")
    tracer.run(program=command)
    [folder] = stand_in.parent.glob("tracer-home-*")
    assert (folder / "ca" / "mitmproxy-ca.pem").exists() and not folder.stat().st_mode & 0o077


def test_a_user_whom_the_system_does_not_know(stand_in, tmp_path, monkeypatch):
    monkeypatch.delenv("HOME")
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    monkeypatch.chdir(tmp_path)
    assert private_folder() == stand_in and not (tmp_path / "~").exists()
    assert (stand_in / ".gitignore").read_text() == "*\n"


@pytest.mark.parametrize("flaw", ["open to others", "a link", "another user's"])
def test_a_stand_in_that_is_not_private_is_refused(tracer, stand_in, monkeypatch, flaw):
    if flaw == "another user's":
        other = os.geteuid() + 1
        monkeypatch.setattr(os, "geteuid", lambda: other)
        stand_in = stand_in.with_name(f"tracer-home-{other}")
    folder = tracer.folder / "elsewhere" if flaw == "a link" else stand_in
    folder.mkdir()
    folder.chmod(0o755 if flaw == "open to others" else 0o700)
    if flaw == "a link":
        stand_in.symlink_to(folder)
    said = tracer("env", code=1).stderr
    assert f"{stand_in}: this is not a private folder" in said and "TRACER_HOME" in said
    assert not list(folder.iterdir())


def test_a_folder_that_was_chosen_has_no_stand_in(tracer, stand_in):
    tracer.env["TRACER_HOME"] = os.environ["HOME"]
    assert os.environ["HOME"] in tracer("env", code=1).stderr and not stand_in.exists()


def test_the_masking_key_of_a_read_only_home_still_counts(stand_in, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    before = Masks().placeholder("swordfish")
    monkeypatch.setattr(os, "access", lambda *asked: False)
    assert private_folder() == stand_in and Masks().placeholder("swordfish") == before
