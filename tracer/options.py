"""One class declares a session's options. The flags, pytest marker and HTTP API follow from it."""

import re
from typing import Any, get_origin

from pydantic import ConfigDict, Field, model_validator

from tracer.settings import Settings, SharedSettings

FAULT_KINDS = "an HTTP status, overload, disconnect:EVENTS, error:EVENTS, stall:SECONDS or bad-args"

TOOL_FAULTS = "tool:NAME:error or tool:NAME:stall:SECONDS"

_NAMED_URL = re.compile(r"([A-Za-z0-9][\w.-]*)=(.*)", re.DOTALL)


def spelling(field: str) -> str:
    """Return an option's name, in the singular where a flag names one host or upstream."""
    return field.removesuffix("s") if field.endswith(("_hosts", "upstreams")) else field


def _flag(description: str) -> Any:
    return Field(default=False, description=description)


class Options(SharedSettings):
    model_config = ConfigDict(alias_generator=spelling)

    repeat: bool = _flag("Start over when a request's answers are used up.")
    exact: bool = _flag("Tolerate no drift, not even a new date or UUID.")
    portable: bool = _flag("Also answer a client of another protocol.")
    speed: float | None = Field(
        default=None,
        gt=0,
        title="X",
        description="Keep the recorded pace, X times as fast. Default: answer at once.",
    )
    fault: list[str] = Field(
        default=[],
        title="STEP:KIND[:N]",
        description=f"Fail a step, N times. KIND is {FAULT_KINDS}. Fail a tool with {TOOL_FAULTS}.",
    )
    live_from: int | None = Field(
        default=None,
        ge=1,
        title="STEP",
        description="Replay the steps before STEP, then go upstream.",
    )
    live_tools: bool = _flag("Run the real tools, and replay only the model.")
    block_network: bool = _flag("Refuse downloads and unrecorded calls to loopback too.")
    keep_behaviour: bool = _flag("Fail, and keep the file, if the model's behaviour changes.")
    expect_errors: bool = _flag("Let errors replace recorded answers, and keep recorded errors.")
    allow_unused: bool = _flag("Let recorded steps go unrequested.")
    script: Any = Field(default=None, description="Answer every model call from this list.")
    max_cost: float | None = Field(
        default=None, ge=0, title="DOLLARS", description="Refuse a live call once so much is spent."
    )
    max_steps: int | None = Field(
        default=None, ge=0, title="N", description="Refuse the model call after the Nth."
    )

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, given: Any) -> Any:
        """Read one text as a list of one, and each upstream as `NAME=URL` or a plain `URL`."""
        if not isinstance(given, dict):
            return given
        given = dict(given)
        for name in map(spelling, filter(takes_many, Options.model_fields)):
            if isinstance(given.get(name), str):
                given[name] = [given[name]]
        if isinstance(urls := given.get("upstream"), list | tuple):
            matches = ((_NAMED_URL.fullmatch(str(url)), url) for url in urls)
            given["upstream"] = dict((m[1], m[2]) if m else ("", url) for m, url in matches)
        return given

    def added_to(self, settings: Settings) -> Settings:
        more = {}
        for name in SharedSettings.model_fields:
            old, new = getattr(settings, name), getattr(self, name)
            if takes_many(name):
                new = old | new if isinstance(old, dict) else [*old, *new]
            more[name] = new or old
        return settings.replace(**more)


def takes_many(field: str) -> bool:
    return get_origin(Options.model_fields[field].annotation) in (list, dict)
