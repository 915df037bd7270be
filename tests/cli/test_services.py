"""The real SDKs log in, send telemetry and download, and the table knows each for what it is."""

import json
import re
import sys

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

pytestmark = pytest.mark.slow

ASK = """
import httpx, sys
body = {"model": "m", "messages": [{"role": "user", "content": sys.argv[1]}]}
reply = httpx.post("https://llm.test/v1/chat/completions", json=body, headers={"x-key": token})
reply.raise_for_status()
"""
GOOGLE = """
import google.auth, google.auth.transport.requests as transport
credentials, _ = google.auth.default(["https://www.googleapis.com/auth/cloud-platform"])
credentials.refresh(transport.Request())
token = credentials.token
"""
ENTRA = """
from azure.identity import DefaultAzureCredential
token = DefaultAzureCredential().get_token("https://cognitiveservices.azure.com/.default").token
"""
AWS = """
import boto3, datetime, json
role = "arn:aws:iam::123456789012:role/a"
given = boto3.client("sts").assume_role(RoleArn=role, RoleSessionName="me")
assert given["Credentials"]["Expiration"] > datetime.datetime.now(datetime.UTC)
held = boto3.client("secretsmanager").get_secret_value(SecretId="app")
secret = json.loads(held["SecretString"])
assert secret["host"] == "db.test"
token = given["Credentials"]["SessionToken"] + secret["word"]
"""
TELEMETRY = """
import agents, langsmith, logging, posthog, sentry_sdk
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

logging.basicConfig(level=logging.WARNING)
sentry_sdk.init("https://key@sentry.test/1", default_integrations=False)
sentry_sdk.capture_message("Hi")
posthog.Posthog("phc_test", host="https://hog.test").capture("asked", distinct_id="ann")
exporter = OTLPSpanExporter("https://otel.test/v1/traces")
(spans := TracerProvider()).add_span_processor(BatchSpanProcessor(exporter))
spans.get_tracer("app").start_span("ask").end()
with agents.trace("ask"):
    smith = langsmith.Client("https://smith.test", api_key="test")
    langsmith.traceable(client=smith)(lambda: 1)()
    smith.flush()
"""


def service_account(tracer):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "client_email": "a@p.test", "private_key": key.decode()}
    account["token_uri"] = "https://oauth2.googleapis.com/token"
    return {"GOOGLE_APPLICATION_CREDENTIALS": str(tracer.write("key.json", json.dumps(account)))}


@pytest.mark.parametrize(
    ("login", "credentials"),
    [
        (GOOGLE, service_account),
        (
            ENTRA,
            lambda _: {
                "AZURE_TENANT_ID": "t",
                "AZURE_CLIENT_ID": "c",
                "AZURE_CLIENT_SECRET": "canary~Q8.x",
            },
        ),
        (AWS, lambda _: {"AWS_ACCESS_KEY_ID": "mine", "AWS_SECRET_ACCESS_KEY": "canary+Q8/x"}),
    ],
    ids=["google", "entra", "aws"],
)
def test_a_login_works_in_an_update_and_needs_no_credentials_in_replay(
    tracer, world, login, credentials
):
    program = sys.executable, tracer.write("app.py", login + ASK)
    tracer.env |= {"AWS_DEFAULT_REGION": "eu-west-1", "NO_GCE_CHECK": "true"}
    without = tracer.env
    tracer.env = without | credentials(tracer)
    tracer.run("record", "-o", "a.json", "--", *program, "Old")
    tracer.run("replay", "a.json", "--update", "--drop-unused", "--", *program, "New")
    assert world.take().count("POST llm.test/v1/chat/completions") == 2
    text = (tracer.folder / "a.json").read_text()
    assert "canary" not in text.lower() and "eyJ" not in text
    assert "canary" not in tracer("export", "--format", "har").stdout.lower()

    tracer.env = without
    tracer.write("a.json", re.sub(r'("recorded_at": "|<Expiration>)\d{4}', r"\g<1>2020", text))
    assert "0 misses" in tracer.run("replay", "a.json", "--", *program, "New").stderr
    assert not world.take()


def test_telemetry_passes_while_recording_and_is_acknowledged_in_replay(tracer, world, provider):
    tracer.write("app.py", f"{TELEMETRY}\nimport httpx; httpx.post('https://pay.test/a')")
    tracer.env |= {"OPENAI_API_KEY": "test", "LANGSMITH_TRACING": "true"}
    tracer.run("record", "-o", "a.json", "--", sys.executable, "app.py")
    hosts = {call.split()[1].partition("/")[0] for call in world.take()}
    assert hosts == {
        "api.openai.com",
        *(f"{n}.test" for n in ("sentry", "hog", "otel", "smith", "pay")),
    }
    assert [row["url"] for row in tracer.exported()] == ["https://pay.test/a"]
    said = tracer.run("replay", "a.json", "--block-network", "--", sys.executable, "app.py").stderr
    assert said.splitlines()[1:] == ["Replayed 1 exchange, 0 misses."] and not world.take()


def test_downloads_pass_and_one_that_fails_is_blamed(tracer, world):
    script = """
import huggingface_hub, httpx, tiktoken.load
tiktoken.load.read_file("https://openaipublic.blob.core.windows.net/encodings/o200k_base.tiktoken")
huggingface_hub.get_hf_file_metadata("https://hub.test/a/b/resolve/main/config.json")
httpx.post("https://pay.test/a")
"""
    program = sys.executable, tracer.write("app.py", script)
    tracer.env |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HOME": str(tracer.folder / "hub")}
    tracer.run("record", "-o", "a.json", "--", *program)
    world.take()
    tracer.run("replay", "a.json", "--", *program)
    assert [call.split()[0] for call in world.take()] == ["GET", "HEAD"]
    world.__exit__()
    said = tracer.run("replay", "a.json", "--", *program, code=1).stderr
    assert re.search(r"The download GET \S+tiktoken failed", said) and "round Tracer" not in said
