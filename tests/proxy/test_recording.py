"""The recording proxy as a server. One serves the whole module."""

import gzip
import json
import threading
import zlib
from contextlib import nullcontext
from functools import partial

import brotli
import httpx
import pytest

from tests.support.commands import Tracer, eventually
from tests.support.provider import HANG_UP, Provider, closed_port
from tests.support.traffic import ask, chunk, completion, sse, streamed, user
from tracer import open_store
from tracer.model.compression import zstd

HI = ask(user("Hi"), stream=True)
KEY = "canary-4f6a1c9e7b3d5a80"


class Rig:
    def __init__(self, tracer, provider):
        self.tracer, self.provider = tracer, provider
        dead = f"dead=http://127.0.0.1:{closed_port()}"
        self.server = tracer.serve(
            "record", "--upstream", f"fake={provider.url}", "--upstream", dead
        )
        self.client = httpx.Client(base_url=f"{self.server.url}/fake", verify=False, timeout=30)
        self._count = 0

    def ask(self, body=HI, **options):
        return self.client.post("/v1/chat/completions", json=body, **options)

    def stream(self):
        return self.client.stream("POST", "/v1/chat/completions", json=HI)

    def recorded(self):
        """The one exchange since the last call, once it has ended."""
        query = "select id from exchanges where id > ? and status != 'streaming'"
        [(self._count,)] = eventually(lambda: self.tracer.sql(query, self._count))
        with open_store(self.tracer.db) as store:
            return next(store.steps(f"e{self._count}"))


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with Tracer(tmp_path_factory.mktemp("rig")) as tracer, Provider() as provider:
        yield (running := Rig(tracer, provider))
        assert running.server.stop() == 0


@pytest.mark.parametrize("broken", [False, True])
def test_chunks_that_arrive_together_reach_the_client_one_by_one(rig, broken):
    """Some clients parse each chunk by itself."""
    chunks = [sse(chunk(content=f" word{number}")) for number in range(20)]
    ending = [] if broken else [sse(chunk(finish="stop")), b"data: [DONE]\n\n", b": bye\n\n"]
    rig.provider.will([(*chunks, *ending), *([HANG_UP] if broken else [])])
    received = []
    outcome = pytest.raises(httpx.RemoteProtocolError) if broken else nullcontext()
    with outcome, rig.stream() as response:
        for piece in response.iter_raw():
            received.append(piece)
    assert received == chunks + ending
    step = rig.recorded()
    assert step.exchange.response_body == b"".join(received)
    assert step.status == ("interrupted" if broken else "complete")


