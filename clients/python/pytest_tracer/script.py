"""With these types an editor completes a script, as in `script: Script = [...]`."""

from collections.abc import Sequence
from typing import Any, Literal, TypedDict


class _Named(TypedDict):
    name: str


class Call(_Named, total=False):
    args: dict[str, Any] | str
    """A text stands for arguments that are no JSON object."""
    id: str


class When(TypedDict, total=False):
    contains: str | Sequence[str]
    system: str | Sequence[str]
    model: str
    offers: str | Sequence[str]
    result_of: str | Sequence[str]


class Error(TypedDict, total=False):
    message: str
    type: str
    status: int


class Usage(TypedDict, total=False):
    input_tokens: int
    output_tokens: int


class Answer(TypedDict, total=False):
    text: str
    json: Any
    reasoning: str
    refusal: str
    tool_calls: Sequence[Call]
    error: Error | int | str
    finish_reason: Literal["stop", "length", "tool_calls", "content_filter", "error", "other"]
    usage: Usage
    times: int
    when: When
    unoffered: bool


Script = Sequence[Answer | str]
