"""A replay makes no call to an outside host, and a changed one fails it."""

import json
import uuid

import httpx
import pytest

from tests.support.commands import Tracer
from tests.support.provider import Provider
from tests.support.sessions import Served
from tests.support.traffic import step
from tests.support.world import World
from tracer import Text, ToolCall

MB = 1024 * 1024


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outside")
    with Tracer(folder) as tracer, Provider() as provider, World(folder, provider) as world:
        tracer.env = world.env
        yield Served(tracer, provider), world


@pytest.fixture
def world(everything):
    everything[1].take()
    everything[1].answers.clear()
    return everything[1]


@pytest.fixture
def run(everything, request):
    """Runs a program in a session of this test's file, and gives its result and the verdict."""
    served = everything[0]

    def run(mode, program, file="", **options):
        session = served.open(f"{request.node.name}{file}.json", mode, **options)
        with httpx.Client(proxy=session.env["HTTP_PROXY"], verify=False, timeout=30) as web:
            web.session = session
            return program(web), session.finish()

    run.served, run.path = served, served.folder / f"{request.node.name}.json"
    return run


def refund(web, order=7):
    return web.post("https://pay.test/refunds", json={"order": order, "key": str(uuid.uuid4())})


def test_calls_are_recorded_with_no_setting_and_replay_in_any_order(run, world):
    live, verdict = run("update", lambda web: [refund(web, n).json() for n in (7, 8)])
    assert (
        verdict["new_hosts"] == ["pay.test"] and "newly recorded: pay.test" in verdict["notes"][0]
    )
    assert world.take() == ["POST pay.test/refunds"] * 2 and verdict["spent"]["calls"] == 0
    replayed, verdict = run("replay", lambda web: [refund(web, n).json() for n in (8, 7)])
    assert replayed == live[::-1] and verdict["ok"] and not world.take()


@pytest.mark.parametrize(
    ("program", "said"),
    [
        (lambda web: refund(web, 8), "POST pay.test/refunds differs"),
        (lambda web: [refund(web), refund(web)], "POST pay.test/refunds "),
        (lambda web: web.delete("http://mail.test/all"), "DELETE mail.test/all is not recorded"),
        (lambda web: web.get("https://pay.test/refunds"), "GET pay.test/refunds is not recorded"),
        (lambda web: web.post("https://bank.test/refunds", json={"order": 7}), "address"),
    ],
    ids=range(5),
)
def test_a_changed_call_is_a_miss_that_says_what_to_do(run, world, program, said):
    run("update", refund)
    world.take()
    failure = run("replay", program)[1]["failure"]
    assert said in failure and "To record it: " in failure and '"ignore_host": "' in failure
    assert not world.take()


def test_a_call_that_is_no_longer_made_fails_unless_it_is_a_get(run):
    run("update", lambda web: [web.get("https://pay.test/rates"), refund(web)])
    assert run("replay", refund)[1]["ok"]
    verdict = run("replay", lambda web: web.get("https://pay.test/rates"))[1]
    assert "POST pay.test/refunds" in verdict["failure"]


def test_an_update_keeps_the_get_that_a_warm_cache_spared(run):
    def cold(web):
        return web.get("https://pay.test/rates").json(), refund(web, 8).json()

    rates = run("update", lambda web: [web.get("https://pay.test/rates").json(), refund(web)])[0][0]
    again, verdict = run("update", lambda web: refund(web, 8).json())
    assert verdict["saved"] and verdict["new_hosts"] == []
    assert run("replay", cold)[0] == (rates, again)


def test_a_form_matches_in_any_order(run):
    run("update", lambda web: web.post("https://pay.test/a", data={"a": "1 2", "b": "é"}))
    assert run("replay", lambda web: web.post("https://pay.test/a", data={"b": "é", "a": "1 2"}))[
        1
    ]["ok"]
    assert not run(
        "replay", lambda web: web.post("https://pay.test/a", data={"a": "1 2", "b": "e"})
    )[1]["ok"]


@pytest.mark.parametrize("repeat", [False, True])
@pytest.mark.parametrize("host", ["jobs.test", "api.openai.com"])
def test_polls_may_be_more_or_fewer(run, world, host, repeat):
    states = iter(["validating", "running", "running", "cancelled"])
    world.answers[f"{host}/v1/batches/1"] = lambda seen: (200, next(states), {})

    def polling(before, after):
        def program(web):
            url = f"https://{host}/v1/batches/1"
            early = [web.get(url).json() for _ in range(before)]
            web.post(f"{url}/cancel")
            return early + [web.get(url).json() for _ in range(after)]

        return program

    run("update", polling(3, 1))
    seen, verdict = run("replay", polling(1, 3), repeat=repeat)
    assert seen == ["validating", *["cancelled"] * 3] and verdict["ok"]


