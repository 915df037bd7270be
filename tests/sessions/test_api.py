"""Opening, using and finishing sessions over HTTP."""

import json
import re
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from websockets.sync.client import connect

from tests.support import agents
from tests.support.commands import eventually
from tests.support.sessions import Served
from tests.support.traffic import ask, exchange, user
from tracer import decode
from tracer.formats.files import read_file
from tracer.formats.recording.write import write_recording
from tracer.protocols.wire.sockets import SocketMessage, socket_body
from tracer.settings import Settings

HI = ask(user("Hi"))


@pytest.mark.slow
def test_fifty_sessions_with_equal_requests_each_get_their_own_answers(served):
    ways = ["gateway", "header", "http", "https"]

    def write(number):
        heard = [SocketMessage(True, "t", b"Hi"), SocketMessage(False, "t", b"socket %d" % number)]
        socket = exchange(b"", url="https://llm.test/v1/realtime", method="GET", http_status=101)
        socket = socket.model_copy(update={"response_body": socket_body(heard)[0]})
        path = served.write(f"many/{number}.json", *(("Hi", f"{way} {number}") for way in ways))
        write_recording(path, [*map(decode, [*read_file(path), socket, socket])], Settings())

    for number in range(50):
        write(number)
    sessions = [served.open(f"many/{number}.json") for number in range(50)]
    roots = ssl.create_default_context(cafile=sessions[0].env["SSL_CERT_FILE"])

    def use(session):
        proxy, heard = session.env["HTTPS_PROXY"], []
        with httpx.Client(proxy=proxy, verify=roots, timeout=60) as proxied:
            for client, base, headers in (
                (served.client, session.url, {}),
                (served.client, "", {"x-tracer-session": session.id}),
                (proxied, "http://llm.test", {}),
                (proxied, "https://llm.test", {}),
            ):
                reply = client.post(f"{base}/v1/chat/completions", json=HI, headers=headers)
                heard.append(reply.json()["choices"][0]["message"]["content"])
        for base, options in (
            (session.url.replace("http", "ws"), {}),
            ("wss://llm.test", {"proxy": proxy, "ssl": roots}),
        ):
            with connect(f"{base}/v1/realtime", open_timeout=60, **options) as socket:
                socket.send("Hi")
                heard.append(socket.recv(60))
        return heard, session.finish()["ok"]

    assert list(ThreadPoolExecutor(50).map(use, sessions)) == [
        ([f"{way} {number}" for way in [*ways, "socket", "socket"]], True) for number in range(50)
    ]


@pytest.mark.slow
def test_a_process_is_led_to_its_session_and_the_session_tells_what_it_did(served):
    def agent(session):
        served.tracer.env = session.env
        try:
            return served.tracer.run(
                agents.__file__, "chat-stream", program=[sys.executable]
            ).stdout
        finally:
            served.tracer.env = {}

    session = served.open(
        "loop.json", "record", env={"OPENAI_BASE_URL": f"{served.provider.url}/v1"}
    )
    assert agent(session) == "It is sunny in Paris.\n"
    told = session.read()
    assert [call["name"] for call in told["tool_calls"]] == ["get_city_code", "get_weather"]
    assert (told["runs"][0]["text"], len(told["exchanges"])) == ("It is sunny in Paris.", 3)
    verdict = session.finish()
    assert (verdict["saved"], verdict["live"]) == (True, 3)

    session = served.open("loop.json")
    assert agent(session) == "It is sunny in Paris.\n"
    assert (session.finish()["served"], len(served.provider.requests)) == (3, 3)


def test_the_header_that_names_a_session_goes_no_further(served):
    session = served.open("header.json", "record")
    served.client.post(
        "/openai/v1/chat/completions", json=HI, headers={"X-Tracer-Session": session.id}
    )
    session.finish()
    assert "x-tracer-session" not in served.provider.requests[0].headers
    assert session.id not in (served.folder / "header.json").read_text()


def test_a_miss_is_data(served):
    served.write("miss.json", ("Is it sunny?", "Yes"))
    session = served.open("miss.json")
    said = session.ask("Is it hail?", seed=1).json()["error"]["message"]
    verdict = session.finish()
    assert verdict["differences"] == [
        {
            "step": 1,
            "kind": "changed",
            "places": [
                {"place": "user message", "old": "Is it sunny?", "new": "Is it hail?"},
                {"place": "parameter seed", "old": None, "new": "1"},
            ],
            "message": said,
        }
    ]
    assert (verdict["ok"], verdict["misses"], verdict["saved"]) == (False, [said], False)


