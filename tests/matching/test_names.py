"""The names of one run: folders, UUIDs, signatures, and words that only look like secrets."""

import json
import tempfile
import uuid

import pytest

from tests.support.replays import outcome, player_of
from tests.support.traffic import ask, calls, chat, exchange, result, user
from tracer import decode
from tracer.model.exchange import Surroundings

ANN = Surroundings(folders={"working": "/home/ann/shop", "home": "/home/ann"})
CI = Surroundings(folders={"working": "/builds/7/shop", "home": "/root", "temporary": "/scratch"})
A, B, C = (str(uuid.UUID(int=n * 7**40, version=4)) for n in range(1, 4))
OF_PYTEST = "/tmp/pytest-of-ann/pytest-3/test_read0"


def replay(old, new, answer="ok", here=CI):
    return outcome(
        chat([user(old)], answer, surroundings=ANN), chat([user(new)], "", surroundings=here)
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("/home/ann/shop", "/builds/7/shop"),
        ("/home/ann", "/root"),
        (OF_PYTEST, "/tmp/pytest-of-root/pytest-41/popen-gw1/test_read0"),
        (OF_PYTEST, "/private/var/folders/zz/a1b2_c3/T/pytest-of-bo/pytest-0/test_read1"),
        (OF_PYTEST, "/scratch/pytest-of-root/pytest-0/test_read0"),
        ("/tmp/tmpk3j_9x0a", "/tmp/tmpaeiouaei"),
        ("/tmp/tmp.Ab3dEf9hIj", "/var/tmp/tmp.zzzzzzzzzz"),
        ("/tmp/tmp-812-AbCdEfGh1jKl", "/tmp/tmp-40961-zYxWvUtSrQp0"),
        ("sqlite:////home/ann/shop", "sqlite:////builds/7/shop"),
        ("cc -I/home/ann/shop", "cc -I/builds/7/shop"),
        ("/tmp/TestRead123456789", "/tmp/TestRead4087654321"),
        ("orders/01ARZ3NDEKTSV4RRFFQ69G5FAV", "orders/01JGFJJZ00Q8W3M5T7XKZC4HNB"),
        ("orders/65a1f0c2e4b0a1b2c3d4e5f6", "orders/6774853f9d1e8c0012ab34cd"),
        (f"/tmp/job-{A}", f"/tmp/job-{B}"),
        (f"{OF_PYTEST}/tmpk3j_9x0a", "/tmp/pytest-of-x/pytest-1/test_read0/tmp00000000"),
    ],
)
def test_a_folder_of_this_run_is_tolerated_and_the_answer_gets_it(old, new):
    call = calls(("1", "read", json.dumps({"path": f"{old}/b.txt"})))
    how, answer = replay(f"Read {old}/a.txt.", f"Read {new}/a.txt.", call)
    assert how == "tolerated" and f"{new}/b.txt" in answer and old not in answer
    assert replay(f"Read {old}/a.txt.", f"Read {new}/c.txt.")[0] == "miss"


def test_whatever_mkdtemp_makes_is_tolerated():
    names = tempfile._RandomNameSequence()
    names.rng.seed(1)
    found = [replay(*(f"In /tmp/tmp{next(names)}" for _ in "ab"))[0] for _ in range(150)]
    assert set(found) == {"tolerated"}


