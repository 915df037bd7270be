"""This module lists the providers' hosts, keys and variables. Decoding never looks at it."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple


class BaseUrl(NamedTuple):
    """Clients take their base URL from such a variable."""

    variable: str
    route: str | None = None
    """The route is the first segment of its path on the gateway. With none, calls come by proxy."""
    suffix: str = ""
    """The client expects its base URL to end in this."""
    always: bool = False
    """It is set even if the user had not. Merely setting the others changes what a client does."""


@dataclass(frozen=True)
class Provider:
    name: str
    hosts: tuple[str, ...]
    """Hosts are patterns. The gateway's /NAME/ leads to the first, unless that has a wildcard."""
    key_variable: str | None = None
    other_key_variable: str | None = None
    token_variable: str | None = None
    """This variable holds a login that clients take instead of a key."""
    key_header: str = "authorization"
    """The key goes in this header in the provider's own protocols, whoever serves them."""
    header_is_fixed: bool = False
    """The provider takes its key in `key_header`, whichever protocol it speaks."""
    protocols: tuple[str, ...] = ()
    """These protocols are the provider's own. Any that nobody lists is OpenAI's."""
    base_urls: tuple[BaseUrl, ...] = ()
    local_port: int | None = None
    """A server that usually runs on the user's machine has this port, and there needs no key."""
    own_hosts: str | None = None
    """Anyone can own a host under a cloud's domain. Only those of this pattern get the key."""
    price_list: str | None = None
    """The provider has this id in genai-prices, where that is not its name."""
    resells: bool = False
    """The provider has no price list of its own, so a model's name decides."""

    def owns(self, host: str) -> bool:
        return host in self.hosts or bool(re.fullmatch(self.own_hosts or "(?!)", host))

    @property
    def origin(self) -> str | None:
        if self.local_port:
            return f"http://127.0.0.1:{self.local_port}"
        return None if "*" in self.hosts[0] else f"https://{self.hosts[0]}"


def _on_aws(*services: str) -> tuple[str, ...]:
    """Return these services' hosts in any region: plain, FIPS, dual-stack and VPC endpoints."""
    forms = ("{}*.amazonaws.com", "{}*.amazonaws.com.cn", "{}*.api.aws", "vpce-*.{}*.amazonaws.com")
    return tuple(form.format(service) for service in services for form in forms)


PROVIDERS = (
    Provider(
        "openai",
        ("api.openai.com", "*.api.openai.com"),
        "OPENAI_API_KEY",
        base_urls=(
            BaseUrl("OPENAI_BASE_URL", "openai", "/v1", always=True),
            BaseUrl("OPENAI_API_BASE", "openai-api-base", "/v1"),
        ),
    ),
    Provider(
        "anthropic",
        ("api.anthropic.com",),
        "ANTHROPIC_API_KEY",
        token_variable="ANTHROPIC_AUTH_TOKEN",
        key_header="x-api-key",
        protocols=("anthropic",),
        base_urls=(
            BaseUrl("ANTHROPIC_BASE_URL", "anthropic", always=True),
            BaseUrl("ANTHROPIC_API_URL", "anthropic-api-url"),
        ),
    ),
    Provider(
        "gemini",
        ("generativelanguage.googleapis.com",),
        "GEMINI_API_KEY",
        "GOOGLE_API_KEY",
        key_header="x-goog-api-key",
        protocols=("gemini", "gemini-interactions"),
        base_urls=(BaseUrl("GOOGLE_GEMINI_BASE_URL", "gemini", always=True),),
        price_list="google",
    ),
    Provider(
        "vertex",
        (
            "aiplatform.googleapis.com",
            "*-aiplatform.googleapis.com",
            "aiplatform.*.rep.googleapis.com",
            "*aiplatform.mtls.googleapis.com",
            "*aiplatform-*.p.googleapis.com",
            "*.prediction.vertexai.goog",
        ),
        base_urls=(BaseUrl("GOOGLE_VERTEX_BASE_URL", "vertex"),),
        price_list="google",
    ),
    Provider(
        "code-assist",
        ("cloudcode-pa.googleapis.com", "*-cloudcode-pa.*googleapis.com"),
        resells=True,
    ),
    Provider(
        "azure",
        (
            "*.openai.azure.com",
            "*.openai.azure.us",
            "*.openai.azure.cn",
            "*.services.ai.azure.com",
            "*.cognitiveservices.azure.com",
        ),
        "AZURE_OPENAI_API_KEY",
        key_header="api-key",
        header_is_fixed=True,
        base_urls=(BaseUrl("AZURE_OPENAI_ENDPOINT", "azure"),),
    ),
    Provider(
        "azure-ml",
        ("*.inference.ml.azure.com", "*.inference.ai.azure.com", "*.models.ai.azure.com"),
        price_list="azure",
    ),
    Provider(
        "bedrock",
        _on_aws("bedrock-runtime", "bedrock-agent-runtime", "bedrock-mantle"),
        "AWS_BEARER_TOKEN_BEDROCK",
        header_is_fixed=True,
        protocols=("bedrock-converse",),
        base_urls=(BaseUrl("AWS_ENDPOINT_URL_BEDROCK_RUNTIME"),),
        own_hosts=r"bedrock-runtime\.[a-z]{2}-[a-z]+-\d\.amazonaws\.com"
        r"|bedrock-mantle\.[a-z]{2}-[a-z]+-\d\.api\.aws",
        price_list="aws",
    ),
    Provider("sagemaker", _on_aws("runtime.sagemaker", "runtime-fips.sagemaker")),
    Provider(
        "ollama",
        ("ollama.com",),
        "OLLAMA_API_KEY",
        protocols=("ollama",),
        base_urls=(BaseUrl("OLLAMA_HOST", "ollama"),),
        local_port=11434,
    ),
    Provider(
        "cohere",
        ("api.cohere.com", "api.cohere.ai"),
        "CO_API_KEY",
        protocols=("cohere",),
        base_urls=(BaseUrl("CO_API_URL"),),
    ),
    Provider("cerebras", ("api.cerebras.ai",), "CEREBRAS_API_KEY"),
    Provider(
        "dashscope", ("dashscope.aliyuncs.com", "dashscope-*.aliyuncs.com"), "DASHSCOPE_API_KEY"
    ),
    Provider("deepseek", ("api.deepseek.com",), "DEEPSEEK_API_KEY"),
    Provider("fireworks", ("api.fireworks.ai", "*.api.fireworks.ai"), "FIREWORKS_API_KEY"),
    Provider("groq", ("api.groq.com",), "GROQ_API_KEY"),
    Provider("huggingface", ("router.huggingface.co",), "HF_TOKEN"),
    Provider("mistral", ("api.mistral.ai", "api.*.mistral.ai"), "MISTRAL_API_KEY"),
    Provider(
        "moonshot",
        ("api.moonshot.ai", "api.moonshot.cn"),
        "MOONSHOT_API_KEY",
        price_list="moonshotai",
    ),
    Provider("openrouter", ("openrouter.ai", "??.openrouter.ai"), "OPENROUTER_API_KEY"),
    Provider("perplexity", ("api.perplexity.ai",), "PERPLEXITY_API_KEY"),
    Provider("together", ("api.together.xyz", "api.together.ai"), "TOGETHER_API_KEY"),
    Provider("vercel", ("ai-gateway.vercel.sh",), "AI_GATEWAY_API_KEY", resells=True),
    Provider("voyage", ("api.voyageai.com",), "VOYAGE_API_KEY", price_list="voyageai"),
    Provider("writer", ("api.writer.com",), "WRITER_API_KEY"),
    Provider(
        "xai", ("api.x.ai", "*.api.x.ai"), "XAI_API_KEY", protocols=("xai",), price_list="x-ai"
    ),
    Provider("zai", ("api.z.ai",), "ZAI_API_KEY"),
)


