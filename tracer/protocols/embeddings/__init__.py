"""This codec only reads embeddings: the model, the inputs, the usage and the vectors' shape."""

import re
from collections.abc import Iterator

from tracer.model.events import Event, Metadata, UsageUpdate
from tracer.model.jsonio import Json, JsonObject
from tracer.model.messages import Message, Request, Usage
from tracer.protocols.codec import Call, Codec
from tracer.protocols.openai_chat.decode import model_of
from tracer.protocols.parts import common
from tracer.protocols.parts.fields import Fields, kind_of

_PATHS = (
    "/embeddings",
    "/api/embed",
    "/v1/embed",
    "/v2/embed",
    ":embedContent",
    ":batchEmbedContents",
)
INPUTS = ("input", "texts", "prompt", "inputs", "content", "requests")
COUNTS = (
    "usage.prompt_tokens",
    "usage.total_tokens",
    "prompt_eval_count",
    "meta.billed_units.input_tokens",
    "usageMetadata.promptTokenCount",
)
_NUMBERS = re.compile(rb"\[[ \t\r\n]*+[-\d][-+.,eE\d \t\r\n]*+\]")


def _vectors(value: Json) -> list[Json]:
    """Return the vectors, under whichever keys and lists a provider nests them."""
    if isinstance(value, dict):
        keys = ("data", "embeddings", "embedding", "values", "float", "int8", "base64")
        return next((_vectors(value[key]) for key in keys if value.get(key)), [])
    if isinstance(value, list) and value and not isinstance(value[0], int | float):
        return [vector for item in value for vector in _vectors(item)]
    return [value] if isinstance(value, list | str) else []


def _dimensions(vector: Json) -> int:
    """Count a vector's dimensions. One that comes as text is base64 of four-byte floats."""
    match vector:
        case str():
            return len(vector.rstrip("=")) * 3 // 4 // 4
        case [int(counted)]:
            return counted
    return len(vector)


class Embeddings(Codec):
    name = "embeddings"
    conversational = False
    ignored_parameters = frozenset({"keep_alive", "user"})

    def recognises(self, call: Call) -> bool:
        return call.posts(_PATHS, *INPUTS)

    def decode_request(self, call: Call) -> Request:
        fields = Fields(call.body)
        key = next(key for key in INPUTS if key in call.body)
        model, named, action = call.path.rpartition("/")[2].partition(":")
        return Request(
            model=model if named else model_of(call, fields),
            messages=[Message(role="user", parts=common.input_parts(fields.take(key)))],
            # The answers of these differ in shape, so they must not stand in for one another.
            parameters={**fields.extra(), "endpoint": f"{action or model} {key}"},
        )

    def parse_body(self, body: bytes) -> Json:
        """Parse each list of numbers as a list of its length. A batch holds millions of them."""
        return super().parse_body(_NUMBERS.sub(lambda m: b"[%d]" % (m[0].count(b",") + 1), body))

    def decode_body(self, payload: JsonObject) -> Iterator[Event]:
        vectors = _vectors(payload)
        shape = {"count": len(vectors), "dimensions": _dimensions(vectors[0]) if vectors else None}
        yield Metadata(model=kind_of(payload, "model"), extra={"vectors": shape})
        counts = (Fields(payload).number(path) for path in COUNTS)
        if (count := next((count for count in counts if count is not None), None)) is not None:
            yield UsageUpdate(usage=Usage(input_tokens=count, total_tokens=count))
