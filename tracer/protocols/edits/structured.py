"""This module finds how a request asks for structured output: as text, or through a tool."""

import re

from tracer.model import jsonio
from tracer.model.jsonio import Json
from tracer.model.messages import Request, Tool
from tracer.protocols.codec import Codec
from tracer.protocols.edits.answer import Answer, AnswerCall
from tracer.protocols.parts.options import read_options

# pydantic-ai, the Vercel AI SDK, Google's ADK, Claude Code and smolagents name theirs so.
_FOR_OUTPUT = re.compile(r"final_result\w*|json|set_model_response|StructuredOutput|final_answer")


def _properties(tool: Tool) -> list[str]:
    found = jsonio.dig(tool.parameters, "properties")
    return [*found] if isinstance(found, dict) else []


def as_asked(codec: Codec, request: Request, value: Json) -> Answer:
    options = read_options(codec.spellings, request.parameters)
    tools = [tool for tool in request.tools if tool.name == options.get("forced_tool")]
    tools = tools or [tool for tool in request.tools if _FOR_OUTPUT.fullmatch(tool.name)]
    if not tools and options.get("must_call"):
        tools = [tool for tool in request.tools if tool.kind == "function"]
    if not tools:
        return Answer(text=jsonio.dumps(value))
    keys = set(value) if isinstance(value, dict) else set()
    # Frameworks put the tool for the output after the others.
    tool = min(reversed(tools), key=lambda tool: len(keys ^ {*_properties(tool)}))
    names = _properties(tool)
    is_wrapped = not isinstance(value, dict) or (names == ["response"] and "response" not in keys)
    args = {[*names, "response"][0]: value} if is_wrapped else value
    return Answer(tool_calls=[AnswerCall(name=tool.name, args=args)])
