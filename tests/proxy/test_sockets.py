import json
import threading
import uuid
from contextlib import contextmanager
from functools import partial

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect
from websockets.sync.server import serve

from tests.support import corpus
from tests.support.replays import replaying
from tests.support.sessions import Served
from tests.support.traffic import said, user
from tracer import decode, open_store
from tracer.formats.files import read_file
from tracer.protocols.wire.sockets import SocketMessage

CALL = {"type": "function_call", "call_id": "call_w1x", "name": "get_weather", "arguments": "{}"}
RESULT = {"type": "function_call_output", "call_id": "call_w1x", "output": "sunny"}


def provider(socket, heard):
    """Realtime and Responses turns, and on any other path an echo."""
    number = 0
    for message in socket:
        heard.append(message)
        if not socket.request.path.startswith("/v1/"):
            socket.send(message)
            if message == "bye":
                socket.close(4000, "as asked")
        elif json.loads(message)["type"] == "response.create":
            number += 1
            output = (
                [CALL]
                if number == 1
                else [said([{"type": "output_audio", "transcript": "Sunny."}])]
            )
            done = {
                "id": f"resp_{number}",
                "status": "completed",
                "output": output,
                "usage": {"input_tokens": 5},
            }
            ending = "response.done" if "realtime" in socket.request.path else "response.completed"
            socket.send(json.dumps({"type": "response.created", "response": {"id": done["id"]}}))
            socket.send(json.dumps({"type": ending, "response": done}))


def realtime(socket, result=RESULT):
    heard = []
    for item in (user("Weather?"), result):
        socket.send(
            json.dumps(
                {"type": "conversation.item.create", "event_id": uuid.uuid1().hex, "item": item}
            )
        )
        socket.send(json.dumps({"type": "response.create"}))
        heard += [socket.recv(10), socket.recv(10)]
    return heard


def responses(socket, result=RESULT, **more):
    heard = []
    for request in ({"input": "Weather?"}, {"input": [result], "previous_response_id": "resp_1"}):
        socket.send(json.dumps({"type": "response.create", "model": "m", **request, **more}))
        heard += [socket.recv(10), socket.recv(10)]
    return heard


def echo(socket):
    for message in (name := str(uuid.uuid4()), b"\xff\n\0", "bye"):
        socket.send(message)
        assert socket.recv(10) == message, name
    with pytest.raises(ConnectionClosed, match=r"4000 .*as asked"):
        socket.recv(10)
    return socket.subprotocol


def talk(base, **options):
    heard = []
    for path, client in (
        ("/v1/realtime?model=m", realtime),
        ("/v1/responses", responses),
        ("/graphql", echo),
    ):
        with connect(base + path, subprotocols=["graphql-ws"], **options) as socket:
            heard.append(client(socket))
    return heard


@contextmanager
def upstream(heard=None):
    handler = partial(provider, heard=[] if heard is None else heard)
    with serve(handler, "127.0.0.1", 0, subprotocols=["graphql-ws"]) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.socket.getsockname()[1]}"


def test_a_turn_whose_end_the_client_saw_outlives_a_kill(tracer):
    with upstream() as address:
        recorder = tracer.serve("record", "--upstream", f"http://{address}")
        url = recorder.url.replace("http", "ws") + "/v1/responses"
        with connect(url, subprotocols=["graphql-ws"]) as socket:
            responses(socket)
            recorder.kill()
    assert [(row["status"], row["text"]) for row in tracer.exported()] == [
        ("interrupted", ""),
        ("complete", ""),
        ("complete", "Sunny."),
    ]


def test_sockets_are_recorded_decoded_into_turns_and_replayed_in_step(tracer):
    with upstream() as address:
        recorder = tracer.serve("record", "--upstream", f"http://{address}", "-o", "sockets.json")
        live = talk(recorder.url.replace("http", "ws"))
        recorder.stop()
    runs = json.loads(tracer("show", "last", "--json").stdout)["runs"]
    assert [(run["input"], run["step_count"], run["input_tokens"]) for run in runs] == [
        ("Weather?", 2, 10)
    ] * 2
    assert tracer.sql("select result from tool_calls") == [("sunny",)] * 2
    assert [row["text"] for row in tracer.exported() if row["socket_id"]] == ["", "Sunny."] * 2

    replay = tracer.serve("replay", "last", "--proxy")
    assert talk(f"ws://{address}", proxy=replay.url) == live
    assert replay.stop() == 0

    with replaying(read_file(tracer.folder / "sockets.json"), repeat=True) as client:
        base = client.url.replace("http", "ws")
        assert talk(base) == live
        with connect(f"{base}/v1/realtime?model=m") as socket, pytest.raises(ConnectionClosed):
            with pytest.raises(TimeoutError):
                socket.recv(0.05)
            realtime(socket, {**RESULT, "output": "hail"})
        [miss] = client.verdict()["misses"]
        assert "message 3 of the socket" in miss and "hail" in miss


