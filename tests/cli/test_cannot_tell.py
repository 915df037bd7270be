"""A program sees the same URLs, errors, headers and order while recorded as in a replay."""

import json
import sys
import threading
import time

import pytest

from tests.support.traffic import as_bytes, chunk, completion, sse
from tracer import Text

pytestmark = pytest.mark.slow

HEAD = """
import concurrent.futures as futures, httpx, json, openai, os, requests, urllib.request
client = openai.OpenAI(max_retries=0, api_key="test")

def ask(text, **how):
    messages = [{"role": "user", "content": text}]
    return client.chat.completions.with_raw_response.create(model="m", messages=messages, **how)

def error_of(call):
    try:
        call()
    except Exception as error:
        is_refused = isinstance(error, requests.ConnectionError)
        return "ConnectionError" if is_refused else type(error).__name__
"""


@pytest.fixture
def both(tracer, provider):
    """Records a program and replays it, and gives what it printed both times."""

    def run(program, command=None):
        command = command or [sys.executable, tracer.write("app.py", HEAD + program)]
        upstream = "--upstream", f"openai={provider.url}"
        live = tracer.run("record", "-o", "a.json", "--expect-errors", *upstream, "--", *command)
        calls = len(provider.requests)
        assert tracer.run("replay", "a.json", "--", *command).stdout == live.stdout
        assert len(provider.requests) == calls
        return live.stdout.split()

    return run


def test_no_base_url_is_ours(both):
    program = "print(ask('Hi').url, [name for name in os.environ if name.endswith('_BASE_URL')])"
    assert both(program) == ["https://api.openai.com/v1/chat/completions", "[]"]


def test_a_timeout_is_a_timeout_again(both, provider):
    gate = threading.Event()
    provider.brain = lambda request: (
        request.messages[-1].text == "slow" and gate.wait(20),
        [Text(text="ok")],
    )[1]
    provider.will([sse(chunk(content="It")), gate])
    program = """
print(error_of(lambda: [*ask("stream", stream=True, timeout=1).parse()]))
print(error_of(lambda: ask("slow", timeout=1)))
print(ask("quick").parse().choices[0].message.content)
"""
    first, *rest = both(program)
    gate.set()
    assert first.endswith(("ReadTimeout", "TimeoutError")) and rest == ["APITimeoutError", "ok"]


def test_a_refused_connection_is_a_connection_error(both):
    program = """
url, body = "http://127.0.0.1:1/v1/chat/completions", {"model": "m", "messages": []}
print(error_of(lambda: httpx.post(url, json=body)))
print(error_of(lambda: requests.post(url, json=body)))
print(error_of(lambda: urllib.request.urlopen(url, json.dumps(body).encode())))
ask("Hi")
"""
    assert both(program) == ["ConnectError", "ConnectionError", "URLError"]


def test_an_answer_keeps_its_harmless_headers_and_the_file_stays_as_it_is(both, tracer, provider):
    def answer(number):
        headers = {
            "x-request-id": f"req_8f3a9c0d7b6e{number}",
            "x-ratelimit-remaining-requests": number,
        }
        provider.will(as_bytes(completion("ok")), headers=headers | {"set-cookie": "a=canary1234"})

    answer(59)
    program = (
        "print(*map(ask('Hi').headers.get, ['x-request-id', 'x-ratelimit-remaining-requests']))"
    )
    assert both(program) == ["req_8f3a9c0d7b6e59", "59"]
    written = (tracer.folder / "a.json").read_text()
    answer(58)
    upstream = "--upstream", f"openai={provider.url}"
    tracer.run("record", "-o", "a.json", *upstream, "--", sys.executable, "app.py")
    assert (tracer.folder / "a.json").read_text() == written and "canary" not in written


def test_calls_that_overlapped_finish_in_the_recorded_order(both, provider):
    def brain(request):
        text = request.messages[-1].text
        time.sleep({"a": 1.2, "b": 0.4, "c": 1.6, "d": 0.8}.get(text, 0))
        return [Text(text=text)]

    provider.brain = brain
    program = """
ask("warm").parse()
with futures.ThreadPoolExecutor(4) as pool:
    done = futures.as_completed([pool.submit(ask, text) for text in "abcd"])
    joined = "".join(each.result().parse().choices[0].message.content for each in done)
print(ask(joined).parse().choices[0].message.content)
"""
    assert both(program) == ["bdac"]


def test_node_is_refused_and_times_out_alike(both, tracer, provider, tool):
    provider.will([sse(chunk(content="It")), gate := threading.Event()])
    body = json.dumps({"model": "m", "messages": [], "stream": True})
    script = f"""
const usual = {{ method: "POST", body: '{body}' }};
const post = (base, signal) => fetch(`${{base}}/v1/chat/completions`, {{ ...usual, signal }})
  .then((answer) => answer.text()).catch((error) => error.name).then(console.log);
await post("https://api.openai.com", AbortSignal.timeout(1000));
await post("http://127.0.0.1:2");
"""
    assert both("", [tool("node"), tracer.write("app.mjs", script)]) == [
        "TimeoutError",
        "TypeError",
    ]
    gate.set()
