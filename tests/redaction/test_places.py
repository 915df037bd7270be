"""Where a secret is found, and what is only named like one."""

import json

import pytest

from tests.support.replays import player_of
from tests.support.traffic import RESPONSES, ask, chunk, exchange, result, sse, step, user
from tracer import decode
from tracer.redaction.masks import PLACEHOLDER
from tracer.redaction.redactor import Redactor
from tracer.settings import Settings

SECRET = "canary" + "7f3a9c1e" * 4
KEY = f"sk-proj-{SECRET}"
TOOL = "https://tool.test/call"
FORM = [("content-type", "application/x-www-form-urlencoded")]


def on_your_data(**parameters):
    return exchange(ask(user("Hi"), data_sources=[{"parameters": parameters}]))


HIDDEN = {
    "Azure's search key": on_your_data(authentication={"type": "api_key", "key": SECRET}),
    "Azure's older search key": on_your_data(key=SECRET),
    "a connection string": on_your_data(authentication={"connection_string": f"a b;c={SECRET}"}),
    "after a JSON escape": exchange(ask(result("call_1", json.dumps({"a": f"密钥：{KEY}"})))),
    "after a colour code": exchange(ask(user(f"\x1b[32m{KEY} \x1b[1;4m{KEY}"))),
    "after a URL's escape": exchange(ask(user(f"Bearer%20{KEY}"))),
    "in a field named like a signature": exchange({"email_signature": f"Bye {KEY}"}, url=TOOL),
    "in a comment of an event": exchange(
        ask(user("Hi")), f": {KEY}\nid: {KEY}\n".encode() + sse(chunk(content="Hi"))
    ),
    "in JSON that is cut short": exchange(b'{"authorization_token": "%b", "mo' % SECRET.encode()),
    "in a variable that is no prompt's": exchange(ask(user("Hi"), variables={"password": SECRET})),
    "in a list": exchange([{"api_key": [SECRET]}], url=TOOL),
    "under a doubtful name": exchange(
        {"upload_token": SECRET, "cookie": f"a={SECRET}; b=1"}, url=TOOL
    ),
    "in a multipart field": exchange(
        b'--b\r\nContent-Disposition: form-data; name="api_key"\r\n\r\n%b\r\n--b--'
        % SECRET.encode(),
        url=TOOL,
        request_headers=[("content-type", "multipart/form-data; boundary=b")],
    ),
    "in a form that is the response": exchange(
        b"", f"access_token={SECRET}&scope=a".encode(), TOOL, response_headers=FORM
    ),
    "in a redirect's fragment": exchange(
        b"", url=TOOL, response_headers=[("location", f"/done#access_token={SECRET}")]
    ),
    "as a code": exchange(b"", url=f"{TOOL}?code={SECRET}"),
}


@pytest.mark.parametrize("place", HIDDEN)
def test_a_secret_is_masked(place):
    assert SECRET in repr(dict(HIDDEN[place]))
    kept = repr(dict(Redactor(Settings()).redact(decode(HIDDEN[place])).exchange))
    assert SECRET not in kept and "REDACTED" in kept


def prompted(**variables):
    return exchange({"model": "m", "prompt": {"id": "p", "variables": variables}}, url=RESPONSES)


DATA = {
    "a prompt's variable": lambda word: prompted(password=word),
    "a document": lambda word: exchange(ask(user("Hi"), documents=[{"data": {"secret": word}}])),
    "a parameter": lambda word: exchange(ask(user("Hi"), end_token=word, secretary=word)),
    "a tool's argument": lambda word: exchange({"cookie": word}, url=TOOL),
    "a short code": lambda word: exchange(b"", url=f"{TOOL}?code=SKU-12345678-{word}"),
}


@pytest.mark.parametrize("place", DATA)
def test_data_that_is_named_like_a_secret_still_counts(place):
    player = player_of([DATA[place]("oat")])
    asked = (decode(DATA[place](word)) for word in ("chocolate", "oat"))
    assert [player.answer(step, False).status for step in asked] == [400, 200]


def test_keep_headers_stores_the_values_of_more_headers():
    headers = [("X-Shelf", "acme"), ("x-aisle", "north")]
    redacted = Redactor(Settings(keep_headers=["x-she*"])).redact(step({}, request_headers=headers))
    kept = dict(redacted.exchange.request_headers)
    assert kept["X-Shelf"] == "acme" and PLACEHOLDER.fullmatch(kept["x-aisle"])
