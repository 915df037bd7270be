"""Who is behind a host. This names traffic and routes the gateway; decoding never looks at it."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache


@dataclass(frozen=True)
class Provider:
    name: str
    hosts: tuple[str, ...]
    """Patterns. The first is where the gateway's /NAME/ leads, unless it has a wildcard."""
    key_variable: str | None = None

    @property
    def origin(self) -> str | None:
        return None if "*" in self.hosts[0] else f"https://{self.hosts[0]}"


PROVIDERS = (
    Provider("openai", ("api.openai.com", "*.api.openai.com"), "OPENAI_API_KEY"),
    Provider("anthropic", ("api.anthropic.com",), "ANTHROPIC_API_KEY"),
    Provider("gemini", ("generativelanguage.googleapis.com",), "GEMINI_API_KEY"),
    Provider("vertex", ("aiplatform.googleapis.com", "*-aiplatform.googleapis.com")),
    Provider(
        "azure",
        ("*.openai.azure.com", "*.services.ai.azure.com", "*.cognitiveservices.azure.com"),
        "AZURE_OPENAI_API_KEY",
    ),
    Provider(
        "bedrock",
        ("bedrock-runtime*.amazonaws.com", "bedrock-mantle.*.api.aws"),
        "AWS_BEARER_TOKEN_BEDROCK",
    ),
    Provider("cerebras", ("api.cerebras.ai",), "CEREBRAS_API_KEY"),
    Provider("cohere", ("api.cohere.com", "api.cohere.ai"), "CO_API_KEY"),
    Provider(
        "dashscope", ("dashscope.aliyuncs.com", "dashscope-*.aliyuncs.com"), "DASHSCOPE_API_KEY"
    ),
    Provider("deepseek", ("api.deepseek.com",), "DEEPSEEK_API_KEY"),
    Provider("fireworks", ("api.fireworks.ai",), "FIREWORKS_API_KEY"),
    Provider("groq", ("api.groq.com",), "GROQ_API_KEY"),
    Provider("huggingface", ("router.huggingface.co",), "HF_TOKEN"),
    Provider("mistral", ("api.mistral.ai",), "MISTRAL_API_KEY"),
    Provider("moonshot", ("api.moonshot.ai", "api.moonshot.cn"), "MOONSHOT_API_KEY"),
    Provider("openrouter", ("openrouter.ai",), "OPENROUTER_API_KEY"),
    Provider("perplexity", ("api.perplexity.ai",), "PERPLEXITY_API_KEY"),
    Provider("together", ("api.together.xyz", "api.together.ai"), "TOGETHER_API_KEY"),
    Provider("voyage", ("api.voyageai.com",), "VOYAGE_API_KEY"),
    Provider("writer", ("api.writer.com",), "WRITER_API_KEY"),
    Provider("xai", ("api.x.ai",), "XAI_API_KEY"),
    Provider("zai", ("api.z.ai",), "ZAI_API_KEY"),
)


_OLLAMA = Provider("ollama", ("ollama.com",), "OLLAMA_API_KEY")
OLLAMA_PORT = 11434


@lru_cache(maxsize=256)
def provider_at(host: str | None, port: int | None = None) -> Provider | None:
    if port == OLLAMA_PORT or host in _OLLAMA.hosts:
        return _OLLAMA
    for provider in PROVIDERS:
        if any(fnmatchcase((host or "").lower(), pattern) for pattern in provider.hosts):
            return provider
    return None


_API_PATH = re.compile(
    r"/chat/completions$|/v1/(messages(/count_tokens)?|responses(/.*)?|completions|embeddings|models)$"
    r"|/v1/(audio/(speech|transcriptions|translations)|images/(generations|edits)|realtime)$"
    r"|/models/[^/]+:[a-z]\w+$"
)


def is_api_path(path: str) -> bool:
    """Whether a call is plainly one to a model's API, though its body may not decode."""
    return bool(_API_PATH.search(path))


BEHAVIOUR_HEADERS = re.compile(
    r"anthropic-beta|openai-beta|x-amzn-bedrock-(guardrail.*|trace|performanceconfig-.*)",
    re.IGNORECASE,
)
"""The request headers that change what a provider does."""

KEY_HEADERS = {"authorization": "Bearer ", "x-api-key": "", "api-key": "", "x-goog-api-key": ""}
"""The headers that carry an API key, and what stands before it in each."""
