import base64
import gzip
import json

import httpx
import pytest
import vcr
from mitmproxy import http
from mitmproxy.io import FlowWriter
from mitmproxy.test.tflow import tflow

from tests.support import corpus
from tests.support.replays import replaying
from tests.support.traffic import (
    CASSETTE_REQUEST,
    CHAT,
    as_bytes,
    ask,
    completion,
    exchange,
    har,
    user,
    weather_loop,
)
from tracer.formats.files import read_file

HI = ask(user("Hi"))


@pytest.mark.parametrize("name", ["old.yaml", "old.json"])
def test_a_cassette_that_vcrpy_wrote_replays(tracer, provider, name):
    serializer = name.partition(".")[2]
    if serializer == "yaml":
        provider.will(
            gzip.compress(as_bytes(completion("天气"))), headers={"content-encoding": "gzip"}
        )
    with vcr.use_cassette(str(tracer.folder / name), serializer=serializer):
        live = httpx.post(f"{provider.url}/v1/chat/completions", json=HI)
    with replaying(read_file(tracer.folder / name)) as client:
        assert client.ask(HI).content == live.content


def test_a_ruby_cassette(tracer):
    answer = base64.b64encode(as_bytes(completion("Hello"))).decode()
    cassette = f"""---
http_interactions:
- request:
    method: post
    uri: {CHAT}
    body: {{encoding: UTF-8, string: '{json.dumps(HI)}'}}
  response:
    status: {{code: 200, message: OK}}
    body:
      string: !binary |-
        {answer}
  recorded_at: Mon, 02 Mar 2026 09:48:42 GMT
"""
    tracer("import", tracer.write("ruby.yml", cassette))
    [row] = tracer.exported("ruby")
    assert (row["text"], row["started_at"]) == ("Hello", "2026-03-02T09:48:42.000Z")


def test_a_mitmproxy_flow_file(tracer):
    response = http.Response.make(200, as_bytes(completion("Hello")))
    response.encode("br")
    with (tracer.folder / "dump").open("wb") as file:
        FlowWriter(file).add(
            tflow(req=http.Request.make("POST", CHAT, as_bytes(HI)), resp=response)
        )
    tracer("import", "dump")
    assert tracer.exported()[0]["text"] == "Hello"
    tracer.write("cut.flow", (tracer.folder / "dump").read_bytes()[:-40])
    assert (
        "cut.flow: not a whole mitmproxy flow file" in tracer("import", "cut.flow", code=1).stderr
    )


def test_a_browsers_har_with_its_page_and_a_blocked_request(tracer):
    document = json.loads(har(weather_loop()))
    blocked = {
        "status": 0,
        "headers": [],
        "content": {"size": 0, "text": None},
        "_error": "net::ERR_FAILED",
    }
    document["log"]["entries"] += [
        {
            "request": {"method": "GET", "url": "https://app.test/a.css"},
            "response": {"status": 200, "content": {"mimeType": "text/css"}},
        },
        {"request": {"method": "GET", "url": "data:image/png;base64,AA"}},
        {
            "startedDateTime": "2026-06-01T10:00:00+02:00",
            "time": -1,
            "request": document["log"]["entries"][0]["request"],
            "response": blocked,
        },
    ]
    tracer(
        "import",
        tracer.write(
            "my 对话.har",
            json.dumps(document, indent="\t").replace("\n", "\r\n").encode("utf-8-sig"),
        ),
    )
    assert [row["status"] for row in tracer.exported("my 对话")] == ["complete"] * 3 + [
        "interrupted"
    ]


def test_a_bad_file_is_named_leaves_nothing_and_stops_nothing(tracer):
    half = json.loads(har(weather_loop()))
    del half["log"]["entries"][2]["request"]["url"]
    files = {
        "half.har": json.dumps(half),
        "bad.yaml": "a: [1",
        "other.json": "{}",
        "good.har": har(weather_loop()),
    }
    said = tracer(
        "import", "missing.har", *(tracer.write(*item).name for item in files.items()), code=1
    ).stderr
    for cause in (
        "missing.har: No such file",
        "entries[2].request.url is missing",
        "bad.yaml: not valid YAML at line",
        "other.json: it is not",
    ):
        assert cause in said
    assert {row["session"] for row in tracer.exported()} == {"good"}


def test_importing_a_file_twice_does_not_double_it(tracer):
    tracer.load(*weather_loop())
    assert "already imported, as s1" in tracer.load(*weather_loop()).stderr
    assert len(tracer.exported()) == 3


@corpus.needs_corpus
def test_real_cassettes_give_what_their_har_files_give(tracer):
    def results(ref):
        keys = ("protocol", "http_status", "text", "reasoning", "tool_calls", "usage", "messages")
        return [[row[key] for key in keys] for row in tracer.exported(ref)]

    cassettes = list((corpus.FOLDER / "vcr").iterdir())
    assert cassettes
    for cassette in cassettes:
        [twin] = corpus.FOLDER.glob(f"*/{cassette.name.partition('.y')[0]}.har")
        tracer("import", cassette)
        from_cassette = results("last")
        tracer("import", twin)
        assert from_cassette == results("last"), cassette


@pytest.mark.parametrize("method", ["POST.", "ＰＯＳＴ", ""])
def test_a_mistyped_method_is_refused_and_not_imported_undecoded(tracer, method):
    response = {"status": {"code": 200}, "body": {"string": "{}"}}
    interaction = {"request": CASSETTE_REQUEST | {"method": method}, "response": response}
    tracer.write("old.json", json.dumps({"interactions": [interaction]}))
    said = tracer("import", "old.json", code=1).stderr
    assert f"old.json: exchange 1: {method!r} is not an HTTP method" in said


def test_calls_that_are_not_decoded_are_counted(tracer):
    said = tracer.load(*weather_loop(), exchange(b'{"messages": [', completion("Hi"))).stderr
    assert "4 exchanges, as s1 (1 not decoded: tracer show s1 says why)" in said
    assert "not valid JSON" in tracer("show", "s1").stdout
