"""A few parameters mean the same in every protocol, though each protocol spells them its way."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from tracer.model.jsonio import Json, JsonObject, dig, dumps, loads_or_none, merge, nest
from tracer.model.messages import Request

type Option = Literal[
    "max_tokens",
    "temperature",
    "top_p",
    "stop",
    "must_call",
    "must_not_call",
    "forced_tool",
    "json_output",
    "output_schema",
]


class Asked(NamedTuple):
    """This holds what a step sent, with whatever the provider held for it."""

    request: Request
    options: dict[Option, Json]


class Spelling(NamedTuple):
    """A spelling says where an option stands. An option's first is the one that is written."""

    option: Option
    path: str
    equals: Json = None
    """For an option that is on or off, this value turns it on."""
    beside: JsonObject | None = None
    """These fields, given by their dotted paths, are written beside the option."""
    listed: bool = False
    """The protocol wants a list of one."""
    as_text: bool = False
    """The protocol wants JSON in a string."""


def read_options(spellings: Iterable[Spelling], parameters: JsonObject) -> dict[Option, Json]:
    options: dict[Option, Json] = {}
    for spelling in spellings:
        value = dig(parameters, spelling.path)
        if spelling.listed and isinstance(value, list) and len(value) == 1:
            [value] = value
        if spelling.as_text and isinstance(value, str):
            value = loads_or_none(value)
        # Ollama has one field for both kinds of output.
        if spelling.option == "output_schema" and not isinstance(value, dict):
            continue
        if value is not None and spelling.equals in (None, value):
            options.setdefault(spelling.option, value if spelling.equals is None else True)
    if isinstance(options.get("stop"), str):
        options["stop"] = [options["stop"]]
    # The more particular option says all that the general one does.
    if "forced_tool" in options:
        options.pop("must_call", None)
    if "output_schema" in options:
        options.pop("json_output", None)
    return options


def write_options(spellings: Iterable[Spelling], options: dict[Option, Json]) -> JsonObject:
    parameters: JsonObject = {}
    left = dict(options)
    for spelling in spellings:
        if (value := left.pop(spelling.option, None)) is not None:
            value = [value] if spelling.listed else dumps(value) if spelling.as_text else value
            written = {spelling.path: value if spelling.equals is None else spelling.equals}
            parameters = merge(parameters, nest((spelling.beside or {}) | written))
    return parameters


SAMPLING = (Spelling("temperature", "temperature"), Spelling("top_p", "top_p"))
