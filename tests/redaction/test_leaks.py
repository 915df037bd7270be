"""Secrets in the forms that agents carry them in: numbered, quoted, escaped and signed."""

import base64
import json
import random
import re
from urllib.parse import quote, quote_plus

import pytest

from tests.support.replays import outcome
from tests.support.traffic import ask, chat, exchange, result, step, streamed, user
from tracer import decode
from tracer.matching.drift.tolerance import Tolerance
from tracer.matching.library import Source
from tracer.options import Options
from tracer.policy import Policy
from tracer.redaction import patterns
from tracer.redaction.redactor import PLACEHOLDER, Redactor
from tracer.sessions.session import Session
from tracer.settings import Settings

BODY = re.findall(".{1,64}", base64.b64encode(random.Random(1).randbytes(250)).decode())
SSN, EMAIL = r"\b\d{3}-\d{2}-\d{4}\b", r"[\w.+-]+@[\w-]+\.[\w.-]+"
MASK = "[REDACTED:0123456789ab]"


def stored(text, headers=(), **settings):
    """A tool's result as it is kept, with `#` for a placeholder. A second pass changes nothing."""
    redactor = Redactor(Settings(**settings))
    kept = redactor.redact(step(ask(result("call_1", text)), request_headers=list(headers)))
    assert redactor.redact(kept).exchange == kept.exchange
    return PLACEHOLDER.sub("#", json.loads(kept.exchange.request_body)["messages"][0]["content"])


def pem(name="RSA PRIVATE KEY", *headers):
    return [f"-----BEGIN {name}-----", *headers, *BODY, f"-----END {name}-----"]


def each(form, lines):
    return "\n".join(form.format(line, n=n) for n, line in enumerate(lines, 1))


KEYS = {
    "plain": pem(),
    "encrypted": pem("RSA PRIVATE KEY", "Proc-Type: 4,ENCRYPTED", "DEK-Info: AES-128-CBC,0A1B", ""),
    "PGP": pem("PGP PRIVATE KEY BLOCK", "Comment: Ann <ann@a.test>", ""),
    "its head": pem()[:4],
    "its tail": pem()[2:],
}


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("form", ["{}", "{n:6}→{}", "-{}", '  "{}\\n" +', "a/id.pem:{n}:# {}"])
@pytest.mark.parametrize("wrap", [str, json.dumps, quote, quote_plus])
def test_a_private_key_is_masked_whole(key, form, wrap):
    kept = stored(wrap(f"Before.\n{each(form, KEYS[key])}\n(After)"))
    assert not any(piece in kept for piece in re.findall(r"\w{8}", "/".join(BODY)))
    assert "Before." in kept and "After" in kept


def test_a_private_key_in_a_list_of_lines_or_an_unfinished_stream():
    listed = exchange({"lines": [f"-{line}" for line in pem()] + ["after"]}, url="https://t.test/")
    open_one = exchange(ask(user("Hi")), streamed(each("> {}", pem()[:3])[:-50]), ending="open")
    kept = [repr(dict(Redactor(Settings()).redact(decode(e)).exchange)) for e in (listed, open_one)]
    assert not any(line[:12] in text for line in BODY for text in kept) and "after" in kept[0]


def test_code_about_keys_and_a_certificate_stay():
    certificate = each("{}", pem("CERTIFICATE"))
    code = 'a = "{}"\nparse(a)\nb = "-----END PRIVATE KEY-----"\n' + certificate
    assert stored(code.format("-----BEGIN PRIVATE KEY-----")) == code.format("#")


def test_a_key_whose_first_line_alone_was_masked_is_cleaned_and_replays():
    live = each("{n}→{}", pem())
    old = live.replace("-----BEGIN RSA PRIVATE KEY-----\n2", MASK)
    assert stored(old) == "1→#"
    assert outcome(chat([user(old)], "ok"), chat([user(live)], ""))[0] == "tolerated"


def test_an_age_identity():
    assert stored("key: AGE-SECRET-KEY-1" + "QPZRY9X8GF" * 5 + "2TVDW0S3") == "key: #"


@pytest.mark.parametrize("depth", range(6))
@pytest.mark.parametrize("before", ["\n", "\t", "é ", "：", "😀", '"', "\\ "])
def test_a_match_after_an_escape_leaves_the_json_valid(depth, before):
    text, expected = f"SSN{before}078-05-1120 {before}zoë@a.test", f"SSN{before}# {before}#"
    for _ in range(depth):
        text, expected = json.dumps({"note": text}), json.dumps({"note": expected})
    assert stored(text, redact=[SSN, EMAIL]) == expected


def test_a_recording_whose_mask_took_half_an_escape_replays():
    old, live = (chat([user(text)], "ok") for text in (f'"Hi\\{MASK}"', '"Hi\\nann@a.test"'))
    assert outcome(old, live, {"redact": [EMAIL]})[0] == "tolerated"


def every_byte(text):
    return "".join(f"%{byte:02x}" for byte in text.encode())


