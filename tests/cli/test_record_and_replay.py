"""Unchanged agents in the real SDKs, through `record` and then `replay`."""

import json
import sys
from itertools import product

import httpx
import pytest
import trustme

from tests.support import agents, projects
from tests.support.provider import Provider, closed_port
from tests.support.traffic import ask, har, user, weather_loop
from tracer.upstreams import Upstreams

AGENT = [sys.executable, agents.__file__]
ANSWER = "It is sunny in Paris.\n"


@pytest.mark.slow
def test_every_sdk_sync_and_async_whole_and_streamed(tracer, provider):
    variants = [
        "-".join(v)
        for v in product(["chat", "responses", "messages"], ["whole", "stream"], ["plain", "async"])
    ]
    tracer.env = {"OPENAI_BASE_URL": f"{provider.url}/v1", "ANTHROPIC_BASE_URL": provider.url}
    assert tracer.run("record", "--", *AGENT, *variants).stdout == ANSWER * 12
    runs = json.loads(tracer("show", "last", "--json").stdout)["runs"]
    assert [(run["status"], run["step_count"], run["tool_chain"]) for run in runs] == [
        ("complete", 3, ["get_city_code", "get_weather"])
    ] * 12

    provider.stop()
    tracer.env = {}
    assert tracer.run("replay", "agents", "--", *AGENT, *variants).stdout == ANSWER * 12


def test_https_is_recorded_by_proxy_and_a_hard_coded_host_is_replayed_offline(tracer):
    authority = trustme.CA()
    tracer.env["SSL_CERT_FILE"] = str(tracer.write("roots.pem", authority.cert_pem.bytes()))
    with Provider(authority.issue_cert("127.0.0.1")) as provider:
        tracer.env["CLIENT_OPTIONS"] = json.dumps({"base_url": f"{provider.url}/v1"})
        assert tracer.run("record", "--", *AGENT, "chat-stream").stdout == ANSWER
    tracer.env["CLIENT_OPTIONS"] = json.dumps({"base_url": "https://api.provider.test/v1"})
    assert tracer.run("replay", "last", "--", *AGENT, "chat-stream").stdout == ANSWER


def test_a_replay_with_a_miss_never_exits_0(tracer):
    swallow = """if True:
        import os, urllib.request
        try:
            url = os.environ["TRACER_URL"] + "/openai/v1/chat/completions"
            urllib.request.urlopen(url, b'{"messages": []}')
        except OSError:
            pass"""
    tracer.write("loop.har", har(weather_loop()))
    result = tracer.run("replay", "loop.har", "--", sys.executable, "-c", swallow, code=1)
    assert "differs from loop.har" in result.stderr


def test_the_command_owns_stdin_stdout_and_the_exit_code(tracer):
    result = tracer.run("record", "--", "sh", "-c", "cat; exit 7", input="typed", code=7)
    assert result.stdout == "typed"


def test_offline_replay_from_a_file_needs_no_database_and_no_mitmproxy(tracer):
    tracer.write("loop.har", har(weather_loop()))
    tracer.env["PYTHONPROFILEIMPORTTIME"] = "1"
    server = tracer.serve("replay", "loop.har")
    first = weather_loop()[0]
    assert (
        httpx.post(f"{server.url}/v1/chat/completions", content=first.request_body).content
        == first.response_body
    )
    assert server.stop() == 0
    assert "uvicorn" in server.output and "mitmproxy" not in server.output
    assert not tracer.db.exists()


def test_a_busy_port_is_a_plain_error(tracer, provider):
    assert "Cannot listen" in tracer.run("record", "--port", provider.port, code=1).stderr


def test_a_server_takes_its_upstream_from_the_environment_unless_that_names_it(tracer, provider):
    port = closed_port()
    tracer.env["OPENAI_BASE_URL"] = f"{provider.url}/v1"
    routes = Upstreams({}, tracer.env | {"OLLAMA_HOST": f"http://127.0.0.1:{port}/ollama"}, port)
    assert routes.named == {"openai/v1": f"{provider.url}/v1"}
    # Were the variable ignored, this proxy would keep the call from the real provider.
    tracer.env["HTTPS_PROXY"] = f"http://127.0.0.1:{port}"
    url = tracer.serve("record").url + "/openai/v1/chat/completions"
    assert "You said: Hi" in httpx.post(url, json=ask(user("Hi"))).text


@pytest.mark.parametrize(("flags", "key"), [([], "tracer-replay"), (["--live"], "")])
def test_a_key_in_dotenv_is_left_to_it_only_where_a_call_may_go_live(tracer, flags, key):
    tracer.load(*weather_loop())
    tracer.write(".env", "OPENAI_API_KEY=real")
    echoed = tracer.run("replay", "last", *flags, "--", "sh", "-c", 'printf %s "$OPENAI_API_KEY"')
    assert echoed.stdout == key


def test_update_gives_any_command_the_update_mode(tracer, provider):
    def update(*texts, flags=()):
        script = "import sys, agent; [agent.ask(text) for text in sys.argv[1:]]"
        command = ["--", sys.executable, "-c", script, *texts]
        tracer.run("replay", "new.json", "--update", *flags, *command)
        steps = json.loads((tracer.folder / "new.json").read_text())["steps"]
        return [step["answer"]["text"][-1] for step in steps], len(provider.requests)

    tracer.write("agent.py", projects.AGENT)
    tracer.env["OPENAI_BASE_URL"] = f"{provider.url}/v1"
    assert update("a", "b") == (["a", "b"], 2)
    assert update("a", "c", flags=["--drop-unused"]) == (["a", "c"], 3)
