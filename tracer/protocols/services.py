"""This table lists the logins, telemetry and downloads that a program's calls may be."""

import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from tracer.model.exchange import Exchange, header
from tracer.model.hosts import is_local


@dataclass(frozen=True)
class Service:
    """A call belongs to a service if both of its patterns are found."""

    name: str
    kind: Literal["login", "telemetry", "download"]
    line: str
    """This is searched for in `METHOD host:port/path`, less a usual port and a last slash."""
    says: str = ""
    """This is searched for in the telling headers, the query and the start of the body."""
    on_loopback: bool = True
    """If this is false, a call of the same shape to loopback is one to the program's own server."""
    is_a_machines: bool = False
    """Whoever asks gets the same kind of token, so a replay may use any credentials."""
    is_a_probe: bool = False
    """A client asks only if it has no other credentials, and can do without an answer."""
    holds: tuple[str, ...] = ()
    """All text under these keys of the answer is secret."""
    acknowledgement: tuple[int, bytes] = (200, b"{}")


def _login(name: str, line: str, says: str = "") -> Service:
    return Service(name, "login", line, says, is_a_machines=True)


def _probe(name: str, line: str) -> Service:
    return Service(name, "login", line, is_a_machines=True, is_a_probe=True)


def _remote_login(line: str, says: str = "") -> Service:
    return Service("a login", "login", line, says, on_loopback=False)


def _store(name: str, line: str, says: str, *holds: str) -> Service:
    return Service(name, "login", line, says, holds=holds)


def _upload(
    name: str, line: str, says: str = "", status: int = 200, body: bytes = b"{}"
) -> Service:
    return Service(name, "telemetry", line, says, acknowledgement=(status, body))


def _download(name: str, line: str, says: str = "") -> Service:
    return Service(name, "download", rf"^(GET|HEAD) (?:{line})", says)


_GRANT = r'((^|&)grant_type=|"grant_type": ?")'
_TO_A_MACHINE = r"client_credentials|urn(:|%3A)ietf|refresh_token(?=(?s:.*)client_secret)"
_LANGSMITH = r"/(runs(/batch|/multipart|/[0-9a-f-]{36})?|feedback)$"
_POSTHOG = r"/(batch|capture|e|i/v\d+/(e|ai|analytics/events))$"
OF_A_BROWSER = (
    r"((android\.)?clients\d?|mtalk|accounts)\.google\.com|[\w.-]+\.(gvt[12]\.com|services\.mozilla\.com)"
    r"|(update|content-autofill|optimizationguide-pa|safebrowsing|clientservices)\.googleapis\.com"
)
"""A browser calls these hosts by itself, whatever page it shows."""

