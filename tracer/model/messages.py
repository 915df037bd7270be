"""Every protocol is decoded into these parts, messages, requests and responses."""

from collections.abc import Callable, Hashable, Iterable
from itertools import takewhile
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, computed_field

from tracer.errors import FormatError
from tracer.model import jsonio

type Role = Literal["system", "user", "assistant", "tool"]
type FinishReason = Literal["stop", "length", "tool_calls", "content_filter", "error", "other"]
type Status = Literal["streaming", "complete", "failed", "cancelled", "interrupted"]


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    def replace(self, /, **changes: Any) -> Self:
        """Return a copy with other values in these fields, which are not validated."""
        return self.model_copy(update=changes)


class Typed(Model):
    """People type a model of this kind by hand, so a misspelt key must not pass in silence."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Extensible(Model):
    extra: dict[str, Any] = Field(default_factory=dict)
    """The provider's fields are kept here when they have no place of their own."""


class Text(Extensible):
    type: Literal["text"] = "text"
    text: str = ""
    refusal: bool = False
    citations: list[Any] = Field(default_factory=list)


class Reasoning(Extensible):
    type: Literal["reasoning"] = "reasoning"
    text: str = ""
    signature: str | None = None
    redacted: bool = False
    """The provider sent only an encrypted form, which is in `signature`."""


class Media(Extensible):
    type: Literal["media"] = "media"
    kind: Literal["image", "audio", "video", "document"] = "image"
    media_type: str | None = None
    data: str | None = None
    """Inline content is held here, in base64."""
    url: str | None = None
    file_id: str | None = None
    name: str | None = None


class ToolCall(Extensible):
    type: Literal["tool_call"] = "tool_call"
    id: str | None = None
    name: str = ""
    arguments: str = ""
    """The arguments are kept as the model wrote them."""
    provider_run: bool = False
    free_form: bool = False
    """The tool takes plain text, so its arguments are not expected to be JSON."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def args(self) -> dict[str, Any] | None:
        """Return the parsed arguments, or None, in which case `args_error` gives the reason."""
        return self._parse()[0]

    @property
    def args_error(self) -> str | None:
        return self._parse()[1]

    def _parse(self) -> tuple[dict[str, Any] | None, str | None]:
        if self.free_form:
            return None, "the tool takes free-form text"
        try:
            value = jsonio.loads(self.arguments if self.arguments.strip() else "{}")
        except FormatError as error:
            return None, str(error)
        return (value, None) if isinstance(value, dict) else (None, "not a JSON object")


class Opaque(Extensible):
    """An opaque part keeps whole, in `value`, something that the unified model has no type for."""

    type: Literal["opaque"] = "opaque"
    kind: str = "unknown"
    value: Any = None
    call_id: str | None = None
    """The id is set where the part is a call of some other kind, or the result of one."""


class ToolResult(Extensible):
    type: Literal["tool_result"] = "tool_result"
    call_id: str | None = None
    name: str | None = None
    parts: list["Part"] = Field(default_factory=list)
    is_error: bool = False

    @property
    def text(self) -> str:
        """Return the result as text, each block on a new line, and anything structured as JSON."""
        texts = (
            jsonio.dumps(p.value) if isinstance(p, Opaque) else text_of([p]) for p in self.parts
        )
        return _in_lines(texts)


type Part = Annotated[
    Text | Reasoning | Media | ToolCall | ToolResult | Opaque, Field(discriminator="type")
]


def _in_lines(blocks: Iterable[str]) -> str:
    """Join blocks so that each starts a line."""
    *first, last = [*filter(None, blocks)] or [""]
    return "".join(block if block.endswith("\n") else f"{block}\n" for block in first) + last


def text_of(parts: Iterable[Part], *, refusal: bool = False, is_one_text: bool = False) -> str:
    texts = (p.text for p in parts if isinstance(p, Text) and p.refusal == refusal)
    return "".join(texts) if is_one_text else _in_lines(texts)


class Resent(Extensible):
    """An agent resends such an object at every step, so it remembers what is derived from it."""

    # A slot, so that what is remembered is neither compared nor copied with the fields.
    __slots__ = ("_derived",)


class Message(Resent):
    id: str | None = None
    role: Role = "assistant"
    name: str | None = None
    parts: list[Part] = Field(default_factory=list)

    @property
    def text(self) -> str:
        """Return each block on a new line, but for an answer, which is split at any citation."""
        return text_of(self.parts, is_one_text=self.role == "assistant")

    @property
    def refusal(self) -> str | None:
        return text_of(self.parts, refusal=True, is_one_text=True) or None

    @property
    def reasoning(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Reasoning))

    @property
    def tool_calls(self) -> list[ToolCall]:
        """Return the calls that the application must run."""
        return [p for p in self.parts if isinstance(p, ToolCall) and not p.provider_run]

    @property
    def tool_results(self) -> list[ToolResult]:
        return [part for part in self.parts if isinstance(part, ToolResult)]


def since_last_answer(messages: list[Message]) -> list[Message]:
    latest = takewhile(lambda message: message.role != "assistant", reversed(messages))
    return [*latest][::-1]


def derived[R: Resent, T](message: R, key: Hashable, compute: Callable[[R], T]) -> T:
    """Return `compute(message)`, which is run only the first time that `key` is asked for."""
    try:
        known: dict[Hashable, T] = object.__getattribute__(message, "_derived")
    except AttributeError:
        known = {}
        object.__setattr__(message, "_derived", known)
    if key not in known:
        known[key] = compute(message)
    return known[key]


class Tool(Resent):
    name: str = ""
    description: str | None = None
    parameters: Any = None
    """This JSON Schema describes the tool's arguments."""
    kind: str = "function"
    """The kind is `function`, or the provider's name for a built-in tool."""


class Request(Model):
    model: str | None = None
    messages: list[Message] = Field(default_factory=list)
    tools: list[Tool] = Field(default_factory=list)
    parameters: dict[str, Any] = Field(default_factory=dict)
    """Every other field of the request is kept here, under the provider's name for it."""
    stream: bool = False
    previous_response_id: str | None = None
    conversation_id: str | None = None


class Usage(Extensible):
    """Usage counts tokens, or has None. Input includes cached ones, output includes reasoning."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    total_tokens: int | None = None


class Error(Extensible):
    message: str = ""
    type: str | None = None
    code: str | int | None = None


class Choice(Extensible):
    message: Message = Field(default_factory=Message)
    finish_reason: FinishReason | None = None
    raw_finish_reason: str | int | None = None


class Response(Extensible):
    id: str | None = None
    model: str | None = None
    created: int | None = None
    """The response was created this many seconds after the epoch."""
    choices: list[Choice] = Field(default_factory=list)
    usage: Usage | None = None
    error: Error | None = None
    status: Status = "complete"

    @property
    def choice(self) -> Choice:
        """Return the first choice, or an empty one. The other shortcuts read this."""
        return self.choices[0] if self.choices else Choice()

    @property
    def message(self) -> Message:
        return self.choice.message

    @property
    def text(self) -> str:
        return self.message.text

    @property
    def reasoning(self) -> str:
        return self.message.reasoning

    @property
    def tool_calls(self) -> list[ToolCall]:
        return self.message.tool_calls

    @property
    def finish_reason(self) -> FinishReason | None:
        return self.choice.finish_reason
