"""The agent that the first released samples recorded. Its requests must never change."""

import json
from collections.abc import Callable
from typing import Any

import httpx

MODEL = "scripted-demo"
QUESTION = "What is the weather in Paris?"
_TOOLS: dict[str, tuple[str, str, dict[str, str]]] = {
    "get_city_code": ("Look up a city's three-letter code.", "city", {"Paris": "PAR"}),
    "get_weather": ("Get the weather for a city code.", "code", {"PAR": "sunny and 21 °C"}),
}


def _definition(name: str) -> dict[str, Any]:
    description, argument, _ = _TOOLS[name]
    schema = {
        "type": "object",
        "properties": {argument: {"type": "string"}},
        "required": [argument],
    }
    function = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", "function": function}


def _ask(client: httpx.Client, body: dict[str, Any], show: Callable[[str], None]) -> dict[str, Any]:
    text = ""
    calls: list[dict[str, Any]] = []
    with client.stream("POST", "/chat/completions", json=body) as response:
        response.raise_for_status()
        for line in response.iter_lines():
            if not line.startswith("data: {"):
                continue
            delta = json.loads(line.removeprefix("data: "))["choices"][0]["delta"]
            text += delta.get("content") or ""
            show(delta.get("content") or "")
            for call in delta.get("tool_calls", []):
                if "id" in call:
                    calls.append(call)
                else:
                    calls[-1]["function"]["arguments"] += call["function"]["arguments"]
    show("\n" if text else "")
    return {"role": "assistant", "content": text, "tool_calls": calls or None}


def run(base_url: str, model: str, show: Callable[[str], None]) -> list[dict[str, Any]]:
    """Answer the question, and give the whole conversation."""
    messages: list[dict[str, Any]] = [
        {"role": "system", "content": "You report the weather. Use the tools."},
        {"role": "user", "content": QUESTION},
    ]
    body = {
        "model": model,
        "stream": True,
        "tools": [*map(_definition, _TOOLS)],
        "messages": messages,
    }
    with httpx.Client(base_url=base_url, trust_env=False) as client:
        while True:
            messages.append(answer := _ask(client, body, show))
            if not answer["tool_calls"]:
                return messages
            for call in answer["tool_calls"]:
                name, arguments = call["function"]["name"], call["function"]["arguments"]
                _, argument, table = _TOOLS[name]
                result = table[json.loads(arguments)[argument]]
                show(f"{name}({arguments}) → {result}\n")
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
