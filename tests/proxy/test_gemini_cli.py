"""Gemini CLI must not find the base URL that Tracer sets, and brings its own proxy agent."""

import http.client
import json
from contextlib import closing
from urllib.parse import urlsplit

import pytest

SCRIPT = """
console.log("GOOGLE_GEMINI_BASE_URL" in process.env);
const base = process.env.GOOGLE_GEMINI_BASE_URL ?? "https://generativelanguage.googleapis.com";
fetch(`${base}/v1beta/models`).then((answer) => answer.text()).then(console.log);
"""


@pytest.mark.parametrize(("package", "sees"), [("@google/gemini-cli", "false"), ("app", "true")])
def test_only_gemini_cli_does_not_see_it(tracer, provider, tool, package, sees):
    script = tracer.write(f"node_modules/{package}/main.js", SCRIPT)
    (tracer.folder / "link").symlink_to(script)
    ran = tracer.run("record", "--upstream", f"gemini={provider.url}", "--", tool("node"), "link")
    assert ran.stdout.split()[0] == sees
    assert [seen.path for seen in provider.requests] == ["/v1beta/models"]


def test_a_request_that_is_sent_to_the_proxy_twice_over_is_served(tracer, provider):
    """The preload does this to a client whose own proxy agent it cannot recognise."""
    url = tracer.serve("record").url
    with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
        connection.set_tunnel(urlsplit(url).netloc)
        for _ in range(2):
            connection.request("GET", f"{provider.url}/v1/models", headers={"host": "models.test"})
            assert json.load(connection.getresponse()) == {"path": "/v1/models"}
