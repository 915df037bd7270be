"""A script is a list of answers that a person wrote, each with the requests that it may answer."""

from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, model_validator

from tracer.errors import FormatError, explain
from tracer.model.jsonio import Json
from tracer.model.messages import Typed
from tracer.protocols.edits.answer import Answer, AnswerCall, AnswerError, AnswerUsage

type Texts = Annotated[list[str], BeforeValidator(lambda it: [it] if isinstance(it, str) else it)]


class When(Typed):
    contains: Texts = []
    system: Texts = []
    model: str | None = None
    offers: Texts = []
    result_of: Texts = []


class Scripted(Answer):
    value: Any = Field(default=None, alias="json")
    times: int = Field(default=1, ge=1, strict=True)
    when: When = When()
    unoffered: bool = False
    """The answer is meant to call a tool that the request does not offer."""

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, given: Any) -> Any:
        given = {"text": given} if isinstance(given, str) else given
        if isinstance(given, dict) and isinstance(error := given.get("error"), int | str | dict):
            error = {"status": error} if isinstance(error, int) else error
            error = {"message": error} if isinstance(error, str) else error
            return given | {"error": {"message": "A scripted error.", **error}}
        return given

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        said = self.text, self.reasoning, self.refusal, self.tool_calls or None, self.error
        if self.has_json and (self.text is not None or self.tool_calls):
            raise ValueError("`json` goes with neither `text` nor `tool_calls`")
        if not self.has_json and all(each is None for each in said):
            raise ValueError("an answer needs `text`, `json`, `reasoning`, `tool_calls` or `error`")
        return self

    @property
    def has_json(self) -> bool:
        return "value" in self.model_fields_set


class _Script(Typed):
    script: list[Scripted]


_INNER: dict[object, type[BaseModel]] = {
    "when": When,
    "tool_calls": AnswerCall,
    "tools": AnswerCall,
    "never": AnswerCall,
    "error": AnswerError,
    "usage": AnswerUsage,
}
_MEANT = {"arguments": "args", "input": "args", "content": "text", "repeat": "times"}


def with_nearest_key(error: ValidationError, model: type[BaseModel]) -> str:
    """Explain an error. If a key of `model` is misspelt, name the right one."""
    errors = error.errors()
    # A misspelt key also leaves the right one missing, which tells less.
    unknown = next((each for each in errors if each["type"] == "extra_forbidden"), None)
    if unknown is None:
        return explain(error)
    *above, key = unknown["loc"]
    model = next((_INNER[each] for each in reversed(above) if each in _INNER), model)
    keys = [field.alias or name for name, field in model.model_fields.items()]
    meant = _MEANT.get(str(key), "")
    [nearest] = [meant] if meant in keys else get_close_matches(str(key), keys, 1, 0)
    place = "".join(f"[{n}]" if isinstance(n, int) else f".{n}" for n in unknown["loc"])
    return f"{place.lstrip('.')} is not a known key. The nearest is `{nearest}`"


def parsed(script: Json) -> list[Scripted]:
    try:
        return _Script.model_validate({"script": script}).script
    except ValidationError as error:
        raise FormatError(with_nearest_key(error, Scripted)) from None
