"""A suite that was recorded by one user, and is replayed by another."""

import json
import shutil

import pytest

TEST = """
import datetime, os, pytest
from agent import ask

@pytest.mark.tracer
def test_it(tmp_path):
    now = datetime.datetime.now()
    said = f"At {now!r}, copy {os.getcwd()}/a and {os.path.expanduser('~')}/b to {tmp_path}/c"
    assert ask(said) == f"You said: {said}"
"""


@pytest.mark.slow
def test_another_checkout_home_zone_and_temporary_folder(project, provider, tmp_path_factory):
    project.write("test_a.py", TEST)
    project.env |= {"TZ": "Asia/Tokyo", "HOME": "/home/ann"}
    project.pytest("--tracer-mode=update")
    [step] = json.loads(project.files()["test_it.json"])["steps"]
    assert step["request"]["headers"] == {
        "x-tracer-zone": "Asia/Tokyo",
        "x-tracer-folder-working": str(project.folder),
        "x-tracer-folder-home": "/home/ann",
    }

    provider.stop()
    project.folder = shutil.copytree(project.folder, tmp_path_factory.mktemp("other") / "checkout")
    project.env |= {"TZ": "UTC", "HOME": "/home/bo", "TMPDIR": str(tmp_path_factory.mktemp("t"))}
    assert "tolerated a change of clock, folder" in project.pytest()