@lru_cache(maxsize=256)
def provider_at(host: str | None, port: int | None = None) -> Provider | None:
    host = (host or "").lower()
    for provider in PROVIDERS:
        # Compiling every pattern would slow each start.
        near = (each for each in provider.hosts if host.endswith(re.split(r"[*?\]]", each)[-1]))
        named = any(fnmatchcase(host, pattern) for pattern in near)
        if named or (port and port == provider.local_port):
            return provider
    return None


def home_of(protocol: str) -> Provider:
    return next((known for known in PROVIDERS if protocol in known.protocols), PROVIDERS[0])


_API_PATH = re.compile(
    r"/chat/completions$|/v1/(messages(/count_tokens)?|responses(/.*)?|completions|embeddings|models)$"
    r"|/v1/(audio/(speech|transcriptions|translations)|images/(generations|edits)|realtime)$"
    r"|/models/[^/]+:[a-z]\w+$"
    # Azure
    r"|/openai/(responses|realtime|deployments/[^/]+/(completions|embeddings|(audio|images)/\w+))$"
    # Bedrock, AgentCore and SageMaker
    r"|/model/.+/(converse(-stream)?|invoke(-with-\w+-stream)?)$|^/harnesses/invoke$"
    r"|^/runtimes/.+/(invocations|ws)$"
    r"|/(endpoints|inference-routers|global-inference-gateway)/[^/]+"
    r"/(async-)?invocations(-response-stream)?$"
    # Databricks
    r"|/serving-endpoints/(.+/invocations|completions|embeddings|responses)$"
    # Google's Code Assist, its Live sockets, and Vertex's own endpoints
    r"|/v1internal:[a-z]\w+$|/ws/google\.(ai\.generativelanguage|cloud\.aiplatform)\."
    r"|/locations/[^/]+/(endpoints|reasoningEngines)/[^/]+:[a-z]\w+$"
    # gRPC
    r"|^/(xai_api|google\.cloud\.aiplatform|google\.ai\.generativelanguage)\.[\w.]+/\w+$"
    # Codex under a ChatGPT login, and Vercel's gateway
    r"|/backend-api/codex/(responses(/.*)?|models)$|/v\d+/ai/[a-z]+-model$"
)


def is_api_path(path: str) -> bool:
    """Say whether a call is plainly one to a model's API, though its body may not decode."""
    return bool(_API_PATH.search(path))


KEY_HEADERS = {"authorization": "Bearer ", "x-api-key": "", "api-key": "", "x-goog-api-key": ""}
"""These headers carry an API key, and each maps to what stands before the key in it."""
