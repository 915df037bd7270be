"""This module takes a batch of embeddings apart, and puts one together from others."""

import base64
import struct
from typing import NamedTuple

from tracer.model import jsonio
from tracer.model.jsonio import Json, JsonObject
from tracer.protocols.embeddings import COUNTS, INPUTS
from tracer.protocols.steps.step import Step

_BY_INPUT = ("data", "embeddings", "texts")


class Vector(NamedTuple):
    """This names one input of a recorded batch."""

    answer: JsonObject
    position: int
    share: float
    """The input makes up this part of its batch's text, and so about this part of its tokens."""


def inputs_of(step: Step) -> list[Json]:
    given = next(step.call.body[key] for key in INPUTS if key in step.call.body)
    is_a_batch = isinstance(given, list) and not any(isinstance(each, int) for each in given)
    return list(given) if is_a_batch else [given]


def _lists(answer: JsonObject) -> dict[str, list[Json]]:
    """Return the lists that have an element for each input, by their paths."""
    found = {key: answer.get(key) for key in _BY_INPUT}
    if isinstance(by_type := found["embeddings"], dict):
        found |= {f"embeddings.{kind}": vectors for kind, vectors in by_type.items()}
    return {path: each for path, each in found.items() if isinstance(each, list) and each}


def vectors_of(step: Step) -> list[Vector]:
    """Return a vector for each input, or none if the answer does not hold them so."""
    answer, inputs = jsonio.loads_or_none(step.exchange.response_body), inputs_of(step)
    if step.status != "complete" or not isinstance(answer, dict):
        return []
    if {*map(len, _lists(answer).values())} != {len(inputs)}:
        return []
    if all(isinstance(jsonio.dig(each, "index"), int) for each in answer.get("data") or [None]):
        answer["data"].sort(key=lambda each: each["index"])
    sizes = [len(jsonio.dumps(each)) for each in inputs]
    return [Vector(answer, n, size / sum(sizes)) for n, size in enumerate(sizes)]


def encoded(vector: Json, as_text: bool) -> Json:
    if as_text and isinstance(vector, list):
        return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
    if not as_text and isinstance(vector, str):
        return [number for (number,) in struct.iter_unpack("<f", base64.b64decode(vector))]
    return vector


def _with(value: JsonObject, path: str, new: Json) -> JsonObject:
    key, _, rest = path.partition(".")
    return value | {key: _with(value[key], rest, new) if rest else new}


def joined(asked: Step, vectors: list[Vector]) -> bytes:
    """Return the answer that has these vectors, encoded as `asked` wants them."""
    answer, as_text = vectors[0].answer, asked.call.body.get("encoding_format") == "base64"
    for path in _lists(answer):
        elements = [jsonio.dig(each.answer, path)[each.position] for each in vectors]
        if path == "data":
            elements = [
                each | {"index": n, "embedding": encoded(each["embedding"], as_text)}
                for n, each in enumerate(elements)
            ]
        answer = _with(answer, path, elements)
    for path in (path for path in COUNTS if jsonio.dig(answer, path) is not None):
        shares = ((jsonio.dig(each.answer, path) or 0) * each.share for each in vectors)
        answer = _with(answer, path, round(sum(shares)))
    return jsonio.dump_bytes(answer)
