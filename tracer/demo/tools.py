"""The agent's tools are recorded through the routes that `tracer.tool` uses in a test."""

import time
from typing import Any, NamedTuple

import httpx

_SECONDS_PER_CALL = 0.05


class _Tool(NamedTuple):
    description: str
    argument: str
    answers: dict[str, str]


_TOOLS = {
    "get_city_code": _Tool("Look up a city's three-letter code.", "city", {"Paris": "PAR"}),
    "get_weather": _Tool("Get the weather for a city code.", "code", {"PAR": "sunny and 21 °C"}),
    "get_forecast": _Tool("Get tomorrow's weather for a city code.", "code", {"PAR": "cloudy"}),
}
DEFINITIONS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": tool.description,
            "parameters": {
                "type": "object",
                "properties": {tool.argument: {"type": "string"}},
                "required": [tool.argument],
            },
        },
    }
    for name, tool in _TOOLS.items()
]


def _run(tool: _Tool, arguments: dict[str, str]) -> dict[str, Any]:
    time.sleep(_SECONDS_PER_CALL)
    if (asked := arguments[tool.argument]) in tool.answers:
        return {"result": tool.answers[asked]}
    return {"error": {"type": "LookupError", "message": f"{asked} is no known {tool.argument}"}}


def call(client: httpx.Client, name: str, arguments: dict[str, str]) -> str:
    """Return a tool's outcome. In a replay Tracer has that already, and the tool does not run."""
    asked = client.post("/_tracer/tools/call", json={"name": name, "arguments": arguments})
    told = asked.raise_for_status().json()
    if "call" in told:
        outcome = _run(_TOOLS[name], arguments)
        client.post("/_tracer/tools/return", json=told | outcome).raise_for_status()
    else:
        outcome = told["recorded"]
    if "error" in outcome:
        return "{type}: {message}".format_map(outcome["error"])
    return str(outcome["result"])
