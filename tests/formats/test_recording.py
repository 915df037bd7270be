import base64
import json
import random

import anthropic
import httpx
import jsonschema
import pytest
import vcr

from tests.support import corpus
from tests.support.commands import ROOT
from tests.support.replays import replaying
from tests.support.traffic import (
    ask,
    calls,
    chat,
    exchange,
    result,
    step,
    streamed,
    system,
    user,
    weather_loop,
)  # fmt: skip
from tracer import ToolCall, TracerError, decode
from tracer.formats.files import read_file
from tracer.formats.recording.shape import Recording
from tracer.formats.recording.write import write_recording
from tracer.settings import Settings

SCHEMA = json.loads((ROOT / "docs" / "recording.schema.json").read_text())


@pytest.fixture
def file(tmp_path):
    return tmp_path / "loop.json"


def write(path, exchanges):
    write_recording(path, [decode(item) for item in exchanges], Settings())
    return path.read_text()


def content(exchanges):
    return [
        (e.method, e.url, decode(e).call.body or e.request_body, e.http_status, e.response_body)
        for e in exchanges
    ]


def test_the_published_schema_is_the_current_one():
    assert Recording.model_json_schema() == SCHEMA


def test_each_step_shows_only_what_it_added(file):
    document = json.loads(write(file, weather_loop()))
    jsonschema.validate(document, SCHEMA)
    last = document["steps"][2]
    assert last["request"]["body"]["messages"][::2] == [
        {"$items": [0, 4]},
        result("call_we4ther02", "sunny"),
    ]
    assert last["answer"]["text"] == "It is sunny in Paris."


def test_export_import_and_export_again_gives_the_same_bytes(tracer):
    odd = ask(user("天气 \ud800"), extra={"$items": [0, 1], "$$file": "x"})
    tracer.load(
        *weather_loop(), exchange(odd, streamed("a", '"', "é")), exchange(b"\xff", b"\xfe\0")
    )
    tracer("export", "last", "--format", "recording", "-o", "one.json")
    tracer("import", "one.json")
    again = tracer("export", "one", "--format", "recording").stdout_bytes
    assert again == (tracer.folder / "one.json").read_bytes() and "天气".encode() in again
    assert content(read_file(tracer.folder / "one.json")) == content(
        read_file(tracer.folder / "traffic.har")
    )


@corpus.needs_corpus
@pytest.mark.parametrize("group", corpus.GROUPS)
def test_real_traffic_comes_back_whole(file, group):
    for path in corpus.files(group):
        text = write(file, original := read_file(path))
        assert content(back := read_file(file)) == content(original), path
        assert write(file, back) == text, path


@pytest.mark.parametrize("stream", [False, True])
def test_a_long_loop_takes_a_tenth_of_vcrpys_space(file, provider, stream):
    chance = random.Random(3)
    prompt = " ".join(
        chance.choice(["Check", "the", "weather", "twice", "before", "you", "answer."])
        for _ in range(1800)
    )
    history, cassette = [system(prompt), user("Go.")], file.with_suffix(".yaml")
    provider.brain = lambda request: [
        ToolCall(
            id=f"call_{chance.randbytes(12).hex()}", name="get_weather", arguments='{"code": "PAR"}'
        )
    ]
    with vcr.use_cassette(str(cassette)), httpx.Client(verify=False) as client:
        for number in range(50):
            client.post(f"{provider.url}/v1/chat/completions", json=ask(*history, stream=stream))
            [call] = decode(provider.exchanges[-1]).response.tool_calls
            history += [
                calls((call.id, call.name, call.arguments)),
                result(call.id, f"sunny, {number} °C"),
            ]
    assert len(prompt) > 10_000
    assert len(write(file, provider.exchanges)) * 10 <= cassette.stat().st_size


def test_large_media_go_once_into_a_file_named_by_hash(file):
    picture = b"\x89PNG" + random.Random(1).randbytes(30_000)
    url = "data:image/png;base64," + base64.b64encode(picture).decode()
    shown = {"type": "image_url", "image_url": {"url": url}}
    steps = [chat([user([shown])], "A cat."), chat([user("Again"), user([shown, shown])], "Two.")]
    assert len(write(file, steps)) < 3000
    [stored] = (file.parent / "media").iterdir()
    assert (stored.suffix, stored.read_bytes()) == (".png", picture)
    assert content(read_file(file)) == content(steps)
    stored.unlink()
    with pytest.raises(TracerError, match=f"{stored.name} is missing"):
        read_file(file)


