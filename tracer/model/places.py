"""A place says where in a request a value stands that was seen to vary."""

from typing import Literal

from pydantic import ConfigDict, Field

from tracer.model.messages import Typed

type Form = Literal["number", "word", "list", "words", "phrases", "lines"]


class Place(Typed):
    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)

    name: str = Field(description="Places of one name hold the same values.")
    within: str = Field(alias="in", description="Such as `system`, `user`, `result` or `body`.")
    tool: str = Field(default="", description="The tool of a `call` or a `result`.")
    path: str | None = Field(default=None, description="In JSON. `*` is any position in a list.")
    before: str = Field(default="", description="The text before it. Without any, it comes first.")
    after: str = Field(default="", description="The text after it. Without any, it comes last.")
    form: Form = Field(
        description="A `number` or a `word` may be another. The other forms may change their order."
    )
