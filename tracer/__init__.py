"""Tracer records, inspects and replays LLM traffic.

The names in `__all__` are the public API. Each is imported when first used, so that importing
`tracer` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tracer.errors import TracerError
    from tracer.model.events import (
        Event,
        Failure,
        Finish,
        Metadata,
        PartDelta,
        PartEnd,
        PartStart,
        Unknown,
        UsageUpdate,
    )
    from tracer.model.exchange import Exchange
    from tracer.model.fold import to_events, to_response
    from tracer.model.messages import (
        Choice,
        Error,
        Media,
        Message,
        Opaque,
        Part,
        Reasoning,
        Request,
        Response,
        Text,
        Tool,
        ToolCall,
        ToolResult,
        Usage,
    )
    from tracer.model.run_events import RunEnd, RunStart, ToolOutcome, run_events
    from tracer.model.runs import Feedback, Finding, Run, RunStep, ToolUse
    from tracer.protocols.codec import Call, Codec, StreamDecoder
    from tracer.protocols.steps.step import Step, decode
    from tracer.protocols.wire.frames import Frame
    from tracer.rerun.resend import resend
    from tracer.store.store import Store, open_store

_MODULES = (
    "errors",
    "model.messages",
    "model.events",
    "model.fold",
    "model.exchange",
    "model.runs",
    "model.run_events",
    "protocols.codec",
    "protocols.steps.step",
    "store.store",
    "rerun.resend",
)

__all__ = [
    "Call", "Choice", "Codec", "Error", "Event", "Exchange", "Failure", "Feedback", "Finding",
    "Finish", "Frame", "Media", "Message", "Metadata", "Opaque", "Part", "PartDelta", "PartEnd",
    "PartStart", "Reasoning", "Request", "Response", "Run", "RunEnd", "RunStart", "RunStep", "Step",
    "Store", "StreamDecoder", "Text", "Tool", "ToolCall", "ToolOutcome", "ToolResult", "ToolUse",
    "TracerError", "Unknown", "Usage", "UsageUpdate", "decode", "open_store", "resend",
    "run_events", "to_events", "to_response",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for module_name in _MODULES if name in __all__ else ():
        if hasattr(module := import_module(f"tracer.{module_name}"), name):
            return getattr(module, name)
    raise AttributeError(f"module 'tracer' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
