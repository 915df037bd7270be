"""Clients that speak only HTTP/2, with TLS and without."""

import json
import subprocess
import threading

import httpx
import pytest
import trustme
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.clients.test_node import NODE, installed, project  # noqa: F401
from tests.support.provider import weather
from tests.support.sessions import Served
from tests.support.traffic import ask, chat, har, user
from tracer import Text

pytestmark = pytest.mark.slow

SUNNY = "It is sunny in Paris. | It is sunny in Paris.\n"


@pytest.fixture(params=["http", "https"])
def far(request, project, provider):  # noqa: F811
    provider.brain = weather
    tracer, authority = project.tracer, trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        tracer.folder / "far.pem"
    )
    authority.cert_pem.write_to_path(roots := tracer.folder / "roots.pem")
    pem = ["far.pem"] if request.param == "https" else []
    server = tracer.start(project.node, "http2_server.cjs", provider.url, *pem, ready=r"at (\S+)")
    server.address = server.url.removeprefix("http://")
    tracer.env |= {"FAR": f"{request.param}://{server.address}", "SSL_CERT_FILE": str(roots)}
    return server


def is_signed(seen):
    headers = seen["headers"]
    names = headers["authorization"].partition("SignedHeaders=")[2].partition(",")[0].split(";")
    url, signed = (
        f"https://{headers[':authority']}{headers[':path']}",
        {n: headers[n] for n in names},
    )
    request = AWSRequest("POST", url, signed, seen["body"])
    request.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(Credentials("AKIDTEST", "secret"), "bedrock", "eu-west-1")
    signer.headers_to_sign = lambda request: request.headers
    text = signer.string_to_sign(request, signer.canonical_request(request))
    return headers["authorization"].endswith(signer.signature(text, request))


def test_bedrock_from_node(tracer, tool, far):
    command = "--", tool("node"), "http2.cjs", "bedrock"
    assert tracer.run("record", "-o", "a.json", *command).stdout == SUNNY
    seen = [*map(json.loads, (tracer.folder / "seen.jsonl").open())]
    assert len(seen) == 6 and all(map(is_signed, seen)) and "tracer" not in str(seen)
    far.process.kill()
    assert tracer.run("replay", "a.json", *command).stdout == SUNNY
    tracer.env["PROMPT"] = "Weather in Rome?"
    assert "+ Weather in Rome?" in tracer.run("replay", "a.json", *command, code=1).stderr


def test_bedrock_in_a_test(project, far):  # noqa: F811
    test = (
        'import run from "./http2.cjs"; test("a", recorded(async (it) => note(it, run.bedrock)));'
    )
    project.write_test("a.node.mjs", test)
    assert project.run(*NODE, "a.node.mjs", code=0, TRACER_MODE="update") == {}
    far.process.kill()
    assert project.run(*NODE, "a.node.mjs", code=0) == {}
    assert "Weather in Rome?" in project.run(*NODE, "a.node.mjs", PROMPT="Weather in Rome?")["a"]


def test_trailers_resets_and_a_two_way_stream(tracer, tool, far):
    command = "--include-host", far.address, "--", tool("node"), "http2.cjs", "bare", "/a", "/reset"
    said = tracer.run("record", "-o", "a.json", "--expect-errors", *command, "/echo").stdout
    assert said == "whole 3 0 | half 2 | ping 0\n"
    far.process.kill()
    assert tracer.run("replay", "a.json", *command).stdout == "whole 3 0 | half 2\n"
    stopped = tracer.run("replay", "a.json", *command, "/echo", code=1).stderr
    assert "by a two-way stream of HTTP/2 was stopped" in stopped


def test_many_streams_at_once_each_in_its_own_session(project, provider):  # noqa: F811
    together = threading.Barrier(12, timeout=20)
    provider.brain = lambda request: [Text(text=str(together.wait()))]
    served = Served(project.tracer, provider)
    sessions = [served.open(f"{name}.json", "update") for name in "ab"]
    project.tracer.env["FAR"] = served.server.url
    script = (project.folder / "http2.cjs").read_text().replace('"/v1/chat', '"/openai/v1/chat')
    project.tracer.write("crowd.cjs", script)
    said = project.tracer.run(
        "crowd.cjs", "crowd", *(s.id for s in sessions), program=[project.node]
    )
    assert said.stdout.split() == ["200"] * 12
    assert [session.finish()["live"] for session in sessions] == [6, 6]


def test_a_recording_of_http1_replays_over_http2(tracer, tool):
    tracer.write("hi.har", har([chat([user("Hi")], "Hello.")]))
    url = tracer.serve("replay", "hi.har", "--repeat").url + "/v1/chat/completions"
    curl = [tool("curl"), "-sw", " %{http_version}", "-d", json.dumps(ask(user("Hi")))]
    said = subprocess.check_output([*curl, "--http2-prior-knowledge", url], text=True)
    assert "Hello." in said and said.endswith(" 2")


@pytest.mark.parametrize("verb", [["record"], ["replay", "new.json", "--update"]])
def test_the_gateway_speaks_http2_with_tls(tracer, tool, provider, verb):
    url = tracer.serve(*verb, "--upstream", provider.url).url.replace("http", "https")
    script = f"""
    const session = require("node:http2").connect("{url}", {{ rejectUnauthorized: false }});
    const stream = session.request({{ ":path": "/v1/models" }});
    stream.on("end", () => session.close()).pipe(process.stdout);
    """
    assert tracer.run("-e", script, program=[tool("node")]).stdout == '{"path":"/v1/models"}'


def test_a_signed_request_on_the_gateway_is_told_to_use_the_proxy(tracer, provider):
    provider.will(b'{"message": "The signature does not match."}', status=403)
    signed = {"authorization": "AWS4-HMAC-SHA256 Credential=AKIDTEST/x, Signature=1"}
    for upstream in (["--upstream", provider.url], []):
        url = tracer.serve("record", *upstream).url + "/model/m/converse"
        reply = httpx.post(url, json={"messages": []}, headers=signed)
        assert reply.status_code == 403 and "needs the forward proxy" in reply.text
