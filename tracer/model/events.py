"""An answer is made of these events, whether its response was streamed or came whole."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from tracer.model.messages import Error, FinishReason, Part, Usage


class BaseEvent(BaseModel):
    model_config = ConfigDict(defer_build=True)

    at_ms: float | None = None
    """The event arrived this long after the start of the request."""
    frame: bytes | None = Field(default=None, repr=False, exclude=True)
    """The event came from this frame of the stream."""


class Metadata(BaseEvent):
    type: Literal["metadata"] = "metadata"
    id: str | None = None
    model: str | None = None
    created: int | None = None
    extra: dict[str, Any] = Field(default_factory=dict)


class PartStart(BaseEvent):
    type: Literal["part_start"] = "part_start"
    choice: int = 0
    index: int
    part: Part


class PartDelta(BaseEvent):
    type: Literal["part_delta"] = "part_delta"
    choice: int = 0
    index: int
    text: str = ""
    """This text is added to the part's text, reasoning or arguments."""
    fields: dict[str, Any] | None = None
    """These change the part's other fields: a list is appended, and anything else replaces."""


class PartEnd(BaseEvent):
    type: Literal["part_end"] = "part_end"
    choice: int = 0
    index: int
    part: Part | None = None
    """Where the provider restates the whole part, it is here, and it overrules the deltas."""


class UsageUpdate(BaseEvent):
    type: Literal["usage"] = "usage"
    usage: Usage


class Finish(BaseEvent):
    type: Literal["finish"] = "finish"
    choice: int = 0
    reason: FinishReason | None = None
    raw_reason: str | int | None = None
    extra: dict[str, Any] = Field(default_factory=dict)
    message_extra: dict[str, Any] = Field(default_factory=dict)


class Failure(BaseEvent):
    type: Literal["error"] = "error"
    error: Error


class Unknown(BaseEvent):
    type: Literal["unknown"] = "unknown"


type Event = Annotated[
    Metadata | PartStart | PartDelta | PartEnd | UsageUpdate | Finish | Failure | Unknown,
    Field(discriminator="type"),
]
