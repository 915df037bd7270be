"""Trying a step again, and keeping a run as a test."""

import json
import threading
from contextlib import contextmanager

import httpx
import pyrage
import pytest
from playwright.sync_api import expect

from tests.support.commands import Tracer, eventually
from tests.support.provider import HANG_UP, Provider
from tests.support.traffic import (
    WRITABLE,
    calls,
    chat,
    chunk,
    exchange,
    result,
    sse,
    user,
    weather_loop,
)
from tracer import Exchange, decode, open_store
from tracer.inspector.server import serve_inspector
from tracer.rerun.editables import editables, edited
from tracer.server.listeners import in_background

pytestmark = pytest.mark.slow

KEY = "an-unusual-key-4f9a8b7c6d5e"
AWKWARD = '\n</textarea><script>owned=1</script>\r\n"""\\ \u202e'


@contextmanager
def inspector(tracer, host="127.0.0.1", **options):
    with in_background(lambda: serve_inspector(tracer.db, host, 0, **options)) as port:
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Tracer(tmp_path_factory.mktemp("site")) as tracer, Provider() as provider:
        url = f"{provider.url}/v1/chat/completions"
        tracer.load(*weather_loop(url=url))
        tracer.load(chat([user(AWKWARD)], "Hello", {"stream": True}, url=url), name="awkward")
        embedding = {"model": "small", "input": "Paris"}
        tracer.load(exchange(embedding, url=f"{provider.url}/v1/embeddings"), name="embedding")
        asked, task = user("Delegate"), "Find the colour of this pixel"
        handed = calls(("call_d3legate", "research", json.dumps({"task": task})))
        tracer.load(
            chat([asked], handed),
            chat([user(task)], "Red"),
            chat([asked, handed, result("call_d3legate", "Red")], "It is red."),
            name="nested",
        )
        tracer.write("tracer.toml", 'allow_origins = ["*"]\nallow_hosts = ["tunnel.test"]\n')
        tracer.env = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{provider.url}/v1"}
        tracer.provider, tracer.url = provider, tracer.serve("ui").url
        yield tracer


def post(url, path, headers=None, **form):
    headers = {"origin": url} if headers is None else headers
    return httpx.post(f"{url}/-/tracer/{path}", json=form, headers=headers, timeout=30)


def send(url, step, **form):
    shown = post(url, f"{step}/try/where", **form).json()["where"]["url"]
    return post(url, f"{step}/try/send", shown=shown, **form)


def test_an_edited_step_is_sent_compared_and_kept(site, page):
    page.goto(f"{site.url}/-/tracer/e3/try")
    expect(page.get_by_role("status")).to_contain_text(f"{site.provider.url}/v1/chat/completions")
    page.get_by_label("Result of get_weather").fill("hail")
    page.get_by_label("Model").fill("gpt-4o-mini")
    page.get_by_text("Parameters").click()
    page.get_by_label("Parameters").fill("{oops")
    expect(page.get_by_role("alert")).to_contain_text("Parameters: not valid JSON")
    page.get_by_label("Parameters").fill('{"temperature": 0.5}')
    page.get_by_role("button", name="Send").click()
    for _ in "now", "after a reload":
        for text in ("It is hail in Paris.", "100 -90%", "$0.000021 -99%", "The same behaviour"):
            expect(page.locator("#variants")).to_contain_text(text)
        expect(page.locator(".original")).to_contain_text("It is sunny in Paris.")
        page.reload()
    [seen] = site.provider.requests[-1:]
    body, original = json.loads(seen.body), json.loads(weather_loop()[2].request_body)
    original["messages"][-1]["content"] = "hail"
    assert body == original | {"model": "gpt-4o-mini", "temperature": 0.5}
    assert "variant of e3" in httpx.get(f"{site.url}/-/tracer").text
    assert seen.headers["authorization"] == f"Bearer {KEY}"
    with open_store(site.db) as store:
        assert store.runs("r1")[0].steps[2].variants == [
            page.locator("#variants .answer").get_attribute("id")
        ]


def test_the_answer_streams_in_and_untouched_text_goes_as_it_was(site, page):
    go_on = threading.Event()
    site.provider.will([sse(chunk(content="So far")), go_on, sse(chunk("length"), b"[DONE]")])
    page.goto(f"{site.url}/-/tracer/e4/try")
    page.get_by_role("button", name="Send").click()
    expect(page.locator("#variants .streaming").first).to_contain_text("So far")
    go_on.set()
    expect(page.get_by_label("Change in behaviour")).to_have_text("finish: stop → length")
    assert json.loads(site.provider.requests[-1].body)["messages"] == [user(AWKWARD)]
    assert page.evaluate("window.owned") is None


def test_a_key_that_the_provider_echoes_reaches_no_page(site):
    site.provider.will(json.dumps({"error": {"message": f"Bad key {KEY}"}}).encode(), status=401)
    pages = [send(site.url, "e1").text, httpx.get(f"{site.url}/-/tracer/e1/try").text]
    assert all("Bad key" in text for text in pages)
    assert KEY not in "".join([*pages, post(site.url, "e1/try/where").text])


def test_a_broken_call_says_why_and_a_closed_page_loses_no_answer(site):
    site.provider.scripts.append(HANG_UP)
    assert "RemoteProtocolError" in send(site.url, "e2").text
    go_on = threading.Event()
    site.provider.will([sse(chunk(content="Paid for")), go_on, sse(chunk("stop"), b"[DONE]")])
    form = {"shown": f"{site.provider.url}/v1/chat/completions"}
    url = f"{site.url}/-/tracer/e2/try"
    with httpx.stream("POST", f"{url}/send", json=form, headers={"origin": site.url}) as reply:
        next(reply.iter_lines())
    go_on.set()
    eventually(lambda: "Paid for" in httpx.get(url).text)


