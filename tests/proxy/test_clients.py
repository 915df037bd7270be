import json
import sys

import pytest
import trustme
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.support import clients
from tests.support.commands import ROOT
from tests.support.provider import Provider

NODE = """
import OpenAI from "openai";
import Anthropic from "@anthropic-ai/sdk";
const messages = [{ role: "user", content: "Hi" }];
for (const baseURL of [undefined, process.env.SECURE_URL + "/v1"]) {
  const { chat } = new OpenAI({ apiKey: "test", baseURL });
  console.log(await chat.completions.stream({ model: "m", messages }).finalContent());
}
const claude = new Anthropic({ apiKey: "test" });
const reply = await claude.messages.create({ model: "m", max_tokens: 9, messages });
console.log(reply.content[0].text);
"""


@pytest.fixture
def secure(tracer):
    """A provider on HTTPS, under a company's own authority that the environment already names."""
    authority = trustme.CA()
    tracer.env["REQUESTS_CA_BUNDLE"] = str(tracer.write("company.pem", authority.cert_pem.bytes()))
    with Provider(authority.issue_cert("127.0.0.1")) as running:
        tracer.env["SECURE_URL"] = running.url
        yield running


def record_then_replay(tracer, command, *providers):
    recorded = tracer.run("record", "--", *command)
    for provider in providers:
        provider.stop()
    assert tracer.run("replay", "last", "--", *command).stdout == recorded.stdout
    return recorded


def signature_of(seen, url):
    signed = seen.headers["authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
    request = AWSRequest(
        "POST", url + seen.path, {name: seen.headers[name] for name in signed}, seen.body
    )
    request.context["timestamp"] = seen.headers["x-amz-date"]
    signer = SigV4Auth(Credentials("test", "secret"), "bedrock", "us-east-1")
    return signer.signature(
        signer.string_to_sign(request, signer.canonical_request(request)), request
    )


@pytest.mark.slow
def test_gemini_boto3_ollama_and_a_local_server_that_no_proxy_lists(tracer, provider, secure):
    tracer.env |= {
        "GOOGLE_GEMINI_BASE_URL": provider.url,
        "OLLAMA_HOST": provider.url.removeprefix("http://"),
        "LOCAL_URL": provider.url,
        "NO_PROXY": "localhost,127.0.0.1",
    }
    command = [sys.executable, clients.__file__, "gemini", "bedrock", "ollama", "local"]
    result = record_then_replay(tracer, command, provider, secure)
    assert result.stdout == "You said: Hi\n" * 4 and "Recorded 4 exchanges" in result.stderr
    assert [row["protocol"] for row in tracer.exported()] == [
        "gemini",
        "bedrock-converse",
        "ollama",
        "openai-chat",
    ]
    [signed] = secure.requests
    assert signed.headers["authorization"].endswith(signature_of(signed, secure.url))


@pytest.mark.slow
def test_nodes_sdks_by_base_url_and_hard_coded(tracer, provider, secure, tool):
    (tracer.folder / "node_modules").symlink_to(ROOT / "clients" / "node" / "node_modules")
    tracer.env |= {"OPENAI_BASE_URL": f"{provider.url}/v1", "ANTHROPIC_BASE_URL": provider.url}
    result = record_then_replay(
        tracer, [tool("node"), tracer.write("agent.mjs", NODE)], provider, secure
    )
    assert result.stdout == "You said: Hi\n" * 3


def test_curl(tracer, secure, tool):
    body = json.dumps({"model": "m", "messages": clients.ASKED})
    command = [tool("curl"), "-sS", f"{secure.url}/any/prefix/chat/completions", "-d", body]
    assert "You said: Hi" in record_then_replay(tracer, command, secure).stdout


def test_the_variables_for_another_shell(tracer, provider):
    server = tracer.serve("record", "--upstream", provider.url)
    port = server.url.rpartition(":")[2]
    tracer.env["LOCAL_URL"] = provider.url
    script = tracer("env", "--port", port, "--shell", "sh").stdout
    result = tracer.run(
        "-c", f"{script}\n{sys.executable} {clients.__file__} local", program=["sh"]
    )
    assert result.stdout == "You said: Hi\n" and len(tracer.exported()) == 1
    assert (
        f"set -gx HTTPS_PROXY '{server.url}'"
        in tracer("env", "--port", port, "--shell", "fish").stdout
    )
    assert (
        f"$env:HTTPS_PROXY = '{server.url}'"
        in tracer("env", "--port", port, "--shell", "powershell").stdout
    )


def test_it_says_what_to_try_when_a_client_refuses_the_certificate(tracer, secure, tool):
    command = [tool("curl"), "-s", "--cacert", "company.pem", secure.url]
    said = tracer.run("record", "--", *command, code=60).stderr
    assert "refused Tracer's certificate for 127.0.0.1" in said and "Nothing was recorded" in said
    # An ignored host keeps its own certificate.
    assert (
        tracer.run("record", "--ignore-host", "127.0.0.1", "--", *command).stdout == '{"path":"/"}'
    )


def test_what_a_dotenv_file_will_set_is_left_to_it(tracer):
    assert "OPENAI_BASE_URL" in tracer("env").stdout
    tracer.write(".env", "export OPENAI_BASE_URL=https://llm.test/v1\r\n")
    assert "OPENAI_BASE_URL" not in tracer("env").stdout
