"""Gemini CLI must not find the base URL that Tracer sets, and brings its own proxy agent."""

import http.client
import json
from contextlib import closing
from urllib.parse import urlsplit

SCRIPT = """
console.log("GOOGLE_GEMINI_BASE_URL" in process.env);
const base = process.env.GOOGLE_GEMINI_BASE_URL ?? "https://generativelanguage.googleapis.com";
fetch(`${base}/v1beta/models`).then((answer) => answer.text()).then(console.log);
"""


def test_node_sees_no_base_url_of_ours_and_still_reaches_the_upstream(tracer, provider, tool):
    script = tracer.write("main.js", SCRIPT)
    ran = tracer.run("record", "--upstream", f"gemini={provider.url}", "--", tool("node"), script)
    assert ran.stdout.split()[0] == "false"
    assert [seen.path for seen in provider.requests] == ["/v1beta/models"]


def test_a_request_that_is_sent_to_the_proxy_twice_over_is_served(tracer, provider):
    """The preload does this to a client whose own proxy agent it cannot recognise."""
    url = tracer.serve("record").url
    with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
        connection.set_tunnel(urlsplit(url).netloc)
        for _ in range(2):
            connection.request("GET", f"{provider.url}/v1/models", headers={"host": "models.test"})
            assert json.load(connection.getresponse()) == {"path": "/v1/models"}
