"""Real provider traffic from outside the repository, found through TRACER_CORPUS."""

import json
import os
from pathlib import Path

import pytest

FOLDER = Path(os.environ.get("TRACER_CORPUS", ""))
needs_corpus = pytest.mark.skipif(
    "TRACER_CORPUS" not in os.environ, reason="TRACER_CORPUS is not set"
)
GROUPS = [
    "openai-chat",
    "openai-responses",
    "anthropic",
    "gemini",
    "bedrock-converse",
    "cohere",
    "ollama",
    "embeddings",
    "other",
]


def files(group):
    found = sorted((FOLDER / group).glob("*.har"))
    assert found, f"TRACER_CORPUS has no {group}"
    return found


def entries(path):
    """Each HAR entry with its expected result, oldest first."""
    listed = json.loads(path.read_bytes())["log"]["entries"]
    results = path.with_suffix(".expected.json")
    expected = json.loads(results.read_bytes()) if results.exists() else [None] * len(listed)
    pairs = zip(listed, expected, strict=True)
    return sorted(pairs, key=lambda pair: pair[0]["startedDateTime"])
