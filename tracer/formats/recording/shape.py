"""These classes define a recording's structure, and the published JSON Schema is made from them."""

from typing import Any, Literal

from pydantic import AwareDatetime, Field

from tracer.model.exchange import Ending
from tracer.model.messages import Typed
from tracer.model.places import Place
from tracer.protocols.edits.answer import Answer

VERSION = 3
"""Version 2 brought tools, and version 3 an owner, learnt places and shared media files."""

BY_A_COMMAND = "command"


def _optional(description: str) -> Any:
    return Field(default=None, description=description)


def _empty(kind: type, description: str) -> Any:
    return Field(default_factory=kind, description=description)


class RecordedRequest(Typed):
    base: int | None = _optional(
        "An earlier step. Its URL and its body's keys hold unless given here."
    )
    method: str = "POST"
    url: str | None = None
    headers: dict[str, str] = _empty(dict, "Only those that change what the request means.")
    body: dict[str, Any] | None = _optional(
        "The provider's JSON. `$items` and `$text` repeat the base, `$file` is media."
    )
    without: list[str] = _empty(list, "The keys of the base's body that this one lacks.")
    raw: Any = _optional('A body that is not a JSON object: its text, or {"base64": ...}.')


class RecordedWire(Typed):
    checksum: str | None = _optional(
        "Of the answer. If it does not fit, the edited answer is served instead."
    )
    status: int | None = Field(default=None, ge=100, le=999)
    headers: dict[str, str] = Field(default_factory=dict)
    ending: Ending = "closed"
    note: str | None = None
    duration_ms: int | None = Field(default=None, ge=0, le=10**12)
    frames: list[list[Any]] = _empty(
        list, '[milliseconds, text or {"base64": ...}] or [milliseconds, template, values].'
    )


class RecordedStep(Typed):
    step: int | None = _optional(
        "The number by which `base` names this step. Default: its position."
    )
    recorded_at: AwareDatetime | None = None
    request: RecordedRequest
    answer: Answer | None = None
    wire: RecordedWire | None = None


class RecordedTool(Typed):
    after_step: int = Field(default=0, description="The step that it follows. 0 is the start.")
    recorded_at: AwareDatetime | None = None
    server: str | None = _optional("An MCP server's name or URL. A function has none.")
    method: str = Field(default="tools/call", description="MCP's.")
    name: str | None = _optional("The tool or function that is called.")
    arguments: dict[str, Any] | None = None
    params: dict[str, Any] = _empty(dict, "The other parameters.")
    headers: dict[str, str] = _empty(dict, "Tracer's own notes.")
    before: list[dict[str, Any]] = _empty(
        list,
        "Before the outcome: each a `notify`, `request`, `reply`, `cancelled`, "
        "`line`, `changed` or `exit`.",
    )
    result: Any = None
    error: dict[str, Any] | None = None
    after: list[dict[str, Any]] = _empty(list, "The same, after it.")
    status: int = Field(default=200, ge=200, le=999, description="Over HTTP.")
    ending: Ending = "closed"
    duration_ms: int | None = Field(default=None, ge=0, le=10**12)


class Owner(Typed):
    runner: str = Field(description="`pytest`, `node`, or `command` for a file that no test made.")
    file: str | None = _optional("The test's file, from the recording's folder.")
    test: str | None = None


class Recording(Typed):
    schema_location: str | None = Field(default=None, alias="$schema")
    version: Literal[1, 2, 3]
    owner: Owner | None = None
    varies: list[Place] = _empty(list, "What `tracer learn` saw to vary from run to run.")
    steps: list[RecordedStep]
    tools: list[RecordedTool] = Field(default_factory=list)
    templates: list[list[str]] = _empty(
        list, "Recurring frames, as the fixed pieces between their values. Counted from 0."
    )