def recorded_socket(tracer, *talks):
    with upstream() as address:
        recorder = tracer.serve("record", "--upstream", f"http://{address}")
        for each in talks:
            with connect(
                f"ws{recorder.url[4:]}/v1/responses", subprotocols=["graphql-ws"]
            ) as socket:
                each(socket)
        recorder.stop()
    with open_store(tracer.db) as store:
        return [step.exchange for step in store.steps() if step.is_socket]


def test_a_turn_is_matched_as_a_request(tracer):
    def asking(prompt, **more):
        ids = {str(n): str(uuid.uuid4()) for n in range(9)}
        return partial(responses, instructions=prompt, client_metadata=ids, **more)

    def one_turn(socket):
        socket.send(json.dumps({"type": "response.create", "model": "m", "input": "Weather?"}))
        return socket.recv(10), socket.recv(10)

    recorded = recorded_socket(tracer, asking("Be brief.", seed=1), asking("Be kind."), responses)
    with replaying(recorded, {"ignore_params": ["seed"]}) as client:
        url = f"ws{client.url[4:]}/v1/responses"
        with connect(url) as socket:
            assert "Sunny." in asking("Be kind.", seed=2, user="ann")(socket)[-1]
        with connect(url) as socket:
            one_turn(socket)
        with connect(url) as socket, pytest.raises(ConnectionClosed):
            asking("Be long.")(socket)
        verdict = client.verdict()
    assert verdict["misses"][0].splitlines()[1:4] == [
        "  system prompt",
        "  - Be brief.",
        "  + Be long.",
    ]
    assert len(verdict["differences"][0]["places"]) == 1
    assert verdict["unused"] == ["the rest of GET /v1/responses of weather.json"] * 2


@pytest.mark.parametrize(("path", "client"), [("responses", responses), ("realtime", realtime)])
def test_update_records_a_socket_again_from_where_it_changed(tracer, provider, path, client):
    served, heard = Served(tracer, provider), []

    def run(mode, output):
        session = served.open("a.json", mode, upstream=f"http://{address}")
        with connect(f"ws{session.url[4:]}/v1/{path}", subprotocols=["graphql-ws"]) as socket:
            said = client(socket, {**RESULT, "output": output})
        return said, session.finish()

    with upstream(heard) as address:
        assert run("update", "sunny")[1]["saved"]
        heard.clear()
        assert not run("update", "sunny")[1]["saved"] and not heard
        said, verdict = run("update", "hail")
    assert (verdict["saved"], verdict["live"], verdict["served"]) == (True, 1, 0)
    # The provider is asked once, and is told of the call that it never made.
    told = "".join(heard)
    assert told.count('"response.create"') == 1 and "previous_response_id" not in told
    assert told.index("Weather?") < told.index("get_weather") < told.index("hail")
    again, verdict = run("replay", "hail")
    assert again == said and verdict["ok"]


@corpus.needs_corpus
def test_real_sockets(tracer):
    tracer("import", *corpus.files("websocket"))
    turns = [row for row in tracer.exported() if row["protocol"] == "openai-realtime"]
    assert "It is foggy and 12 degrees in London." in [row["text"] for row in turns]
    counts = [row["usage"]["output_tokens"] for row in turns if "openai" in row["url"]]
    assert sorted(counts) == [13, 22, 60, 61, 115]
    assert ("Hello, my name is Marcelo.",) in tracer.sql("select input from runs")
    assert ("get_weather", "It is foggy and 12 degrees in London.") in tracer.sql(
        "select name, result from tool_calls"
    )
    for path in corpus.files("websocket"):
        [recorded] = read_file(path)
        with (
            replaying([recorded]) as client,
            connect(f"ws{client.url[4:]}/{recorded.url.split('/', 3)[3]}") as socket,
        ):
            for message in map(SocketMessage.of, decode(recorded).frames):
                if message.from_client:
                    socket.send(message.data.decode())
                else:
                    assert socket.recv(10).encode() == message.data, path
