"""Clients that ignore proxy variables are caught, and no call ends up anywhere new."""

import json
import os
import shlex
import sys
import threading

import httpx
import pytest
import trustme

from tests.proxy.test_scope import CompanyProxy
from tests.support.commands import ROOT
from tests.support.provider import Provider, closed_port
from tests.support.traffic import ask, chat, har, user
from tracer.network import proxy_for
from tracer.proxy.corporate import CorporateProxy

pytestmark = pytest.mark.slow

STUBBORN = ROOT / "tests" / "support" / "stubborn"
CHAT = "/v1/chat/completions"


@pytest.fixture
def secure(tracer):
    """A provider on HTTPS, whose authority only SSL_CERT_DIR names."""
    authority = trustme.CA()
    root = tracer.write("roots/company.pem", authority.cert_pem.bytes())
    tracer.env["SSL_CERT_DIR"] = f"{tracer.folder / 'gone'}{os.pathsep}{root.parent}"
    with Provider(authority.issue_cert("127.0.0.1", "api.llm.test")) as running:
        yield running


@pytest.fixture
def clients(tool):
    """The command that asks these URLs in ten ways each."""
    programs = [
        [sys.executable, STUBBORN / "ask.py"],
        [tool("node"), STUBBORN / "ask.cjs"],
        [tool("java"), "-XX:TieredStopAtLevel=1", STUBBORN / "Ask.java"],
    ]
    script = " && ".join(f'{shlex.join(map(str, program))} "$@"' for program in programs)
    return lambda *urls: ["sh", "-c", script, "sh", *urls]


def test_python_node_and_java_are_recorded(tracer, provider, secure, clients):
    hidden = tracer.write("site/sitecustomize.py", "print('my own sitecustomize')")
    tracer.env["PYTHONPATH"] = str(hidden.parent)
    result = tracer.run("record", "--", *clients(provider.url + CHAT, secure.url + CHAT))
    assert result.stdout.count("You said: Hi") == 20 and "Recorded 20 exchanges" in result.stderr
    assert result.stdout.count("my own sitecustomize") == 2  # Tracer's Python, and the command's.
    for seen in provider.requests + secure.requests:
        assert not [name for name in seen.headers if name.lower().startswith(("x-tr", "proxy-"))]


def test_a_sessions_variables_keep_them_offline(tracer, provider, clients):
    tracer.write("recordings/hi.har", har([chat([user("Hi")], "Recorded.", {"model": "m"})]))
    server = tracer.serve("serve")
    asked = {"recording": "hi.har", "repeat": True, "block_network": True}
    opened = httpx.post(f"{server.url}/_tracer/sessions", json=asked).json()
    tracer.env = opened["env"]
    urls = provider.url + CHAT, f"{opened['url']}/openai{CHAT}"
    answers = tracer.run(program=clients(*urls)).stdout.splitlines()
    # Java cannot name its session to a proxy, so its two hard-coded calls are refused.
    assert ["Recorded." in each for each in answers] == [True] * 16 + [False] * 2 + [True] * 2
    assert "names no session" in answers[16] and not provider.requests


def test_an_ignored_host_is_left_to_the_client(tracer, tool):
    tracer.write("hi.har", har([chat([user("Hi")], "Recorded.")]))
    authority = trustme.CA()
    root = tracer.write("pinned.pem", authority.cert_pem.bytes())
    # Only the clients trust this root, so a call that Tracer made for them would fail.
    script = f"export SSL_CERT_FILE={root} NODE_EXTRA_CA_CERTS={root}; "
    script += '"$1" -c "$2" "$5" && "$3" "$4" "$5"'
    python = "import sys, urllib3; urllib3.request('GET', sys.argv[1])"
    with Provider(authority.issue_cert("127.0.0.1")) as pinned:
        programs = [sys.executable, python, tool("node"), STUBBORN / "ask.cjs", pinned.url + CHAT]
        command = ["--ignore-host", "127.0.0.1", "--", "sh", "-c", script, "sh", *programs]
        result = tracer.run("replay", "hi.har", *command)
    assert len(pinned.requests) == 5
    assert "Warning: no recorded step was requested" in result.stderr


