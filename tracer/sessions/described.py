"""This module gives a session's traffic as JSON, with every member that the Python objects have."""

from functools import cache

from pydantic import BaseModel

from tracer.model.jsonio import Json, JsonObject
from tracer.protocols.steps.step import Step
from tracer.sessions.session import Session

_OF_A_STEP = (
    "request",
    "response",
    "status",
    "error",
    "usage",
    "model",
    "provider",
    "protocol",
    "streamed",
    "first_token_ms",
    "tokens_per_second",
    "problem",
)


@cache
def _members(kind: type[BaseModel]) -> list[str]:
    derived = (name for name in dir(kind) if not hasattr(BaseModel, name) and name[0] != "_")
    return [*kind.model_fields, *(n for n in derived if isinstance(getattr(kind, n), property))]


def _plain(value: object) -> Json:
    if isinstance(value, BaseModel):
        return {name: _plain(getattr(value, name)) for name in _members(type(value))}
    return [*map(_plain, value)] if isinstance(value, list) else value


def _exchange(step: Step) -> JsonObject:
    raw = step.exchange.model_dump(mode="json")
    return {"exchange": raw, **{name: _plain(getattr(step, name)) for name in _OF_A_STEP}}


def described(session: Session) -> JsonObject:
    session.settle()
    figures = session.traffic.as_recorded(session.file.path.stem if session.file else "session")
    return {
        **session.verdict().as_json(),
        "exchanges": [*map(_exchange, session.traffic.exchanges())],
        "runs": _plain(figures.runs),
        "tool_calls": _plain([use for _, use in figures.tool_calls]),
        "spent": vars(session.spent()),
    }
