import os
import stat
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.projects import AGENT
from tests.support.traffic import ask, har, user, weather_loop


@pytest.mark.parametrize(
    ("command", "path"),
    [
        (["ui"], "/"),
        (["record"], "/fake/v1/models"),
        (["replay", "loop.har"], "/_tracer/verdict"),
        (["replay", "loop.har", "--proxy"], "/_tracer/verdict"),
    ],
)
@pytest.mark.slow
def test_each_server_refuses_strangers_but_those_that_are_named(tracer, provider, command, path):
    tracer.write("loop.har", har(weather_loop()))
    settings = ['allow_hosts = ["box.test"]', 'allow_origins = ["http://localhost:3000"]']
    tracer.write("tracer.toml", "\n".join([*settings, f'upstreams.fake = "{provider.url}"']))
    url = tracer.serve(*command).url
    with httpx.Client(base_url=url, verify=False) as client:

        def status(**headers):
            return client.get(
                path, headers={k.replace("_", "-"): v for k, v in headers.items()}
            ).status_code

        assert url.startswith("http://127.0.0.1:")
        assert status() == status(origin=url) == status(host="box.test:1") == 200
        assert status(host="evil.test") == status(host=f"evil.test:{url.rpartition(':')[2]}") == 403
        assert (
            status(origin="https://evil.test")
            == status(origin="null")
            == status(origin="http://localhost:1")
            == 403
        )
        assert status(sec_fetch_site="cross-site", sec_fetch_dest="script") == 403
        for method in ("OPTIONS", "GET"):
            allowed = client.request(method, path, headers={"origin": "http://localhost:3000"})
            assert (allowed.status_code, allowed.headers["access-control-allow-origin"]) == (
                200,
                "http://localhost:3000",
            )


@pytest.mark.parametrize(
    ("command", "path"),
    [
        (["ui", "--no-open"], "/-/tracer/"),
        (["record"], "/fake/v1/models"),
        (["replay", "loop.har"], "/_tracer/verdict"),
        (["replay", "loop.har", "--proxy"], "/_tracer/verdict"),
    ],
)
def test_beyond_loopback_each_server_needs_its_printed_token(tracer, provider, command, path):
    tracer.write("loop.har", har(weather_loop()))
    tracer.write("tracer.toml", f'upstreams.fake = "{provider.url}"')
    url = tracer.serve(*command, "--host", "0.0.0.0").url
    address, _, token = url.partition("/_session/")
    assert httpx.get(url + path).status_code == 200
    provider.requests.clear()
    for refused in (address + path, f"{url}x{path}", f"{address}/tracer/exchanges.json"):
        assert httpx.get(refused).status_code == 401
    if command == ["record"]:
        assert httpx.get(provider.url, proxy=address).status_code == 407
        with pytest.raises(httpx.ProxyError, match="407"):
            httpx.get(f"https://127.0.0.1:{provider.port}", proxy=address)
        assert not provider.requests
        assert httpx.get(provider.url, proxy=address.replace("//", f"//{token}:x@")).is_success


def test_a_command_gets_the_token_in_its_variables(tracer, provider):
    tracer.write("agent.py", AGENT)
    tracer.env["OPENAI_BASE_URL"] = f"{provider.url}/v1"
    script = f"import agent; print(agent.ask('a'), agent.ask('b', '{provider.url}/v1'))"
    said = tracer.run("record", "--host", "0.0.0.0", "--", sys.executable, "-c", script).stdout
    assert said == "You said: a You said: b\n" and len(tracer.exported()) == 2


def test_the_database_and_the_authority_are_private(tracer, provider):
    server = tracer.serve("record", "--upstream", provider.url)
    httpx.post(f"{server.url}/v1/chat/completions", json=ask(user("Hi")))
    key = Path(os.environ["TRACER_HOME"], "ca", "mitmproxy-ca.pem")
    for path in (key, *tracer.db.parent.iterdir()):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path
    assert not list(tracer.folder.rglob("*.pem"))
