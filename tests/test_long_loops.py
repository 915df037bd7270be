"""Steps that share their history mean what they would mean each by itself."""

import copy
import json
import pickle
import random

import pytest

from tracer import Exchange, Message, Request, Text, ToolCall, ToolResult, decode
from tracer.analysis.sources import compare_sources
from tracer.formats.files import read_file, read_steps
from tracer.formats.recording.write import to_bytes
from tracer.matching.library import Library, Source
from tracer.model import jsonio
from tracer.model.body import Body
from tracer.model.canonical import PORTABLE, Conversations, Rules, conversation
from tracer.model.exchange import Surroundings
from tracer.protocols.registry import codec_named
from tracer.redaction.redactor import Redactor
from tracer.settings import Settings

PROTOCOLS = ["openai-chat", "openai-responses", "anthropic", "gemini", "bedrock-converse", "ollama"]
KEY = "sk-proj-" + "A1b2" * 10


def histories(steps, said=None):
    messages = [
        Message(role="system", parts=[Text(text="Be brief.")]),
        Message(role="user", parts=[Text(text="Wie spät ist es?")]),
    ]
    for n in range(steps):
        yield messages
        call = ToolCall(id=f"call_{n}", name="look", arguments=json.dumps({"$text": n}))
        text = Text(text=(said or {}).get(n, f"Page {n}"))
        messages = [
            *messages,
            Message(parts=[Text(text=f"Look {n}"), call]),
            Message(role="tool", parts=[ToolResult(call_id=call.id, name="look", parts=[text])]),
        ]


def loop(protocol="openai-chat", steps=14, said=None, **spelling):
    for messages in histories(steps, said):
        path, body = codec_named(protocol).encode_request(Request(model="m", messages=messages))
        yield Exchange(
            url=f"https://llm.test{path}",
            request_body=json.dumps(body, **spelling).encode(),
            http_status=200,
            response_body=b"{}",
        )


def shared(exchanges):
    steps = [*map(decode, exchanges)]
    assert steps[-1].exchange.request.pieces
    return steps


def whole(exchange):
    return decode(exchange.model_copy(update={"request": Body(exchange.request_body)}))


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("spelling", [{}, {"indent": 1, "ensure_ascii": False}])
def test_shared_steps_have_the_same_bytes_requests_keys_and_file(protocol, spelling):
    exchanges = [*loop(protocol, **spelling)]
    exchanges += [*loop(protocol, said={9: "Another branch"}, **spelling), exchanges[-3]]
    steps, plain = shared(exchanges), [*map(whole, exchanges)]
    assert [step.exchange.request_body for step in steps] == [e.request_body for e in exchanges]
    assert [step.request for step in steps] == [step.request for step in plain]
    assert to_bytes(steps) == to_bytes(plain)
    library = Library([Source("", steps)], Settings())
    for entry, step in zip(library.entries, plain, strict=True):
        assert entry.key.items == library.read(step, library.history)[1].items
        assert (
            library.by_body.get(Body.of(step.exchange.request_body)).key.digest == entry.key.digest
        )
    assert (
        library.by_body.get(Body.of(exchanges[-1].request_body.replace(b"Page", b"Cage"))) is None
    )


def test_a_file_is_read_with_each_message_once(tmp_path):
    exchanges = [*loop()]
    (path := tmp_path / "loop.json").write_bytes(to_bytes([*map(decode, exchanges)]))
    expected = [jsonio.dump_bytes(json.loads(each.request_body)) for each in exchanges]
    assert [each.request_body for each in read_file(path)] == expected
    *_, before, last = read_steps(path, Redactor(Settings()))
    assert last.call.body["messages"][5] is before.call.body["messages"][5]
    assert to_bytes([*read_steps(path, Redactor(Settings()))]) == path.read_bytes()


def test_an_exchange_with_a_shared_body_is_like_any_other():
    *_, plain = loop(said={2: "in /home/ada/work"})
    around = Surroundings(folders={"working": "/home/ada/work", "temporary": "/tmp/ada"})
    plain = plain.model_copy(update={"surroundings": around})
    [step] = shared([plain])
    exchange = step.exchange
    assert exchange == plain == copy.deepcopy(exchange) == pickle.loads(pickle.dumps(exchange))
    assert exchange.model_dump() == plain.model_dump()
    assert Exchange.model_validate_json(exchange.model_dump_json()) == plain
    assert exchange.shareable_surroundings().folders == {"working": "/home/ada/work"}


@pytest.mark.parametrize(
    "body",
    [
        b'{"messages":[%b],"messages":[]}',
        b'{"messages":[%b,"text"]}',
        b'{"messages":[%b,]}',
        b'{"messages":[%b',
        b'{"messages":[%b,{"a":"\xff"}]}',
        b'{"messages":[%b,{"a":' + b"[" * 300 + b"]" * 300 + b"}]}",
        b"[%b]",
    ],
)
def test_an_odd_body_stays_plain_bytes(body):
    raw = body % b",".join([b'{"role":"user"}'] * 20)
    assert Body.of(raw).head is raw


def test_a_history_is_masked_as_it_would_be_in_each_whole_body():
    late = "a-password-known-only-later"
    exchanges = [*loop(steps=16, said={1: late, 13: f"it is {KEY}"})]
    headers = [("authorization", f"Bearer {late}")]
    exchanges[11] = exchanges[11].model_copy(update={"request_headers": headers})
    redactor = Redactor(Settings())
    masked = [step.exchange for step in map(redactor.redact, shared(exchanges))]
    expected = [redactor.redact(whole(each)).exchange for each in exchanges]
    assert [each.model_dump() for each in masked] == [each.model_dump() for each in expected]
    assert late.encode() not in masked[11].request_body
    assert KEY.encode() not in masked[-1].request_body


@pytest.mark.parametrize("rules", [PORTABLE, Rules("strict")])
def test_a_conversation_that_goes_on_from_another_has_the_same_items(rules):
    chance, place = random.Random(1), Conversations()
    *_, stock = histories(6)
    messages = []
    for _ in range(300):
        cut = chance.choice([0, 0, 0, 0, 1, 9])
        messages = messages[: len(messages) - cut] + chance.choices(stock, k=chance.randint(1, 3))
        assert place(messages, rules) == conversation(messages, rules)


def test_a_change_late_in_a_long_loop_is_reported_once():
    a = shared(loop(steps=40))
    b = shared(loop(steps=40, said={3: "Early", 33: "Late"}))
    found = compare_sources([Source("a", a)], [Source("b", b)], Settings())
    changes = [(pair.a, change.label) for pair in found.pairs for change in pair.changes]
    assert changes == [(5, "result of look($text=3)"), (35, "result of look($text=33)")]