def test_a_get_past_the_limit_is_a_download_and_any_other_call_an_error(run, world):
    world.answers["files.test/big"] = lambda seen: (200, b"x" * 11 * MB, {})

    def size(web):
        return len(web.get("https://files.test/big").content)

    assert run("update", size)[1]["ok"] and run.path.stat().st_size < 2000
    world.take()
    found, verdict = run("replay", size)
    assert (found, verdict["ok"], world.take()) == (11 * MB, True, ["GET files.test/big"])
    assert "network is blocked" in run("replay", size, block_network=True)[1]["failure"]

    def upload(web):
        return web.put("https://files.test/new", content=b"x" * 11 * MB).status_code

    for program in (upload, lambda web: web.post("https://files.test/big").status_code):
        status, verdict = run("update", program, "-2")
        assert status == 200 and not verdict["saved"]
        assert "larger than 10 MB" in verdict["failure"] and "ignore_host" in verdict["failure"]
    world.take()
    status, verdict = run("replay", upload, "-2")
    assert status == 400 and "ignore_host" in verdict["failure"] and not world.take()


def test_what_passes_is_counted_unless_it_is_a_get_and_can_be_blocked(run, world):
    def program(web):
        web.get(f"{own.url}/page"), web.post(f"{own.url}/login"), web.post("http://pay.test/a")
        return web.get("https://cdn.test/encodings/cl100k_base.tiktoken").status_code

    with Provider() as own:
        run.served.client.post("/_tracer/summary")
        status, verdict = run("replay", program, ignore_host="pay.test")
        assert (status, verdict["ok"], len(own.requests), len(world.take())) == (200, True, 2, 2)
        assert verdict["passed"] == {f"127.0.0.1:{own.port}": 1, "pay.test": 1}
        summary = run.served.client.post("/_tracer/summary").json()["text"]
        assert summary.startswith("2 calls other than GET went to 127.0.0.1")
        status, verdict = run("replay", program, ignore_host="pay.test", block_network=True)
        assert (status, len(verdict["misses"]), len(own.requests)) == (400, 3, 2)
        assert world.take() == ["POST pay.test/a"]


def test_a_stream_of_events_that_is_not_mcps_is_recorded(run, world):
    events = {"content-type": "text/event-stream"}
    world.answers["news.test/feed"] = lambda seen: (200, b"data: 1\n\ndata: 2\n\n", events)

    def program(web):
        return web.get("https://news.test/feed", headers={"accept": "text/event-stream"}).text

    live, verdict = run("update", program)
    assert verdict["saved"] and world.take()
    assert run("replay", program)[0] == live == "data: 1\n\ndata: 2\n\n" and not world.take()


def test_a_call_hangs_under_the_tool_call_that_made_it(run, everything):
    def brain(request):
        if any(message.tool_results for message in request.messages):
            return [Text(text="Done.")]
        return [ToolCall(id=f"c{n}", name="refund", arguments=f'{{"order":{n}}}') for n in (71, 82)]

    def agent(cents):
        def program(web):
            url = f"{web.session.env['OPENAI_BASE_URL']}/chat/completions"
            tools = [{"type": "function", "function": {"name": "refund"}}]
            body = {"model": "m", "tools": tools, "messages": [{"role": "user", "content": "Go"}]}
            said = web.post(url, json=body).json()["choices"][0]["message"]
            for order in (82, 71):
                web.post(f"https://pay.test/orders/{order}/refund", json={"cents": cents})
            results = [{"role": "tool", "tool_call_id": f"c{n}", "content": "ok"} for n in (71, 82)]
            web.post(url, json=body | {"messages": [*body["messages"], said, *results]})
            return web.session.read()

        return program

    tracer, everything[0].provider.brain = run.served.tracer, brain
    for mode in ("update", "replay"):
        [found] = run(mode, agent(5))[0]["runs"]
        made = [[call["url"][-9:] for call in use["outside_calls"]] for use in found["tool_calls"]]
        assert made == [["71/refund"], ["82/refund"]] and found["step_count"] == 2
    shown = tracer("show", "last").stdout
    assert (
        shown.index('"order":71')
        < shown.index("orders/71/refund → 200")
        < shown.index('"order":82')
    )
    run("update", agent(6), "-2")
    other = run.path.with_stem(f"{run.path.stem}-2")
    difference = tracer("diff", run.path, other, "--json", code=1).stdout
    labels = [change["label"] for change in json.loads(difference)["pairs"][0]["changes"]]
    assert labels[0] == "outside call of refund: POST pay.test/orders/71/refund"


def log_in(web, password="canary-Pass-7f3a9"):
    reply = web.post("https://id.test/login", json={"user": "ann", "password": password})
    return {"authorization": f"Bearer {reply.json()['access_token']}"}


def test_a_login_is_really_made_in_an_update_and_alone_changes_no_file(run, world):
    def program(order):
        return lambda web: (
            web.post(f"https://pay.test/private/{order}", headers=log_in(web)).status_code
        )

    run("update", program(1))
    world.take()
    assert not run("update", program(1))[1]["saved"] and world.take() == ["POST id.test/login"]
    status, verdict = run("update", program(2))
    assert status == 200 and verdict["saved"] and "canary" not in run.path.read_text()
    world.take()
    assert run("replay", lambda web: [log_in(web), program(2)(web)])[1]["ok"]
    assert run("replay", lambda web: web.post("https://pay.test/private/2"))[1]["ok"]
    assert not run("replay", lambda web: log_in(web) and web.post("https://pay.test/x"))[1]["ok"]
    assert not world.take() and run.path.read_text().count("id.test/login") == 1