def test_a_request_for_no_open_session_never_goes_live(served):
    session = served.open("gone.json", "record")
    session.finish()
    live = f"{served.provider.url}/v1/chat/completions"
    unknown = session.env["HTTP_PROXY"].replace(session.id, "f" * 32)
    for reply, cause in (
        (session.ask("Hi"), "no open session"),
        (httpx.post(live, json=HI, proxy=session.env["HTTP_PROXY"]), "no open session"),
        (httpx.post(live.replace("http", "https"), proxy=unknown, verify=False), "no open session"),
        (httpx.post(live, json=HI, proxy=served.server.url), "names no session"),
        (served.client.get(f"/_tracer/sessions/{session.id}"), "no open session"),
    ):
        assert reply.status_code == 404 and cause in reply.json()["error"]["message"]
    assert not served.provider.requests


def test_a_channel_leads_to_the_session_that_has_it_now(served):
    channel = "the-first-worker"
    for answer in ("one", "two"):
        served.write(f"channel-{answer}.json", ("Hi", answer))
    first = served.open("channel-one.json", channel=channel)
    assert (first.say("Hi"), first.finish()["ok"], first.ask("Hi").status_code) == (
        "one",
        True,
        404,
    )
    second = served.open("channel-two.json", channel=channel)
    assert (first.say("Hi"), second.finish()["ok"]) == ("two", True)


def test_the_routes_of_a_replay_work_within_a_session(served):
    served.write("routes.json", ("Hi", "Hello"))
    session = served.open("routes.json")
    assert session.say("Hi") == "Hello"
    assert served.client.post(f"{session.url}/_tracer/reset").json()["served"] == 0
    assert session.say("Hi") == "Hello"


def test_a_recording_cannot_lie_outside_the_folder(served):
    outside = served.tracer.write("private/secret.json", '{"version": 1, "steps": []}')
    served.write("inside/a.json")
    (served.folder / "linked").symlink_to(outside.parent)
    (served.folder / "link.json").symlink_to(outside)
    (served.folder / "dangling.json").symlink_to(outside.with_name("new.json"))
    (served.folder / "inside" / "media").symlink_to(outside.parent)
    for name in (
        "../private/secret.json",
        str(outside),
        "linked/secret.json",
        "linked/new.json",
        "link.json",
        "dangling.json",
        "inside/a.json",
    ):
        reply = served.post(recording=name, mode="record")
        assert reply.status_code == 400 and "outside the served folder" in reply.text, name


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"recording": "a.json", "mode": "acept"}, "mode: Input should be"),
        ({"recording": "a.json", "repaet": True}, "repaet is not a known key"),
        ({"recording": "a.json", "volatile": "("}, "not a regular expression"),
        ({"recording": "a.json", "fault": "boom"}, "STEP:KIND"),
        ({"recording": "a.json", "env": {"OPENAI_BASE_URL": "x"}}, "OPENAI_BASE_URL must be"),
        ({"recording": "a\0"}, "NUL"),
        ({"recording": "x" * 5000}, "too long"),
        ({"mode": "update"}, "recording is missing"),
    ],
)
def test_a_mistake_in_opening_is_named(served, asked, cause):
    reply = served.post(**asked)
    assert reply.status_code == 400 and cause in reply.json()["error"]["message"]


def test_off_loopback_it_needs_a_token_and_an_idle_session_is_dropped(tracer, provider):
    served = Served(tracer, provider, "--host", "0.0.0.0", "--idle", "1.5")
    assert served.post(recording="a.json").status_code == 401
    served.client.headers["authorization"] = "Bearer wrong"
    assert served.post(recording="a.json").status_code == 401
    token = re.search(r"Token: (\w+)", served.server.output)[1]
    served.client.headers["authorization"] = f"Bearer {token}"
    session = served.open("a.json", "record")
    assert session.say("Hi") == "You said: Hi"
    assert tracer.exported()
    eventually(lambda: tracer.sql("select ended from sessions") == [(1,)])
    assert "idle for more than 1.5 seconds" in session.ask("Hi").text
    assert not (served.folder / "a.json").exists()
    assert json.loads(tracer("show", "a", "--json").stdout)["runs"][0]["input"] == "Hi"


def test_a_session_can_load_another_recording_of_the_served_folder(served):
    served.write("a.json", ("Hi", "From a"))
    served.write("b.json", ("Hi", "From b"))
    served.tracer.write("outside.json", (served.folder / "b.json").read_text())
    session = served.open("a.json")
    for name, status in (("../outside.json", 404), ("b.json", 200)):
        loaded = served.client.post(f"{session.url}/_tracer/load", json={"recording": name})
        assert loaded.status_code == status
    assert session.say("Hi") == "From b" and session.finish()["ok"]


@pytest.mark.parametrize("value", ["true", "false"])
def test_a_client_cannot_set_what_tracer_knows_of_a_step(served, value):
    names = [f"x-tracer-{name}" for name in ("inside-tool", "accepted", "phase", "test")]
    session = served.open("a.json", "record")
    url = f"{session.env['OPENAI_BASE_URL']}/chat/completions"
    assert served.client.post(url, json=HI, headers=dict.fromkeys(names, value)).is_success
    assert session.finish()["ok"]
    assert not any(name in (served.folder / "a.json").read_text() for name in names)
    assert not served.open("a.json").finish()["ok"]