@pytest.mark.parametrize(
    "rarity",
    [
        {"interim": b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nlink: </a>\r\n\r\n"},
        {"trailer": b"server-timing: total;dur=1\r\n"},
    ],
)
def test_interim_responses_and_trailers_hold_nothing_up(rig, rarity):
    rig.provider.will([streamed("It", " is")], **rarity)
    assert rig.ask().content == streamed("It", " is")
    assert rig.recorded().response.text == "It is"


def test_chunks_pass_through_at_once_and_keep_their_times(rig):
    gate = threading.Event()
    rig.provider.will([sse(chunk(content="It")), gate, streamed(" is")])
    with rig.stream() as response:
        pieces = response.iter_raw()
        assert next(pieces) == sse(chunk(content="It"))
        threading.Timer(0.1, gate.set).start()
        assert b"".join(pieces) == streamed(" is")
    step = rig.recorded()
    first, second = (event.at_ms for event in step.events if event.type == "part_delta")
    assert (step.response.text, step.status, step.first_token_ms) == ("It is", "complete", first)
    assert second - first >= 99


def test_a_client_that_hangs_up_on_the_last_event_had_a_whole_answer(rig):
    rig.provider.will([streamed("Done"), gate := threading.Event()])
    with rig.stream() as response:
        next(line for line in response.iter_lines() if "[DONE]" in line)
        assert rig.tracer.sql("select status from exchanges order by id")[-1] == ("complete",)
    gate.set()
    assert rig.recorded().status == "complete"


def test_a_cancelled_stream_is_stored_as_far_as_it_got(rig):
    rig.provider.will([sse(chunk(content="It")), gate := threading.Event()])
    with rig.stream() as response:
        next(response.iter_raw())
    step = rig.recorded()
    gate.set()
    assert (step.status, step.response.text) == ("cancelled", "It")


def test_a_broken_stream_breaks_for_the_client_too(rig):
    rig.provider.will([sse(chunk(content="It")), HANG_UP])
    with pytest.raises(httpx.RemoteProtocolError):
        rig.ask()
    step = rig.recorded()
    assert (step.status, step.response.text) == ("interrupted", "It")


def test_an_upstream_that_refuses_gives_a_connection_error_and_is_recorded(rig):
    with pytest.raises(httpx.TransportError):
        rig.client.post(f"{rig.server.url}/dead/v1/chat/completions", json=HI)
    assert "no answer from the upstream" in rig.recorded().error.message


def test_what_cannot_be_decoded_is_forwarded_and_stored_raw(rig):
    rig.provider.will(b"\xff\x00 not json")
    reply = rig.client.post("/v1/chat/completions", content=b'{"messages": [')
    step = rig.recorded()
    assert rig.provider.requests[-1].body == step.exchange.request_body == b'{"messages": ['
    assert reply.content == step.exchange.response_body == b"\xff\x00 not json"
    assert "not valid JSON" in step.problem


def test_a_compressed_answer_goes_through_unchanged(rig):
    packed = gzip.compress(json.dumps(completion("Small")).encode())
    rig.provider.will(packed, headers={"content-encoding": "gzip"})
    with rig.stream() as response:
        assert b"".join(response.iter_raw()) == packed
    assert rig.recorded().response.text == "Small"


def test_credentials_go_upstream_and_never_to_disk(rig):
    rig.ask(headers={"authorization": f"Bearer {KEY}"}, params={"key": KEY})
    assert rig.provider.requests[-1].headers["authorization"] == f"Bearer {KEY}"
    assert KEY not in rig.recorded().exchange.model_dump_json()
    assert not any(
        KEY.encode() in file.read_bytes() for file in rig.tracer.folder.rglob("*") if file.is_file()
    )


def test_the_same_port_is_a_forward_proxy(rig):
    with httpx.Client(proxy=rig.server.url, verify=False) as client:
        client.post(
            f"{rig.provider.url}/v1/chat/completions", json=HI, headers={"proxy-authorization": "x"}
        )
    assert "proxy-authorization" not in rig.provider.requests[-1].headers
    assert rig.recorded().response.text == "You said: Hi"


def test_the_gateway_reaches_only_upstreams_that_it_knows(rig):
    seen = len(rig.provider.requests)
    reply = rig.client.post(
        f"{rig.server.url}/v1/chat/completions",
        json=HI,
        headers={"host": f"127.0.0.1:{rig.provider.port}"},
    )
    assert reply.status_code == 404 and "--upstream" in reply.json()["error"]["message"]
    assert len(rig.provider.requests) == seen


@pytest.mark.parametrize(
    ("coding", "compress"),
    [
        ("gzip", gzip.compress),
        ("deflate", zlib.compress),
        ("deflate", partial(zlib.compress, wbits=-15)),
        ("br", brotli.compress),
        ("zstd", zstd.compress),
    ],
)
def test_each_content_coding_in_both_directions(rig, coding, compress):
    request, answer = compress(json.dumps(HI).encode()), compress(streamed("Sm", "all"))
    rig.provider.will([answer[:9], answer[9:]], headers={"content-encoding": coding})
    with rig.client.stream(
        "POST", "/v1/chat/completions", content=request, headers={"content-encoding": coding}
    ) as reply:
        assert b"".join(reply.iter_raw()) == answer
    step = rig.recorded()
    assert rig.provider.requests[-1].body == request
    assert (step.request.messages[0].text, step.response.text) == ("Hi", "Small")


def test_a_stream_that_never_ends_is_in_the_database_while_it_lasts(rig):
    rig.provider.will([sse({"ping": 1}), gate := threading.Event()])
    with rig.client.stream("GET", "/events") as response:
        pieces = response.iter_raw()
        assert next(pieces) == sse({"ping": 1})
        eventually(
            lambda: rig.tracer.sql(
                "select 1 from exchanges where status = 'streaming' and http_status"
            )
        )
    step = rig.recorded()
    gate.set()
    assert (step.status, step.exchange.response_body) == ("cancelled", sse({"ping": 1}))
