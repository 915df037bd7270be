"""This agent is written in plain httpx, and knows nothing of Tracer but its address."""

import json
from collections.abc import Callable
from typing import Any

import httpx

from tracer.demo import tools

QUESTION = "What is the weather in Paris?"
_PROMPT = (
    "You report the weather. Use the tools, and never guess. "
    "Answer in one sentence, with temperatures in °C."
)


def _ask(client: httpx.Client, body: dict[str, Any], show: Callable[[str], None]) -> dict[str, Any]:
    text = ""
    calls: list[dict[str, Any]] = []
    with client.stream("POST", "/v1/chat/completions", json=body) as response:
        response.raise_for_status()
        for line in response.iter_lines():
            if not line.startswith("data: {"):
                continue
            choices = json.loads(line.removeprefix("data: "))["choices"]
            delta = choices[0]["delta"] if choices else {}
            text += delta.get("content") or ""
            show(delta.get("content") or "")
            for call in delta.get("tool_calls", []):
                if "id" in call:
                    calls.append(call)
                else:
                    calls[-1]["function"]["arguments"] += call["function"]["arguments"]
    show("\n" if text else "")
    return {"role": "assistant", "content": text, "tool_calls": calls or None}


def run(url: str, model: str, show: Callable[[str], None]) -> list[dict[str, Any]]:
    """Answer the question, and return the whole conversation."""
    messages: list[dict[str, Any]] = [
        {"role": "system", "content": _PROMPT},
        {"role": "user", "content": QUESTION},
    ]
    body = {
        "model": model,
        "stream": True,
        "stream_options": {"include_usage": True},
        "tools": tools.DEFINITIONS,
        "messages": messages,
    }
    with httpx.Client(base_url=url, trust_env=False) as client:
        while True:
            messages.append(answer := _ask(client, body, show))
            if not answer["tool_calls"]:
                return messages
            for call in answer["tool_calls"]:
                name, arguments = call["function"]["name"], call["function"]["arguments"]
                result = tools.call(client, name, json.loads(arguments))
                show(f"{name}({arguments}) → {result}\n")
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