def test_a_test_that_used_an_earlier_tests_token_can_log_in_by_itself(run, world):
    def program(web, token):
        return web.post("https://pay.test/private", headers=token, json=[*token.values()]).json()

    token = run("update", log_in, "-first")[0]
    live = run("update", lambda web: program(web, token))[0]
    world.take()
    replayed, verdict = run("replay", lambda web: program(web, log_in(web)))
    assert replayed == live and verdict["ok"] and not world.take()
    assert "canary" not in run.path.read_text()


def test_a_probe_for_cloud_credentials_finds_none_and_is_no_miss(run, world):
    with Provider() as metadata:
        url = f"{metadata.url}/computeMetadata/v1/project/project-id"
        status, verdict = run("replay", lambda web: web.get(url).status_code)
    assert status == 400 and verdict["ok"] and not metadata.requests


@pytest.mark.parametrize(
    ("url", "headers", "answer"),
    [
        (
            "vault.test/v1/secret/data/app",
            {"x-vault-token": "canary-0"},
            {"data": {"data": {"a": "canary one"}}},
        ),
        ("keys.test/secrets/app?api-version=7.4", {}, {"value": "canary one"}),
        (
            "sm.test/v1/projects/p/secrets/s/versions/1:access",
            {},
            {"payload": {"data": "Y2FuYXJ5IG9uZQ=="}},
        ),
    ],
    ids=["vault", "azure", "google"],
)
def test_what_a_secret_store_gives_is_masked_and_served_as_often_as_asked(
    run, world, url, headers, answer
):
    world.answers[url.partition("?")[0]] = lambda seen: (200, answer, {})

    def program(web):
        return web.get(f"https://{url}", headers=headers).json()

    assert run("update", program)[0] == answer
    assert not any(secret in run.path.read_text() for secret in ("canary", "Y2FuYXJ5"))
    (first, second), verdict = run("replay", lambda web: (program(web), program(web)))
    assert verdict["ok"] and first == second and first.keys() == answer.keys()


KEY = "Zq7canary0Xk29QaLm4vT8wBn5Rc"


@pytest.mark.parametrize(
    ("url", "answer"),
    [
        (f"https://hooks.chat.test/services/T01/B02/{KEY}", b"ok"),
        (f"https://chat.test/api/webhooks/1234/{KEY}", b"ok"),
        (f"https://chat.test/bot1234:{KEY}/sendMessage", b"ok"),
        (f"https://weather.test/now?appid={KEY}", b"ok"),
        ("https://id.test/api/login", KEY.encode()),
        ("https://id.test/api/login", f'"{KEY}"'.encode()),
        ("https://id.test/api/login", f'{{"sessionId": "{KEY}"}}'.encode()),
    ],
)
def test_a_key_in_a_path_or_a_bare_token_is_not_written(run, world, url, answer):
    world.answers[url.removeprefix("https://").partition("?")[0]] = lambda _: (200, answer, {})
    file = uuid.uuid4().hex

    def program(web):
        return web.post(url, json={"text": "Hi"}).raise_for_status()

    session = run.served.open(f"{file}.json", "update")
    with httpx.Client(proxy=session.env["HTTP_PROXY"], verify=False) as web:
        program(web), web.post("https://pay.test/a")
    assert session.finish()["saved"]
    assert "canary" not in (run.served.folder / f"{file}.json").read_text()
    session = run.served.open(f"{file}.json", allow_unused=True)
    with httpx.Client(proxy=session.env["HTTP_PROXY"], verify=False) as web:
        program(web)
    assert session.finish()["ok"]


def test_a_login_by_cookie_works_in_an_update_and_sets_its_cookies_in_a_replay(run, world):
    def log_in(seen):
        world.tokens.add(token := f"canary{uuid.uuid4().hex}")
        expiry = "Expires=Wed, 21 Oct 2099 07:28:00 GMT"
        return 200, {}, {"set-cookie": f"sid={token}; {expiry}; Path=/", "Set-Cookie": "lang=en"}

    def program(pages):
        def visit(web):
            web.post("https://shop.test/session", data={"user": "ann", "password": "hunter22"})
            found = [web.get(f"https://shop.test/private/{n}").status_code for n in range(pages)]
            return found, sorted(web.cookies)

        return visit

    world.answers["shop.test/session"] = log_in
    run("update", program(1))
    assert run("update", program(2))[0] == ([200, 200], ["lang", "sid"])
    assert run("replay", program(2))[0] == ([200, 200], ["lang", "sid"])
    assert "canary" not in run.path.read_text()


def test_a_lookalike_of_telemetry_is_an_outside_call():
    assert step({}, url="https://shop.test/api/2/store").service is None


def test_an_upload_to_s3_replays(run, world):
    def program(web):
        headers = {"content-encoding": "aws-chunked"}
        return web.post("https://shop.test/bucket/a", content=b"1\r\na\r\n0\r\n", headers=headers)

    assert run("update", program)[0].json() == run("replay", program)[0].json()
    assert len(world.take()) == 1
