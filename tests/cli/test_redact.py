import csv
import io
import json
import os

import httpx
import pytest

from tests.analysis.test_findings import loop
from tests.support.replays import outcome
from tests.support.traffic import ask, chat, exchange, streamed, user
from tracer import open_store
from tracer.formats.files import read_file

NUMBER = "cust90210x"
TRAFFIC = [
    *loop(("get_weather", f'{{"code": "{NUMBER}"}}', "x" * 200), ("get_weather", "{}", NUMBER)),
    exchange(ask(user("Who?"), stream=True), streamed("It is cust90", "210x.")),
]


@pytest.fixture
def stored(tracer):
    tracer.load(chat([user("Clean")], "Yes"), name="clean")
    tracer.load(*TRAFFIC)
    (tracer.folder / "traffic.har").unlink()
    tracer("feedback", "e3", "down", "--note", f"Names {NUMBER}")
    tracer("export", "last", "--format", "recording", "-o", "recordings/a.json")
    tracer("redact", "--check")
    tracer.write("tracer.toml", r"redact = ['cust\d+x']")
    return tracer


def test_check_names_the_places_and_changes_nothing(stored):
    before = stored.exported(), (stored.folder / "recordings/a.json").read_bytes()
    assert stored("redact", "--check", code=1).stderr.splitlines() == [
        "s2: something to mask in e2, e3, e4, e5, a note",
        f"recordings{os.sep}a.json: something to mask in step 1, step 2, step 3, step 4",
    ]
    assert (stored.exported(), (stored.folder / "recordings/a.json").read_bytes()) == before
    stored("redact", "clean", "--check")
    stored("redact", "typo.json", "--check", code=2)


def test_the_old_bytes_go_and_ids_ratings_and_replay_stay(stored):
    places = "select id, run_id, thread_id, parent_id from exchanges"
    before = stored.sql(places)
    stored("redact")
    stored("redact", "--check")
    assert (
        stored.sql(places) == before
        and "rated down: Names [REDACTED" in stored("show", "e3").stdout
    )
    for file in stored.folder.glob("recordings/*.*"):
        assert b"cust90" not in file.read_bytes(), file
    with open_store(stored.db) as store:
        in_database = [step.exchange for step in store.steps("last")]
    for recorded in (in_database, read_file(stored.folder / "recordings/a.json")):
        assert all(b"cust90" not in each.request_body + each.response_body for each in recorded)
        how, answer = outcome(recorded, TRAFFIC[2], {"redact": [r"cust\d+x"]})
        assert how != "miss" and "Done" in answer


def test_an_answer_that_was_cleaned_by_hand_is_found_in_its_wire(stored):
    stored("export", "e5", "--format", "recording", "-o", "b.json")
    document = json.loads((file := stored.folder / "b.json").read_text())
    document["steps"][0]["answer"]["text"] = "It is somebody."
    file.write_text(json.dumps(document))
    stored("redact", "b.json", "--check", code=1)
    stored("redact", "b.json")
    assert "cust90" not in file.read_text() and "somebody" in file.read_text()


def test_a_prompt_is_no_formula_in_a_csv(tracer):
    texts = ['=HYPERLINK("http://a.test", "x")', "+1,2", "@a\n=b", "-a", "plain;=1", "-5"]
    tracer.load(*(chat([user(text)], "ok") for text in texts))
    url = tracer.serve("ui", "--no-open").url
    for target in ("tracer/runs.csv?_dl=1&_sort=id&_stream=1", "tracer.csv?sql=select*from runs"):
        body = httpx.get(f"{url}/{target}").text
        got = [row["input"] for row in csv.DictReader(io.StringIO(body))]
        assert got == [*(f"'{text}" for text in texts[:4]), *texts[4:]] and '"plain;=1"' in body


def test_a_session_may_have_a_name_like_a_files(stored):
    stored.load(*TRAFFIC, name="gpt-4.1")
    assert stored("redact", "gpt-4.1", "--check").stderr == "Nothing to mask.\n"
    assert "gpt-4.2: No such file" in stored("redact", "gpt-4.2", code=2).stderr


def test_links_are_followed_and_drafts_go(stored):
    recordings, elsewhere = stored.folder / "recordings", stored.folder / "elsewhere"
    clear = (recordings / "a.json").read_bytes()
    targets = [stored.write(f"elsewhere/{name}", clear) for name in ("folder/b.json", "c.json")]
    (recordings / "linked").symlink_to(elsewhere / "folder")
    (recordings / "c.json").symlink_to(elsewhere / "c.json")
    (recordings / "loop").symlink_to(recordings)
    draft = stored.write(f"recordings/.{'a' * 32}.tmp", clear)
    said = stored("redact", "--check", code=1).stderr
    assert all(name in said for name in ("linked/b.json", "c.json", draft.name))
    stored("redact")
    assert not draft.exists() and all(b"cust90" not in each.read_bytes() for each in targets)

    draft.write_bytes(clear)
    stored.env["TRACER_KEY"] = stored("keygen").stdout.split()[-1]
    stored("encrypt")
    left = (file for file in stored.folder.rglob("*") if file.is_file())
    assert [file.name for file in left if b"get_weather" in file.read_bytes()] == []
    stored("diff", "recordings/c.json", "recordings/linked/b.json")


def test_a_session_that_is_still_recording_holds_up_no_other(stored, provider):
    (stored.folder / "tracer.toml").rename(later := stored.folder / "later.toml")
    url = stored.serve("record", "--upstream", provider.url).url
    httpx.post(f"{url}/v1/chat/completions", json=ask(user(NUMBER)))
    stored.load(chat([user(NUMBER)], "Later"), name="later")
    later.rename(stored.folder / "tracer.toml")
    said = stored("redact", code=2).stderr
    assert "s3" in said and "s4: masked" in said and "a.json: masked" in said