def test_an_edited_answer_is_served_instead_of_the_wire(file):
    document = json.loads(write(file, [exchange(ask(user("Hi"), stream=True), streamed("Hello"))]))
    document["steps"][0]["answer"] = {
        "text": "Wait.",
        "tool_calls": [{"name": "f", "args": {"a": 1}}],
    }
    file.write_text(json.dumps(document))
    with replaying(read_file(file)) as client:
        served = step(ask(), client.ask(ask(user("Hi"), stream=True)).content)
    response = served.response
    assert (served.streamed, response.text, response.tool_calls[0].args) == (
        True,
        "Wait.",
        {"a": 1},
    )
    assert response.finish_reason == "tool_calls"


def test_steps_written_by_hand(file):
    request = {"url": "/v1/messages", "body": ask(user("Hi"), max_tokens=9)}
    steps = [
        {"request": request, "answer": {"error": {"message": "Slow down", "status": 429}}},
        {"request": {"base": 1}, "answer": {"text": "Hello."}},
    ]
    file.write_text(json.dumps({"version": 1, "steps": steps}))
    with replaying(read_file(file)) as client:
        sdk = anthropic.Anthropic(base_url=client.url, api_key="test")
        assert sdk.messages.create(**request["body"]).content[0].text == "Hello."


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_replays_the_same_bytes(file, encoding):
    original = [
        exchange(ask(user("é")), streamed("a\n", "b").replace(b"\n\n", b"\r\n\r\n")),
        *weather_loop(),
    ]
    file.write_bytes(write(file, original).replace("\n", "\r\n").encode(encoding))
    assert content(read_file(file)) == content(original)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 3', '"version": 4', "version` is 4, newer .* Upgrade"),
        ('  "steps": [', '<<<<<<< HEAD\n  "steps": [', "line 3 is a merge-conflict marker"),
        ('"step": 2,', '"step": 2', r"not valid JSON at line \d+, column \d+"),
        ('"text": "It is', '"txet": "It is', r"steps\[2\].answer.txet is not a known key"),
        ('"base": 1', '"base": 7', "step 2: its `base` is step 7"),
        ('"$items": [0, 4]', '"$items": [0, 40]', "step 3: .* does not fit"),
    ],
)
def test_a_bad_file_is_named_with_the_place_and_the_cause(file, old, new, message):
    file.write_text(write(file, weather_loop()).replace(old, new))
    with pytest.raises(TracerError, match=f"loop.json: .*{message}"):
        read_file(file)


def test_record_writes_a_recording(tracer, provider):
    server = tracer.serve("record", "-o", "out/loop.json", "--upstream", provider.url)
    live = httpx.post(f"{server.url}/v1/chat/completions", json=ask(user("Hi"), stream=True))
    server.stop()
    assert [item.response_body for item in read_file(tracer.folder / "out/loop.json")] == [
        live.content
    ]


@pytest.mark.parametrize("seeds", [[1], [1, 2], [1, 1]])
def test_embeddings_as_floats_come_back_whole_and_equal_ones_are_written_once(file, seeds):
    def embedded(seed):
        chance = random.Random(seed)
        vectors = [[chance.gauss(0, 1) for _ in range(1536)] for _ in range(40)]
        answer = {"texts": ['é "\n'] * 40, "embeddings": vectors}
        return weather_loop()[0].replace(
            url="http://llm.test/v1/embed",
            request_body=json.dumps({"model": "m", "texts": answer["texts"]}).encode(),
            response_headers=[("content-type", "application/json")],
            response_body=json.dumps(answer, ensure_ascii=False, indent=2).encode(),
        )

    exchanges = [*map(embedded, seeds)]
    text = write(file, exchanges)
    assert content(read_file(file)) == content(exchanges)
    assert ("templates" in json.loads(text)) == (seeds == [1, 1])
    assert decode(exchanges[0]).response.extra["vectors"] == {"count": 40, "dimensions": 1536}