MODEL_CALLS = [
    "bedrock-agent-runtime.us-east-1.amazonaws.com/agents/A/agentAliases/B/sessions/s/text",
    "bedrock-agent-runtime-fips.us-east-1.api.aws/retrieveAndGenerate",
    "vpce-0a1-b2.bedrock-runtime.eu-west-1.vpce.amazonaws.com/guardrail/g/version/1/apply",
    "bedrock-agentcore.us-east-1.amazonaws.com/runtimes/arn%3Aaws%2Fagent/invocations",
    "runtime.sagemaker.us-east-1.amazonaws.com/endpoints/e/invocations",
    "private.test/endpoints/e/invocations-response-stream",
    "private.test/inference-routers/r/async-invocations",
    "private.test/model/amazon.titan/invoke-with-response-stream",
    "dbc-1.cloud.databricks.com/serving-endpoints/llama/invocations",
    "scorer.westus.inference.ml.azure.com/score",
    "cloudcode-pa.googleapis.com/v1internal:loadCodeAssist",
    "aiplatform.eu.rep.googleapis.com/v1/projects/p/locations/eu/cachedContents",
    "private.test/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent",
    "chatgpt.com/backend-api/codex/responses",
    "ai-gateway.vercel.sh/v3/ai/language-model",
]
OTHER_CALLS = [
    "dbc-1.cloud.databricks.com/api/2.0/serving-endpoints/llama/config",
    "chatgpt.com/backend-api/wham/usage",
    "lambda.us-east-1.amazonaws.com/2015-03-31/functions/f/invocations",
    "bedrock-agentcore.us-east-1.amazonaws.com/identities/api-key",
]


@pytest.fixture
def company(tracer, provider, secure):
    """Whatever Tracer sends upstream comes to this proxy, and goes no further than loopback."""
    with CompanyProxy(provider.port, secure.port) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        tracer.env["ALL_PROXY"] = f"http://127.0.0.1:{proxy.server_address[1]}"
        yield proxy
        proxy.shutdown()


def test_model_calls_and_their_neighbours_miss(tracer, company, provider):
    workspace = "http://dbc-1.cloud.databricks.com/serving-endpoints/chat/completions"
    tracer.write("hi.har", har([chat([user("Hi")], "Recorded.", url=workspace)]))
    server = tracer.serve("replay", "hi.har", "--proxy")
    with httpx.Client(proxy=server.url, verify=False) as client:
        assert "Recorded." in client.post(workspace, json=ask(user("Hi"))).text
        for url in MODEL_CALLS:
            reply = client.post(f"http://{url}", json={"inputs": "Hi"})
            assert reply.headers.get("x-tracer-replay") == "miss", url
            assert "--ignore-host" not in reply.text, url
        for url in OTHER_CALLS:
            assert "--ignore-host" in client.post(f"http://{url}", json={}).text, url
        assert not company.heads


def test_ranges_in_no_proxy_and_a_folder_of_roots_hold_for_resend(tracer, company, secure):
    tracer.load(chat([user("Hi")], "Recorded."))
    tracer.env["NO_PROXY"] = "fd00::/8, 127.0.0.0/8"
    assert "You said: Hi" in tracer("resend", "e1", "--upstream", secure.url).stdout
    assert not company.heads
    tracer.env["NO_PROXY"] = "fd00::/8,10.0.0.0/8"
    assert "You said: Hi" in tracer("resend", "e1", "--upstream", "https://api.llm.test").stdout
    assert len(company.heads) == 1


def test_a_resend_to_loopback_skips_the_proxy_as_a_recording_does(tracer, company, provider):
    tracer.load(chat([user("Hi")], "Recorded."))
    assert "You said: Hi" in tracer("resend", "e1", "--upstream", provider.url).stdout
    assert not company.heads


