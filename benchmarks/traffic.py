"""Requests and answers made of English prose: the sentences of Python's own reference manual."""

import json
import random
import re
import time
from pathlib import Path
from pydoc_data.topics import topics

from tracer import Exchange, decode
from tracer.formats import har_export

_SENTENCES = re.findall(r"[A-Z][a-z ,]{30,200}\.", " ".join(" ".join(topics.values()).split()))
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "search",
            "parameters": {"type": "object", "properties": {"query": {"type": "string"}}},
        },
    }
]


def prose(seed, size):
    chance, text = random.Random(seed), ""
    while len(text) < size:
        text += chance.choice(_SENTENCES) + " "
    return text[:size]


def request(*messages, stream=True):
    return {"model": "gpt-4o", "stream": stream, "tools": TOOLS, "messages": list(messages)}


def message(role, content):
    return {"role": role, "content": content}


def first_request(number, size=20_000, note="", stream=True):
    """Half is a system prompt that all share, and half is this request's own."""
    own = f"Ticket {number}. {prose(number, size // 2)}"
    return request(
        message("system", note + prose("system", size // 2)), message("user", own), stream=stream
    )


def encoded(body):
    return json.dumps(body).encode()


def answer_text(seed, events):
    return [f" {word}" for word in prose(seed, events * 12).split()[: events - 3]]


def frames(seed, events=100, call_id=None):
    head = {
        "id": f"chatcmpl-{random.Random(seed).randbytes(14).hex()}",
        "object": "chat.completion.chunk",
        "created": 1767225600,
        "model": "gpt-4o-2024-08-06",
    }
    deltas = [{"content": word} for word in answer_text(seed, events)]
    if call_id:
        deltas[-1] = {"tool_calls": [{"index": 0, **tool_call(call_id)}]}
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": "tool_calls" if call_id else "stop"})
    payloads = [{**head, "choices": [choice]} for choice in choices]
    payloads.append(
        {**head, "choices": [], "usage": {"prompt_tokens": 5000, "completion_tokens": events}}
    )
    return [b"data: " + encoded(payload) + b"\n\n" for payload in payloads] + [b"data: [DONE]\n\n"]


def tool_call(call_id):
    return {
        "id": call_id,
        "type": "function",
        "function": {"name": "search", "arguments": json.dumps({"query": call_id})},
    }


def loop(name, steps, step_size=1300, prompt_size=10_000, changing=False, events=100):
    """Each step's request, and the id of the call that answers it."""
    history = [message("user", f"Task {name}. {prose(name, 200)}")]
    for number in range(steps):
        call_id = f"call_{name}n{number}x"
        yield (
            request(
                message("system", f"Step {number}. " * changing + prose("system", prompt_size)),
                *history,
            ),
            call_id,
        )
        said = message("assistant", "".join(answer_text(call_id, events)[:-1])) | {
            "tool_calls": [tool_call(call_id)]
        }
        history = [
            *history,
            said,
            message("tool", prose(call_id + "result", step_size)) | {"tool_call_id": call_id},
        ]


def exchange(body, answer):
    kind = "text/event-stream" if answer.startswith(b"data") else "application/json"
    return Exchange(
        started_at=time.time(),
        url="http://llm.test/v1/chat/completions",
        request_body=encoded(body),
        http_status=200,
        response_headers=[("content-type", kind)],
        response_body=answer,
    )


def write_har(name, exchanges):
    Path(name).write_bytes(har_export.to_bytes([*map(decode, exchanges)]))
    return name
