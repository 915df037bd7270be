"""A marked test never goes live in replay, and with --tracer-offline no test does."""

import pytest

EARLY = """
import asyncio, http.client, json, os, socket, urllib.request
import aiohttp, httpx, openai, pytest, requests

BASE, FIXED = os.environ["OPENAI_BASE_URL"], os.environ["HARD_CODED"] + "/chat/completions"
SDK, ASYNC_SDK = openai.OpenAI(max_retries=0), openai.AsyncOpenAI(max_retries=0)
OPENER, PLAIN = urllib.request.build_opener(), httpx.Client(trust_env=False)
SESSION = requests.Session()
SESSION.trust_env = False

def body(text):
    return {"model": "m", "messages": [{"role": "user", "content": text}]}

async def by_aiohttp(body):
    async with aiohttp.ClientSession() as session, session.post(FIXED, json=body) as reply:
        return await reply.text()

WAYS = {
    "sdk": lambda body: SDK.chat.completions.create(**body),
    "async": lambda body: asyncio.run(ASYNC_SDK.chat.completions.create(**body)),
    "httpx": lambda body: PLAIN.post(FIXED, json=body).text,
    "requests": lambda body: SESSION.post(FIXED, json=body).text,
    "urllib": lambda body: OPENER.open(FIXED, json.dumps(body).encode()).read(),
    "aiohttp": lambda body: asyncio.run(by_aiohttp(body)),
}

@pytest.fixture(scope="session")
def late():
    return openai.OpenAI(api_key="test", max_retries=0)

def test_unmarked_before():
    assert "You said: before" in str(WAYS["sdk"](body("before")))

@pytest.mark.tracer
@pytest.mark.parametrize("way", WAYS)
def test_marked(way, late):
    assert f"You said: {way}" in str(WAYS[way](body(way)))

@pytest.mark.tracer
def test_session_fixture(late):
    assert "You said: late" in str(late.chat.completions.create(**body("late")))

def test_unmarked_after(late):
    assert "You said: after" in str(late.chat.completions.create(**body("after")))
    assert os.environ["OPENAI_BASE_URL"] == BASE and "HTTPS_PROXY" not in os.environ
    assert "tracer-replay" not in os.environ.values()
"""


def asked(provider):
    texts = [seen.body.decode().split('"content":')[1].split('"')[1] for seen in provider.requests]
    provider.requests.clear()
    return texts


@pytest.mark.slow
def test_clients_built_before_the_test_are_recorded_and_never_go_live(project, provider):
    project.write("test_early.py", EARLY)
    assert "7 failed, 2 passed" in project.pytest(code=1)
    assert asked(provider) == ["before", "after"]

    project.env["OPENAI_API_KEY"] = "real"
    project.pytest("--tracer-mode=update")
    assert len(project.files()) == 7 and len(asked(provider)) == 9

    del project.env["OPENAI_API_KEY"]
    project.env["HARD_CODED"] = "https://api.provider.test/v1"
    output = project.pytest("--tracer-offline", code=1)
    assert "2 failed, 7 passed" in output and "This run is offline" in output
    assert asked(provider) == []


SWALLOWED = """
import contextlib, os, socket, urllib.parse, pytest
from agent import ask

def test_swallows():
    with contextlib.suppress(OSError):
        ask("Hi")

@pytest.mark.tracer
def test_by_a_bare_socket():
    with contextlib.suppress(OSError):
        where = urllib.parse.urlsplit(os.environ["HARD_CODED"])
        socket.create_connection((where.hostname, where.port))

@pytest.mark.tracer
def test_new():
    ask("Hi")

def test_quiet():
    assert "tracer-replay" not in os.environ.values()
"""


@pytest.mark.slow
def test_offline_fails_even_a_swallowed_call_and_in_any_mode(project, provider):
    project.write("test_swallowed.py", SWALLOWED)
    output = project.pytest("-o", "tracer_offline=true", "--tracer-mode=update", code=1)
    assert "3 failed, 1 passed" in output and "by a socket of its own was stopped" in output
    assert not provider.requests and not project.files()