@pytest.mark.parametrize(
    ("host", "bypassed"),
    [
        ("10.1.2.3", True),
        ("11.1.2.3", False),
        ("127.0.0.1", True),
        ("fd00::1", True),
        ("fe00::1", False),
        ("2001:db8::1", True),
        ("api.corp.test", True),
        ("corp.test.example", False),
    ],
)
def test_ranges_in_no_proxy_hold_for_the_proxy(host, bypassed, monkeypatch):
    listed = "10.0.0.0/8, fd00::/8,[2001:db8::1],.corp.test,1.2.3/99"
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:1")
    monkeypatch.setenv("NO_PROXY", listed)
    assert CorporateProxy.read().is_bypassed(host, 443) is bypassed
    assert (
        proxy_for(f"https://[{host}]" if ":" in host else f"https://{host}") is None
    ) is bypassed


BY_PROFILE = """
import json, os, anthropic

def ask(client):
    messages = [{"role": "user", "content": "Hi"}]
    print(client.messages.create(model="m", max_tokens=9, messages=messages).content[0].text)

def by_config():
    ask(anthropic.Anthropic(config=json.load(open("anthropic/configs/default.json"))))

def by_profile():
    ask(anthropic.Anthropic())
    ask(anthropic.Anthropic(profile="default"))
"""


@pytest.fixture
def profile(tracer, provider):
    """A profile that leads to the provider. What would go to the public API finds a closed port."""
    token = {"type": "oauth_token", "access_token": "test", "expires_at": 2**33}
    login = tracer.write("anthropic/credentials/default.json", json.dumps(token))
    login.chmod(0o600)
    authentication = {"type": "user_oauth", "credentials_path": str(login)}
    config = {"base_url": provider.url, "authentication": authentication}
    tracer.write("anthropic/configs/default.json", json.dumps(config))
    tracer.write("app.py", BY_PROFILE)
    tracer.env |= {"HTTPS_PROXY": f"http://127.0.0.1:{closed_port()}", "HOME": str(tracer.folder)}
    return str(tracer.folder / "anthropic")


def test_a_profile_keeps_its_base_url_and_its_login(tracer, provider, profile):
    tracer.env["ANTHROPIC_CONFIG_DIR"] = profile
    command = [sys.executable, "-c", "import app; app.by_profile()"]
    assert "2 live" in tracer.run("replay", "new.json", "--update", "--", *command).stderr
    assert [seen.headers["authorization"] for seen in provider.requests] == ["Bearer test"] * 2


def test_a_config_in_code_keeps_its_base_url_in_a_test_and_its_child(project, provider, profile):
    test = """
import os, subprocess, sys, pytest

@pytest.mark.tracer
def test_it():
    assert "ANTHROPIC_BASE_URL" not in os.environ
    subprocess.run([sys.executable, "-c", "import app; app.by_config()"], check=True)
    import app
    app.by_config()
"""
    project.write("test_it.py", test)
    project.run("-m", "pytest", "-p", "tracer", "--tracer-mode=update", program=[sys.executable])
    assert len(provider.requests) == 2


def test_no_placeholder_hides_another_login(tracer):
    tracer.write(".gemini/oauth_creds.json", "{}")
    own = {"HOME": str(tracer.folder), "AZURE_OPENAI_ENDPOINT": "https://azure.test"}
    own |= {"OPENAI_API_KEY": "", "GEMINI_API_KEY": "", "ANTHROPIC_API_KEY": ""}
    sessions = f"{tracer.serve('serve').url}/_tracer/sessions"

    def variables(mode):
        asked = {"recording": "a.json", "mode": mode, "env": own}
        return httpx.post(sessions, json=asked).json()["env"].keys()

    keys = {"OPENAI_API_KEY", "GEMINI_API_KEY", "ANTHROPIC_API_KEY"}
    assert variables("replay") >= keys
    assert variables("update") & keys == {"ANTHROPIC_API_KEY"}
