"""Sessions that are opened as on Windows or macOS, and files that were checked out there."""

import base64
import json
import os
import time

import pytest

from tests.support.sessions import Opened
from tests.support.traffic import chat, user
from tracer import Text, decode
from tracer.formats.files import read_file
from tracer.formats.recording.write import write_recording
from tracer.redaction.redactor import Redactor
from tracer.sessions import surroundings
from tracer.settings import Settings

WINDOWS = {
    "folder": r"C:\Users\ann\shop",
    "env": {
        "USERPROFILE": r"C:\Users\ann",
        "HOME": "H:\\home",
        "TMPDIR": "",
        "TEMP": r"D:\scratch",
    },
    "prompt": "Read c:/Users/ann/shop/data/a.csv\r\nand C:\\Users\\ann\\b\\c, D:\\scratch\\d\\e",
    "answer": r"Read C:\Users\ann\shop\data\z.csv and D:\scratch\d\z",
}
LINUX = {
    "folder": "/home/bob/shop",
    "env": {"HOME": "/home/bob", "TMPDIR": "/tmp"},
    "prompt": "Read /home/bob/shop/data/a.csv\nand /home/bob/b/c, /tmp/d/e",
    "answer": "Read /home/bob/shop/data/z.csv and /tmp/d/z",
}


def opened(served, on, name, mode):
    env = {"OPENAI_BASE_URL": f"{served.provider.url}/v1", **on["env"]}
    asked = {"recording": name, "mode": mode, "env": env, "folder": on["folder"]}
    return Opened(served.client, served.client.post("/_tracer/sessions", json=asked).json())


@pytest.mark.parametrize(("there", "here"), [(WINDOWS, LINUX), (LINUX, WINDOWS)])
def test_a_recording_replays_on_another_system_and_an_update_leaves_it(served, there, here):
    name = f"from-{len(there['folder'])}.json"
    served.provider.brain = lambda *_: [Text(text=there["answer"])]
    first = opened(served, there, name, "update")
    first.say(there["prompt"])
    assert first.finish()["saved"]
    file = served.folder / name
    written = file.read_bytes()
    assert b"\r" not in written
    file.write_bytes(checked_out := written.replace(b"\n", b"\r\n"))
    for mode in ("replay", "update"):
        session = opened(served, here, name, mode)
        reply = session.ask(here["prompt"])
        assert reply.headers["x-tracer-replay"] == "tolerated", reply.text
        assert reply.json()["choices"][0]["message"]["content"] == here["answer"]
        assert session.finish()["ok"] and file.read_bytes() == checked_out
    longer = opened(served, here, name, "update")
    longer.say(here["prompt"]), longer.say("And then?")
    assert longer.finish()["saved"] and b"\r" not in file.read_bytes()
    steps = (json.loads(content)["steps"][0] for content in (written, file.read_bytes()))
    assert next(steps) == next(steps)


def test_a_script_with_crlf_reads_the_same(served):
    served.folder.mkdir(exist_ok=True)
    (served.folder / "crlf.json").write_bytes(b'{\r\n  "script": ["One.\\nTwo."]\r\n}\r\n')
    assert served.run("crlf.json", "replay", ["Hi"])[0] == ["One.\nTwo."]


@pytest.mark.parametrize(("own", "converted"), [(b"\n", b"\r\n"), (b"\r\n", b"\n")])
def test_git_may_convert_a_recording_and_its_media(tmp_path, own, converted):
    data = base64.b64encode((b"a,b" + own) * 3000).decode()
    sent = chat([user([{"type": "file", "file": {"file_data": data}}])], "ok")
    steps, file = [decode(sent)], tmp_path / "a.json"
    write_recording(file, steps, Settings())
    [media] = (tmp_path / "media").iterdir()
    media.write_bytes(media.read_bytes().replace(own, converted))
    file.write_bytes(checked_out := file.read_bytes().replace(b"\n", b"\r\n"))
    assert json.loads(read_file(file)[0].request_body) == json.loads(sent.request_body)
    assert not write_recording(file, steps, Settings()) and file.read_bytes() == checked_out


def test_two_tests_whose_names_differ_only_in_case_get_files_that_differ_in_more(served):
    module = served.tracer.write("test_cases.py", "")
    served.provider.brain = lambda *_: [Text(text="ok")]
    names = ["test_a[X]", "test_a[x]"]

    def session(name, mode):
        claim = {"runner": "pytest", "test_file": str(served.folder.parent / module)}
        return served.open(f"test_cases/{name}.json", mode, test=name, shared=False, **claim)

    at_once = [session(name, "update") for name in names]
    for name, each in zip(names, at_once, strict=True):
        each.say(name)
    assert all(each.finish()["saved"] for each in at_once)
    assert len({name.lower() for name in os.listdir(served.folder / "test_cases")}) == 2
    for name in names:
        assert (again := session(name, "replay")).say(name) == "ok" and again.finish()["ok"]
    file = str(served.folder.parent / module)
    tests = [{"file": file, "recording": f"test_cases/{name}.json"} for name in names]
    survey = {"runner": "pytest", "tests": tests, "known": [file], "folder": "test_cases"}
    assert served.client.post("/_tracer/orphans", json=survey).json()["orphans"] == []


@pytest.mark.parametrize(
    ("link", "zone"),
    [
        ("/private/var/db/timezone/tz/2026a.1.0/zoneinfo/Asia/Tokyo", "Asia/Tokyo"),
        ("/usr/share/zoneinfo.default/Asia/Tokyo", "Asia/Tokyo"),
        ("C:\\etc\\localtime", None),
    ],
)
def test_the_zone_of_a_system_without_tz(monkeypatch, link, zone):
    monkeypatch.setattr(surroundings, "_zone", surroundings._zone.__wrapped__)
    redactor = Redactor(Settings())
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "realpath", lambda path: link)
        found = surroundings.surroundings_of({}, "/shop", redactor).zone
    offset = time.strftime("%z").replace("-0000", "+0000")
    assert found == (zone or f"UTC{offset[:3]}:{offset[3:]}")