@pytest.mark.parametrize("encode", [quote_plus, lambda text: quote(quote(text)), every_byte])
def test_percent_encoding_hides_nothing(encode):
    own = "dummy/0123456789+abcdef=="
    for secret in (own, "sk-proj-" + "A1b2" * 8, "ABSK" + "Ab1+/" * 10):
        assert stored(f"/?q={encode(secret)}&n=1", [("x-api-key", own)]) == "/?q=#&n=1"
    for match in ("zoë@a.test", "Ann Lee"):
        assert stored(f"/?q={encode(match)}&n=1", redact=[EMAIL, "Ann Lee"]) == "/?q=#&n=1"


SIGNED = [
    "X-Amz-Credential=ASIA000000000000000{0}%2Fs3&X-Amz-Security-Token={1}&X-Amz-Signature={1}",
    "X-Goog-Date=2026010{0}T000000Z&X-Goog-Signature={1}",
    "Expires=100{0}&Signature={1}~_&Key-Pair-Id=K",
    "sv=2024&sp=r&sig={1}%2B{1}%3D",
    "alt=media&token=0000000{0}-{1}",
]


def signed(query, number):
    return "https://files.test/a.png?" + query.format(number, f"canary{number}f3a9c1e")


@pytest.mark.parametrize("query", SIGNED)
def test_a_signed_url_is_masked_and_replays_under_any_signature(query):
    url = signed(query, 1)
    for text in (url, quote(url), url.replace("&", "&amp;"), url.replace("&", "\\u0026")):
        assert "canary" not in stored(text) and "files.test" in stored(text)
    recorded = chat([user(f"Get {url} now")], f"Got {url} then")
    for live in (url, signed(query, 2)):
        how, reply = outcome(recorded, chat([user(f"Get {live} now")], ""))
        assert how != "miss" and f"Got {live} then" in reply
    assert outcome(recorded, chat([user(f"Get {url.replace('a.png', 'b')} now")], ""))[0] == "miss"


def test_the_usual_email_pattern_loses_nothing_beside_a_long_run():
    run = random.Random(1).randbytes(20_000).hex()
    for pattern in (EMAIL, f"(?i)({EMAIL})"):
        assert stored(f"{run} ann@a.test", redact=[pattern]) == f"{run} #"


@pytest.mark.parametrize(
    "pattern", [r"[ab]+@a", r"\w+?@|b", r"(\w+)@\1", r"(a|[ab]+)@", r"(\w+@)?b", r"(?i)[A]{2,}b"]
)
def test_a_pattern_matches_as_in_python(pattern):
    timed, chance = patterns.TimedPattern(pattern, ""), random.Random(1)
    for text in ("".join(chance.choices("aab@ ", k=20)) for _ in range(300)):
        assert timed.spans(text) == [match.span() for match in re.finditer(pattern, text)]


def test_what_a_pattern_cannot_scan_is_neither_stored_nor_tolerated(monkeypatch, caplog):
    monkeypatch.setattr(patterns, "_RESERVE", 0.02)
    slow, text = r"(a|aa)+$", "a" * 60 + "! secret"
    assert stored(text, redact=[slow]) == "#"
    assert Tolerance([slow]).find(text) == []
    assert caplog.text.count(f"'{slow}' was too slow") == 2


PERSONAL = {
    "email": ["ann.o'neil+x@mail.a.test", "zoë@a.test"],
    "phone": ["+44 20 7946 0958", "+14155550132", "(415) 555-0132", "415-555-0132"],
    "card": ["4111 1111 1111 1111", "4111111111111111", "3782-822463-10005"],
    "iban": ["DE89 3704 0044 0532 0130 00", "GB82WEST12345698765432", "BE68 5390 0754 7034"],
}


@pytest.mark.parametrize("kind", PERSONAL)
def test_a_named_kind_is_masked(kind):
    for value in PERSONAL[kind]:
        assert stored(f"请用{value} then {value}.", redact_kinds=[kind]) == "请用# then #."
        assert stored(value, redact_kinds=[*PERSONAL.keys() - {kind}]) == value


def test_other_numbers_are_no_personal_data():
    text = (
        "4111 1111 1111 1112, 1767225600000, 2026-01-02 10:30:00+01:00, 10.200.100.1, react@18.2.0,"
        " icon@2x.png, 0.4111111111111111, DE00 3704 0044 0532 0130 00, +1234567"
    )
    assert stored(text, redact_kinds=[*PERSONAL]) == text


def test_a_match_that_a_mask_lays_bare_is_masked_at_once():
    assert stored("078-05-1120pw=oat", redact=[SSN, r"pw=\S+"]) == "##"


def test_a_text_that_was_clean_is_masked_once_it_holds_a_known_credential():
    redactor, own = Redactor(Settings(redact=[SSN])), "dummy0123456789abcdef"
    body = ask(user("Some words. " * 10 + own))
    for headers in ([], [("x-api-key", own)]):
        kept = redactor.redact(step(body, request_headers=headers))
        assert (own.encode() in kept.exchange.request_body) == (not headers)


@pytest.mark.parametrize("query", SIGNED[1:])
def test_a_step_that_was_stored_with_its_signature_replays(query):
    old = decode(chat([user(f"Get {signed(query, 1)}")], f"Got {signed(query, 1)}"))
    for live in (signed(query, 1), signed(query, 2)):
        session = Session(Policy("replay", Options()), Settings(), recorded=[Source("old", [old])])
        reply = session.player.answer(decode(chat([user(f"Get {live}")], "")), False)
        assert reply.status == 200 and f"Got {live}" in reply.body.decode()