def test_a_windows_folder_in_json():
    here = Surroundings(folders={"working": r"D:\a\shop"})
    there = Surroundings(folders={"working": r"C:\Users\ann\shop"})
    old, new = (result("1", json.dumps([f"{s.folders['working']}\\a"])) for s in (there, here))
    live = chat([new], "", surroundings=here)
    assert outcome(chat([old], "ok", surroundings=there), live)[0] == "tolerated"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("/home/ann/shop", "/root"),
        ("/home/ann/a", "/home/bo/a"),
        ("/home/ann/shop2", "/builds/7/shop2"),
        ("https://a.test/home/ann/x", "https://a.test/root/x"),
        ("/tmp/invoices/a", "/tmp/receipts/a"),
        ("/tmp/html/a", "/tmp/json/a"),
        ("/tmp/report_10K_AAPL.pdf", "/tmp/report_10Q_MSFT.pdf"),
        ("/tmp/agent-Xk29Qa", "/tmp/agent-p0ZZtr"),
        ("/tmp/job-aws_logs", "/tmp/job-gcp_data"),
        ("/tmp/TestRead123456789", "/tmp/TestWrite123456789"),
        ("/tmp/months.csv", "/tmp/totals.csv"),
        ("/tmp/lights", "/tmp/sounds"),
        ("/tmp/q1sales.csv", "/tmp/q2costs.csv"),
        ("/tmp/model_7b_fp16", "/tmp/model_8b_int4"),
        ("/srv/tmp_invoice", "/srv/tmp_payment"),
        ("https://a.test/find?token=red&st=CA", "https://a.test/find?token=red&st=NY"),
        ("/tmp/report.txt", "/tmp/secret.txt"),
        ("/tmp/results/a", "/tmp/prompts/a"),
        ("/tmp/monthly.csv", "/tmp/nightly.csv"),
        ("/tmp/html/a", "/tmp/json/a"),
        ("/tmp/report_2024_q1", "/tmp/report_2025_q3"),
        ("/tmp/order_10001234", "/tmp/order_20005678"),
        ("/tmp/tmpaaaaaaaa to /tmp/tmpbbbbbbbb", "/tmp/tmpcccccccc to /tmp/tmpcccccccc"),
        (f"From {A} to {B}", f"From {B} to {A}"),
        (f"From {A} to {B}", f"From {C} to {A}"),
        ("Merge sk-1042-fix-login-redirect", "Merge sk-1077-drop-users-table"),
        ("Run sk_test_parses_empty_header", "Run sk_test_rejects_long_header"),
    ],
)
def test_another_name_misses(old, new):
    assert replay(old, new)[0] == "miss"


def test_a_uuid_that_the_model_gave_stands_only_for_itself():
    player = player_of([chat([user("Pick")], f"Take {A}"), chat([user(f"Ship {A}")], "Done")])
    asked = (decode(chat([user(text)], "")) for text in ("Pick", f"Ship {B}", f"Ship {A}"))
    assert [player.answer(step, False).status for step in asked] == [200, 400, 200]


@pytest.mark.parametrize(
    "query",
    [
        "X-Amz-Algorithm=AWS4&X-Amz-Date=2026010{0}T000000Z&X-Amz-Expires=60&X-Amz-Signature=ab{0}",
        "X-Goog-Date=2026010{0}T000000Z&X-Goog-Signature=ab{0}",
        "Expires=100{0}&Signature=ab{0}&Key-Pair-Id=K",
        "sv=2024&se=2026-01-0{0}&sp=r&sig=ab{0}%3D",
    ],
)
def test_a_new_signature_on_the_same_image(query):
    def shown(name, version, signed):
        url = f"https://files.test/{name}.png?versionId={version}&{query.format(signed)}"
        return chat([user([{"type": "image_url", "image_url": {"url": url}}])], "A cat")

    asked = (shown(*each) for each in ((A, 1, 2), (B, 1, 2), (A, 2, 2)))
    assert [outcome(shown(A, 1, 1), live)[0] for live in asked] == ["tolerated", "miss", "miss"]


@pytest.mark.parametrize(
    ("call", "words", "mask"),
    [
        (
            lambda x: chat([user(f"Merge {x}")], "ok"),
            "sk-1042-fix-login",
            "[REDACTED:0123456789ab]",
        ),
        (
            lambda x: exchange(b"", url=f"https://tool.test/v1/issue?issue_key={x}", method="GET"),
            "PLATFORM-1234",
            "REDACTED",
        ),
        (lambda x: exchange(ask(user("Hi"), secretary=x)), "Jean-Pierre-Dupont", "REDACTED"),
    ],
)
def test_a_recording_that_masked_ordinary_words_keeps_replaying(call, words, mask):
    assert outcome(call(mask), call(words))[0] == "tolerated"
