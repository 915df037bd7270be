"""The same request and the same answer in the three protocols that carry most traffic."""

import random
from collections.abc import Callable
from typing import NamedTuple

from benchmarks import traffic
from tracer.protocols.wire.frames import sse

_TOOL = traffic.TOOLS[0]["function"]


class Protocol(NamedTuple):
    path: str
    request: Callable
    frames: Callable


def _texts(number):
    return [message["content"] for message in traffic.first_request(number)["messages"]]


def _responses_request(number):
    system, asked = _texts(number)
    return {
        "model": "gpt-4o",
        "stream": True,
        "tools": [{"type": "function", **_TOOL}],
        "instructions": system,
        "input": [traffic.message("user", asked)],
    }


def _responses_frames(seed, events=100):
    name, words = random.Random(seed).randbytes(24).hex(), traffic.answer_text(seed, events - 5)
    at = {"item_id": f"msg_{name}", "output_index": 0, "content_index": 0}
    part = {"type": "output_text", "annotations": [], "text": "".join(words)}
    item = {"id": f"msg_{name}", "type": "message", "role": "assistant"}
    whole = item | {"status": "completed", "content": [part]}
    head = {
        "id": f"resp_{name}",
        "object": "response",
        "created_at": 1767225600,
        "model": "gpt-4o-2024-08-06",
    }
    opening = {"response": head | {"status": "in_progress", "output": []}}
    usage = {"input_tokens": 5000, "output_tokens": events}
    ending = {"response": head | {"status": "completed", "output": [whole], "usage": usage}}
    said = [
        ("created", opening),
        ("in_progress", opening),
        ("output_item.added", {"output_index": 0, "item": item | {"content": []}}),
        ("content_part.added", at | {"part": part | {"text": ""}}),
        *(("output_text.delta", at | {"delta": word, "logprobs": []}) for word in words),
        ("output_text.done", at | {"text": part["text"]}),
        ("content_part.done", at | {"part": part}),
        ("output_item.done", {"output_index": 0, "item": whole}),
        ("completed", ending),
    ]
    return [
        sse({"type": f"response.{kind}", "sequence_number": number, **rest}, f"response.{kind}")
        for number, (kind, rest) in enumerate(said)
    ]


def _anthropic_request(number):
    system, asked = _texts(number)
    return {
        "model": "claude-sonnet-4-5",
        "max_tokens": 1024,
        "stream": True,
        "tools": [{"name": _TOOL["name"], "input_schema": _TOOL["parameters"]}],
        "system": system,
        "messages": [traffic.message("user", asked)],
    }


def _anthropic_frames(seed, events=100):
    message = {
        "id": f"msg_{random.Random(seed).randbytes(12).hex()}",
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-4-5-20250929",
        "content": [],
        "usage": {"input_tokens": 5000, "output_tokens": 1},
    }
    ending = {"delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": events}}
    said = [
        ("message_start", {"message": message}),
        ("content_block_start", {"index": 0, "content_block": {"type": "text", "text": ""}}),
        *(
            ("content_block_delta", {"index": 0, "delta": {"type": "text_delta", "text": word}})
            for word in traffic.answer_text(seed, events - 2)
        ),
        ("content_block_stop", {"index": 0}),
        ("message_delta", ending),
        ("message_stop", {}),
    ]
    return [sse({"type": kind, **rest}, kind) for kind, rest in said]


PROTOCOLS = {
    "Chat": Protocol("/v1/chat/completions", traffic.first_request, traffic.frames),
    "Responses": Protocol("/v1/responses", _responses_request, _responses_frames),
    "Anthropic": Protocol("/v1/messages", _anthropic_request, _anthropic_frames),
}
