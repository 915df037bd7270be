"""`diff` over folders and revisions, and `show` of a file."""

import base64
import json
import random
import shutil

import pytest
from markdown_it import MarkdownIt

from tests.analysis.test_compare import CODE, SUNNY, prompted
from tests.analysis.test_findings import loop
from tests.support import documents
from tests.support.traffic import chat, user, weather_loop
from tracer import decode
from tracer.formats.recording.write import write_recording
from tracer.settings import Settings

HOSTILE = "```\n@someone <img src=x> [a](http://a.test) \x1b[2J"


def write(tracer, name, exchanges):
    write_recording(tracer.folder / name, [*map(decode, exchanges)], Settings())


@pytest.fixture
def folders(tracer):
    for side, prompt in (("a", "Old"), ("b", HOSTILE)):
        write(tracer, f"{side}/same.json", loop(CODE))
        write(tracer, f"{side}/in/worded.json", prompted(prompt, loop(CODE)))
        tracer.write(f"{side}/other.json", '{"not": "ours"}')
    return tracer


def test_folders_are_paired_file_by_file(folders):
    write(folders, "a/gone.json", loop(CODE))
    write(folders, "a/z.json", loop(CODE, SUNNY))
    write(folders, "b/z.json", loop(SUNNY))
    found = json.loads(folders("diff", "a", "b", "--json", code=1).stdout)
    assert {each["file"]: each["outcome"] for each in found["files"]} == {
        "gone.json": "only in A",
        "in/worded.json": "wording only",
        "same.json": "the same",
        "z.json": "behaviour changed",
    }
    assert [side["steps"] for side in found["totals"]] == [9, 6]
    shown = folders("diff", "a", "b", code=1).stdout
    assert (
        shown.index("z.json: behaviour") < shown.index("worded.json") and "same.json" not in shown
    )


def test_behaviour_leaves_wording_out_of_the_exit_code(folders):
    assert "The behaviour is the same." in folders("diff", "a", "b", "--behaviour").stdout


def test_recorded_text_stays_text_in_markdown(folders):
    comment = folders("diff", "a", "b", "--format", "markdown", code=1).stdout
    page = MarkdownIt("commonmark").enable("table").render(comment)
    assert "<table>" in page and "@someone &lt;img" in page
    assert "<img" not in page and "<a " not in page and "\x1b" not in page


def with_picture(seed):
    data = base64.b64encode(random.Random(seed).randbytes(9000)).decode()
    part = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
    return [chat([user([part])], "A heron.")]


def test_git_gives_the_old_side_and_the_checkout_is_left_alone(tracer):
    def git(command):
        return tracer.run("-c", command, program=["sh"]).stdout

    documents.in_git(tracer)
    write(tracer, "recordings/ü b.json", with_picture(1))
    git("git add . && git commit -qm first")
    assert "No difference." in tracer("diff", "--git", "HEAD").stdout
    shutil.rmtree(tracer.folder / "recordings")
    write(tracer, "recordings/ü b.json", with_picture(2))
    before = git("git status --short")
    assert "attached image" in tracer("diff", "--git", "HEAD", "recordings/ü b.json", code=1).stdout
    assert git("git status --short") == before
    assert "no revision '--all'" in tracer("diff", "--git=--all", code=2).stderr
    assert "holds a recording" in tracer("diff", "--git", "HEAD", "typo", code=2).stderr


def test_a_file_is_shown_as_a_conversation_with_no_database(tracer):
    write(tracer, "w.json", weather_loop())
    lines = tracer("show", "w.json").stdout.splitlines()
    assert lines[lines.index("  system: You report the weather.") :] == [
        "  system: You report the weather.",
        "  user: What is the weather in Paris?",
        '  → get_city_code({"city":"Paris"})',
        "step 2",
        "  ← PAR",
        '  → get_weather({"code":"PAR"})',
        "step 3",
        "  ← sunny",
        "  assistant: It is sunny in Paris.",
    ]
    assert json.loads(tracer("show", "w.json", "--json").stdout)["runs"][0]["step_count"] == 3
    assert not tracer.db.exists()


def test_a_copy_without_its_media_is_shown_as_the_file_is(tracer):
    for seed in (1, 2):
        write(tracer, f"with/{seed}.json", with_picture(seed))
    shutil.copy(tracer.folder / "with/1.json", tracer.folder / "copy.json")
    copy, one, two = (tracer("show", n).stdout for n in ("copy.json", "with/1.json", "with/2.json"))
    assert copy == one != two
