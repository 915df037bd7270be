"""Each command is run by a real curl, whose every connection leads to a stand-in on loopback."""

import os
import subprocess
from urllib.parse import urlsplit

import pytest
import trustme

from tests.support.provider import Provider, Script
from tests.support.traffic import ask, exchange, user
from tracer import decode
from tracer.inspector.views.curl import curl_command
from tracer.protocols.providers import PROVIDERS
from tracer.redaction.redactor import Redactor
from tracer.settings import Settings

CHAT = "/v1/chat/completions"
GENERATE = "/v1beta/models/gemini:streamGenerateContent"
GEMINI = f"https://generativelanguage.googleapis.com{GENERATE}"
RECORDED = "recorded-dummy-key"
VARIABLES = {"API_KEY"} | {v for p in PROVIDERS for v in (p.key_variable, p.token_variable) if v}
BEARER = "authorization", "Bearer "
LOGINS = [
    *(
        (f"https://{each.hosts[0]}{CHAT}", *BEARER, each.key_variable)
        for each in PROVIDERS
        if each.key_variable and "*" not in each.hosts[0]
    ),
    ("https://api.anthropic.com/v1/messages", "x-api-key", "", "ANTHROPIC_API_KEY"),
    ("https://api.anthropic.com/v1/messages", *BEARER, "ANTHROPIC_AUTH_TOKEN"),
    (GEMINI, "x-goog-api-key", "", "GEMINI_API_KEY"),
    (
        "https://bedrock-runtime.us-east-1.amazonaws.com/model/m/converse",
        *BEARER,
        "AWS_BEARER_TOKEN_BEDROCK",
    ),
    (f"https://aiplatform.googleapis.com{GENERATE}", *BEARER, "API_KEY"),
    (f"https://anyone.openai.azure.com{CHAT}", "api-key", "", "API_KEY"),
    (f"https://llm.test{CHAT}", *BEARER, "API_KEY"),
]


@pytest.fixture(scope="module")
def send(tool):
    tool("curl")

    def run(url, *headers):
        sent = exchange(ask(user("Hi")), url=url, request_headers=[*headers])
        command = curl_command(Redactor(Settings()).redact(decode(sent)).exchange)
        assert RECORDED not in command
        diverted = f"-q --noproxy '*' --insecure --connect-to ::127.0.0.1:{stand_in.port}"
        subprocess.run(
            ["sh", "-c", f'curl() {{ command curl {diverted} "$@"; }}\n{command}'],
            env={"PATH": os.environ["PATH"]} | {name: f"my-{name}" for name in VARIABLES},
            check=True,
            capture_output=True,
        )
        seen = stand_in.requests.pop()
        assert (seen.headers["host"], seen.body) == (urlsplit(url).netloc, sent.request_body)
        return seen

    with Provider(trustme.CA().issue_cert("127.0.0.1")) as stand_in:
        stand_in.play = lambda handler: Script(b"{}")
        yield run


@pytest.mark.parametrize(("url", "header", "scheme", "variable"), LOGINS)
def test_curl_logs_in_with_the_providers_variable(send, url, header, scheme, variable):
    assert send(url, (header, scheme + RECORDED)).headers[header] == f"{scheme}my-{variable}"


@pytest.mark.parametrize("query", ["key={}", "key={}&alt=sse", "a='$(false)'&key={}&b=$HOME"])
def test_a_key_in_the_query_becomes_a_variable(send, query):
    for url, variable in ((GEMINI, "GEMINI_API_KEY"), (f"https://llm.test{GENERATE}", "API_KEY")):
        seen = send(f"{url}?{query.format(RECORDED)}")
        assert seen.path == f"{GENERATE}?{query.format(f'my-{variable}')}"


def test_a_real_key_is_not_offered_to_plain_http():
    sent = exchange({}, url=f"http://api.openai.com{CHAT}", request_headers=[BEARER])
    assert "Bearer $API_KEY" in curl_command(sent)
