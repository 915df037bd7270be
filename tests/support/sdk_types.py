"""Checks of a request's body against the types of each provider's own SDK."""

import collections.abc
import types
import typing
from functools import cache

import pydantic
import typing_extensions


@cache
def _fields(kind):
    """The SDKs postpone their annotations, so `__required_keys__` does not know what is needed."""
    hints = typing_extensions.get_type_hints(kind, include_extras=True)
    needed = {key for key, hint in hints.items() if typing.get_origin(hint) is typing.Required}
    return typing_extensions.get_type_hints(kind), needed


def faults(value, kind, place="body"):
    """Unlike pydantic, this knows no coercion, no unknown key and no list that is checked later."""
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if kind in (object, typing.Any):
        return []
    if origin is typing.Annotated:
        return faults(value, inner[0], place)
    if origin in (typing.Union, types.UnionType):
        found = [faults(value, each, place) for each in inner]
        return [] if not all(found) else max(found, key=lambda f: (f[0].count("."), -len(f)))
    if origin is typing.Literal:
        return [] if value in inner else [f"{place} is not one of {inner}"]
    is_model = isinstance(kind, type) and issubclass(kind, pydantic.BaseModel)
    if isinstance(value, dict) and (is_model or typing_extensions.is_typeddict(kind)):
        if is_model:
            hints = {name: field.annotation for name, field in kind.model_fields.items()}
            needed = {name for name, field in kind.model_fields.items() if field.is_required()}
        else:
            hints, needed = _fields(kind)
        found = [f"{place} lacks {key}" for key in needed - value.keys()]
        found += [f"{place} has an unknown {key}" for key in value.keys() - hints.keys()]
        known = value.keys() & hints.keys()
        return found + [
            f for key in known for f in faults(value[key], hints[key], f"{place}.{key}")
        ]
    if origin in (dict, collections.abc.Mapping) and isinstance(value, dict):
        return [f for key in value for f in faults(value[key], inner[1], f"{place}.{key}")]
    if origin and len(inner) == 1 and isinstance(value, list):
        return [f for n, item in enumerate(value) for f in faults(item, inner[0], f"{place}.{n}")]
    fits = type(value) is kind or (kind is float and type(value) is int)
    return [] if fits else [f"{place} is not {kind}"]


def _openai_chat(body):
    from openai.types.chat.completion_create_params import CompletionCreateParams

    return faults(body, CompletionCreateParams)


def _openai_responses(body):
    from openai.types.responses.response_create_params import ResponseCreateParams

    return faults(body, ResponseCreateParams)


def _anthropic(body):
    from anthropic.types.message_create_params import MessageCreateParams

    # The SDK sends these only through `extra_body`, for the models and servers that take them.
    own = {key: value for key, value in body.items() if key not in ("temperature", "top_p")}
    return faults(own, MessageCreateParams)


def _gemini(body):
    from google.genai import types as genai

    config = {key: value for key, value in body.items() if key != "contents"}
    genai.GenerateContentConfig.model_validate(config.pop("generationConfig", {}) | config)
    parts = [part for turn in body["contents"] for part in genai.Content.model_validate(turn).parts]
    results = [part.function_response for part in parts if part.function_response]
    return [
        "a result lacks its name or response" for r in results if not r.name or r.response is None
    ]


@cache
def _converse_input():
    import botocore.session

    service = botocore.session.get_session().get_service_model("bedrock-runtime")
    return service.operation_model("Converse").input_shape


def _bedrock(body):
    from botocore.validate import ParamValidator

    errors = ParamValidator().validate({"modelId": "m", **body}, _converse_input())
    return errors.generate_report().splitlines()


def _ollama(body):
    from ollama._types import ChatRequest, Message

    ChatRequest.model_validate(body | {"messages": [Message(**each) for each in body["messages"]]})
    return [f"body has an unknown {key}" for key in body.keys() - ChatRequest.model_fields.keys()]


def _cohere(body):
    from cohere.v2.client import V2Client

    hints = typing.get_type_hints(V2Client.chat) | {"stream": bool}
    return [f for key in body for f in faults(body[key], hints.get(key), key)]


CHECKS = {
    "openai-chat": _openai_chat,
    "openai-responses": _openai_responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "bedrock-converse": _bedrock,
    "ollama": _ollama,
    "cohere": _cohere,
}


def blanks(value, place="body"):
    """Find what the types allow but providers refuse: an empty block of text, or an empty turn."""
    if isinstance(value, list):
        return [f for n, item in enumerate(value) for f in blanks(item, f"{place}.{n}")]
    if not isinstance(value, dict):
        return []
    is_a_turn = value.get("role") not in (None, "tool") and not value.get("tool_calls")
    said = value.get("content") or value.get("parts") or value.get("images")
    if value.get("text") == "" or (is_a_turn and not said):
        return [f"{place} is empty"]
    return [f for key, item in value.items() for f in blanks(item, f"{place}.{key}")]
