"""A script gives each text a vector of its own, the same in every run, which means nothing."""

import math
import random
import re
import struct

from tracer.errors import FormatError
from tracer.model import jsonio
from tracer.model.jsonio import Json, JsonObject
from tracer.protocols.embeddings.batches import encoded, inputs_of
from tracer.protocols.steps.step import Step

_ASKED = ("dimensions", "output_dimension", "outputDimensionality", "output_dimensionality")
_USUAL = {
    "3-large|gemini-embedding": 3072,
    "embedding-00|nomic": 768,
    "embed-.*v3|voyage|mistral": 1024,
}
_LARGEST = 16_384


def _text(given: Json) -> str:
    parts = jsonio.dig(given, "content.parts") or jsonio.dig(given, "parts")
    if isinstance(parts, list):
        return "".join(str(jsonio.dig(part, "text") or "") for part in parts)
    return given if isinstance(given, str) else jsonio.canonical(given)


def _vector(step: Step, given: Json) -> list[float]:
    sizes = (jsonio.dig(place, key) for place in (given, step.call.body) for key in _ASKED)
    usual = (size for names, size in _USUAL.items() if re.search(names, step.model or ""))
    size = next(filter(None, sizes), None) or next(usual, 1536)
    if not (isinstance(size, int) and 0 < size <= _LARGEST):
        raise FormatError(f"a scripted vector has 1 to {_LARGEST} dimensions")
    chance = random.Random(jsonio.to_bytes(_text(given)))
    numbers = [chance.random() - 0.5 for _ in range(size)]
    length, form = math.hypot(*numbers), f"<{size}f"
    return [*struct.unpack(form, struct.pack(form, *(number / length for number in numbers)))]


def answer(step: Step) -> JsonObject:
    inputs, body, path = inputs_of(step), step.call.body, step.call.path
    vectors = [_vector(step, each) for each in inputs]
    tokens = sum(len(_text(each)) // 4 + 1 for each in inputs)
    if path.endswith(":batchEmbedContents"):
        return {"embeddings": [{"values": vector} for vector in vectors]}
    if path.endswith(":embedContent"):
        return {"embedding": {"values": vectors[0]}}
    if path.endswith("/api/embeddings"):
        return {"embedding": vectors[0]}
    if path.endswith("/api/embed"):
        return {"model": step.model, "embeddings": vectors, "prompt_eval_count": tokens}
    if path.endswith("/embed"):
        by_type = "embedding_types" in body or "/v2/" in path
        kind = {"response_type": "embeddings_by_type" if by_type else "embeddings_floats"}
        meta = {
            "id": "scripted",
            "texts": inputs,
            "meta": {"billed_units": {"input_tokens": tokens}},
        }
        return kind | meta | {"embeddings": {"float": vectors} if by_type else vectors}
    as_text = body.get("encoding_format") == "base64"
    data = [
        {"object": "embedding", "index": n, "embedding": encoded(vector, as_text)}
        for n, vector in enumerate(vectors)
    ]
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return {"object": "list", "data": data, "model": step.model, "usage": usage}