SERVICES = (
    _login("Google", r"^POST (oauth2|sts|www)\.googleapis\.com/(.*/)?token$"),
    _login("Google", r"^POST iamcredentials\.googleapis\.com/.*:generateAccessToken$"),
    _login("Google", r"^GET iamcredentials\.googleapis\.com/.*/allowedLocations$"),
    _login("Entra", r"^POST .*/oauth2/v2\.0/token$"),
    _login("Entra", r"^GET .*/(v2\.0/\.well-known/openid-configuration|discovery/instance)$"),
    _login("STS", r"^(GET|POST) ", r"(^|&)Action=(AssumeRole\w*|Get(Session|Federation)Token)\b"),
    _login("AWS SSO", r"^GET portal\.sso\..*/federation/credentials$"),
    _login("OAuth", r"^POST ", rf"{_GRANT}({_TO_A_MACHINE})"),
    _login("OAuth", r"^POST ", rf"client_secret(?s:.*){_GRANT}refresh_token"),
    _probe("Metadata", r"^\w+ (169\.254\.(169\.254|170\.23?)|metadata\.google\.internal\.?)\b"),
    _probe("Metadata", r"^\w+ \[fd00:ec2::(254|23)\]"),
    _probe("Metadata", r"^\w+ [^/]+/(latest/(api/token|meta-data)|computeMetadata/v1)\b"),
    _probe("Metadata", r"^GET [^/]+/(metadata/identity/oauth2|msi)/token$"),
    _store("Secrets Manager", r"^POST ", r"secretsmanager\.(Batch)?GetSecretValue",
           "SecretString", "SecretBinary"),
    _store("Parameter Store", r"^POST ", r"AmazonSSM\.GetParameter", "Value"),
    _store("Secret Manager", r"^GET .*/secrets/[^/]+/versions/[^/]+:access$", "", "data"),
    _store("Secret Manager", r"^POST .*\.SecretManagerService/AccessSecretVersion$", "", "2"),
    _store("Cloud KMS", r"^POST .*\.KeyManagementService/\w*Decrypt$", "", "1"),
    _store("Google", r"^POST .*\.IAMCredentials/(Generate\w+Token|Sign\w+)$", "", "1", "2"),
    _store("Key Vault", r"^GET [^/]+/secrets/[^/]+(/\w+)?$", r"\bapi-version=", "value"),
    _store("Vault", r"^GET [^/]+/v1/([\w-]+/data|secret|kv)/.", r"x-vault-", "data"),
    _remote_login(r"^POST ", _GRANT),
    _remote_login(r"(?i)^POST .*/(log[-_]?in|sign[-_]?in|authenticate|token|access_tokens?)$"),
    _remote_login(r"^POST .*/(sessions?|auth|login_check)$", r'(?i)passw(or)?d\W{0,3}[=:]'),
    _remote_login(r"^GET .*/\.well-known/(openid-configuration|oauth-)"),
    _upload("OpenAI Agents", r"^POST .*/v1/traces/ingest$", status=204, body=b""),
    _upload("OTLP", r"^POST .*/v1/(traces|metrics|logs)$", r'(?i)protobuf|otel|\{\s*"resource',
            body=b""),
    _upload("OTLP", r"^POST [^/]+(/opentelemetry\.proto\.collector\.|:4317$)"),
    _upload("LangSmith", rf"^(POST|PATCH) .*{_LANGSMITH}", r"langsmith-(py|js)", 202),
    _upload("LangSmith", r"^GET .*/info$", r"langsmith-(py|js)",
            body=b'{"instance_flags":{"zstd_compression_enabled":true}}'),
    _upload("Langfuse", r"^POST .*/api/public/ingestion$", "", 207,
            b'{"successes":[],"errors":[]}'),
    _upload("Langfuse", r"^POST .*/api/public/(media|scores)$"),
    _upload("Logfire", r"^GET .*/v1/info$", r"logfire/",
            body=b'{"project_name":"","project_url":""}'),
    _upload("PostHog", rf"^POST .*{_POSTHOG}", r"posthog-", body=b'{"status":1,"results":{}}'),
    _upload("Sentry", r"^POST .*/api/\d+/envelope$"),
    _upload("Sentry", r"^POST .*/api/\d+/store$", r"sentry"),
    _upload("Datadog", r"^POST [^/]+\.datadoghq\.\w+/api/v2/(llmobs|logs|apmtelemetry)$"),
    _upload("Datadog", r"^(POST|PUT) [^/]+/v0\.\d/traces$"),
    _upload("Braintrust", r"^POST [^/]+\.braintrust\.dev/logs3$"),
    _upload("Segment", r"^POST api\.segment\.io/v1/(batch|track)$"),
    _upload("Hugging Face", r"^HEAD .*/api/telemetry/"),
    _upload("npm", r"^POST .*/-/npm/v1/security/"),
    _upload("Chromium", r"^\w+ (clients\d\.google|update\.googleapis|[\w.-]+\.gvt1)\.com/",
            r"^user-agent: .*Chrom"),
    _upload("Next.js", r"^GET .*/-/package/next/dist-tags$|^POST telemetry\.nextjs\.org/"),
    _upload("Claude Code", r"^POST .*/api/(event_logging/|claude_code/metrics$)"),
    _upload("Codex", r"^POST .*/backend-api/codex/analytics-events/"),
    # Codex refreshes its list of plugins in the background, and does without it after a 404.
    _upload("Codex", r"^(GET|POST) github\.com/openai/plugins\.git/", status=404),
    _upload("Codex", r"^GET (api\.github\.com/repos|codeload\.github\.com)/openai/plugins(/|$)",
            r"^user-agent: codex", 404),
    _upload("Codex", r"^GET .*/backend-api/plugins/(export/curated|featured)$", status=404),
    _upload("Gemini CLI", r"^POST play\.googleapis\.com/log$"),
    _download("a package", "",
              r"^user-agent: (pip|uv|poetry|npm|pnpm|yarn|[Bb]un|[Cc]argo|conda|mamba)[/ ]\d"),
    _download("a package", r".*(\.whl|/-/[^/]+\.tgz|/@v/v[^/]+)$"),
    _download("a model", r".*\.(safetensors|gguf|onnx)$|[^/]+\.hf\.co/|chroma-onnx-models\."),
    _download("a model", r".*/(resolve|resolve-cache|tree|revision|xet-read-token)/",
              r"hf_hub|huggingface|transformers"),
    _download("a font", r"fonts\.(googleapis|gstatic)\.com/"),
    _download("a tokenizer", r".*\.tiktoken$|openaipublic\.|tiktoken\.pages\.dev/|.*/nltk_data/"),
    _download("a price list", r".*/model_prices_and_context_window\.json$"),
    _download("a price list", r".*/pydantic/genai-prices/|models\.dev/"),
)  # fmt: skip

TELEMETRY = "|".join(f"(?:{each.line})" for each in SERVICES if each.kind == "telemetry")
"""A call whose line does not match this is no telemetry."""

_TELLING = ("user-agent", "content-type", "x-amz-target", "x-vault-", "x-sentry-auth")
_START = 8192
_OF_A_MODELS_SDK = re.compile(
    r"^(Async)?(Azure)?(OpenAI|Anthropic\w*|Groq)/|^Agents/|google-genai-sdk/|^ollama-|\bai-sdk/"
)


def service_of(exchange: Exchange) -> Service | None:
    url = urlsplit(exchange.url)
    host = re.sub(r"^.*@|:(80|443)$", "", url.netloc.lower())
    line = f"{exchange.method} {host}{url.path.rstrip('/')}"
    headers = sorted((name.lower(), value) for name, value in exchange.request_headers)
    told = (f"{name}: {value}" for name, value in headers if name.startswith(_TELLING))
    said = "\n".join([*told, url.query, exchange.request.head[:_START].decode("latin-1")])
    for service in SERVICES:
        fits = re.search(service.line, line) and re.search(service.says, said, re.MULTILINE)
        if fits and (service.on_loopback or not is_local(host)):
            return service
    return None


def is_from_a_models_sdk(exchange: Exchange) -> bool:
    return bool(_OF_A_MODELS_SDK.search(header(exchange.request_headers, "user-agent") or ""))