def test_a_call_that_is_no_conversation_is_edited_as_json(site):
    send(site.url, "e5", texts={"body": '{"model": "small", "input": "Rome"}'})
    assert json.loads(site.provider.requests[-1].body)["input"] == "Rome"


def test_nothing_is_sent_for_another_origin_or_to_an_address_that_was_not_shown(site):
    before, shown = len(site.provider.requests), f"{site.provider.url}/v1/chat/completions"
    for headers in (
        {},
        {"origin": "null"},
        {"origin": "http://allowed.test"},
        {"origin": site.provider.url},
        {"origin": "http://tunnel.test", "host": "tunnel.test"},
    ):
        reply = post(site.url, "e1/try/send", headers, shown=shown)
        assert (reply.status_code, "Only `tracer ui`" in reply.text) == (403, True)
    assert httpx.get(f"{site.url}/-/tracer/e1/try/send").status_code == 403
    assert post(site.url, "e1/try/send", shown="https://llm.test/").status_code == 409
    for bad in ({"upstream": site.provider.url}, {"texts": {"no": ""}}, {"texts": 1}):
        assert post(site.url, "e1/try/send", shown=shown, **bad).status_code == 400
    assert len(site.provider.requests) == before


@pytest.mark.parametrize("options", [{}, {"host": "0.0.0.0", "trying": True}])
def test_only_the_command_on_loopback_offers_it(site, options):
    with inspector(site, **options) as url:
        assert post(url, "e1/try/where").status_code == 403
        assert "<form" not in httpx.get(f"{url}/-/tracer/e1/try").text


@pytest.mark.parametrize("codec", WRITABLE, ids=lambda c: c.name)
def test_each_text_can_be_edited_in_each_protocol(codec):
    def through(request):
        path, body = codec.encode_request(codec.standalone(request))
        url = f"https://llm.test{path}"
        return decode(Exchange(url=url, request_body=json.dumps(body).encode())).request

    request = through(decode(weather_loop()[2]).request)
    assert edited(request, {}) == request
    offered = [text for text in editables(request) if text.name != "parameters"]
    assert len(offered) == 8
    for text in offered:
        new = '{"a": "changed"}' if text.label.startswith("Call") else "changed"
        after = editables(through(edited(request, {text.name: new})))
        assert [each.label for each in after if "changed" in each.text] == [text.label]


AGENT = """
import json, os, urllib.request

def run(question):
    for body in json.load(open("bodies.json")):
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        asked = urllib.request.Request(url, body.encode(), {"content-type": "application/json"})
        answer = json.load(urllib.request.urlopen(asked))
    assert question == "What is the weather in Paris?"
    return answer["choices"][0]["message"]["content"]
"""


def test_the_download_and_the_pasted_test_pass(site, page, project):
    page.goto(f"{site.url}/-/tracer/r1/recording")
    with page.expect_download() as started:
        page.get_by_role("link", name="Download").click()
    saved = project.folder / "recordings" / started.value.suggested_filename
    started.value.save_as(saved)
    assert saved.read_text() == site("export", "r1", "--format", "recording").stdout
    project.write("bodies.json", json.dumps([e.request_body.decode() for e in weather_loop()]))
    project.write("agent.py", AGENT)
    project.write("test_agent.py", page.locator("#pytest").text_content())
    assert "1 passed" in project.pytest()


def test_a_recording_holds_the_sub_agents(site):
    [(run,)] = site.sql("select id from runs where input = 'Delegate'")
    steps = httpx.get(f"{site.url}/-/tracer/r{run}/recording.json").json()["steps"]
    assert [step["answer"].get("text") for step in steps] == [None, "Red", "It is red."]
    [(thread,)] = site.sql("select thread_id from runs where id = ?", run)
    for ref in (f"r{run}", f"t{thread}"):
        site("export", ref, "--format", "recording", "-o", "nested.json")
        assert json.loads((site.folder / "nested.json").read_text())["steps"] == steps
        assert json.loads(site("export", ref, "--format", "recording").stdout)["steps"] == steps
        assert len(json.loads(site("export", ref, "--format", "har").stdout)["log"]["entries"]) == 3
        assert b"Find the colour" in (spans := site("export", ref, "--format", "otlp").stdout_bytes)
        assert spans == site("export", "nested", "--format", "otlp").stdout_bytes


def test_a_missing_page_prints_nothing_to_the_terminal(tracer, capfd):
    tracer.load(*weather_loop())
    with inspector(tracer) as url:
        for path in ("-/tracer/r99", "-/tracer/e99/request", "tracer/nothing", "nothing/at/all/x"):
            assert httpx.get(f"{url}/{path}").status_code == 404
        assert "holds nothing called" in httpx.get(f"{url}/-/tracer/r99").text
        assert "/-/tracer/step" not in httpx.get(url).text
    assert capfd.readouterr() == ("", "")


def test_both_work_in_an_encrypted_database(tracer, provider):
    identity = pyrage.x25519.Identity.generate()
    tracer.load(*weather_loop(url=f"{provider.url}/v1/chat/completions"))
    tracer.env = {"TRACER_KEY": str(identity)}
    tracer("encrypt")
    url = tracer.serve("ui").url
    assert "It is hail" in send(url, "e3", texts={"message.5.0.0": "hail"}).text
    assert "It is hail" in tracer("show", "e4").stdout
    assert "what_is_the_weather_in_paris.json.age" in httpx.get(f"{url}/-/tracer/r1/recording").text
    sealed = httpx.get(f"{url}/-/tracer/r1/recording.json.age").content
    assert len(json.loads(pyrage.decrypt(sealed, [identity]))["steps"]) == 3
