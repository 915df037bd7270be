"""A finding is a sign that something went wrong in a run. A healthy run has none.

The same call is a loop if it gets the same result twice. If the results differ only in a time it
takes three calls, and if they differ only in numbers, ten. A loop is reported once, at the first
call that repeats.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile
from typing import Any

from tracer.analysis.links import Link
from tracer.matching.differences import Difference, call_text, describe, differences
from tracer.matching.keys import tool_item
from tracer.matching.text_diff import brief, shorten
from tracer.model import jsonio
from tracer.model.canonical import LOOSE, Item, Placed, Rules, conversation, respelled
from tracer.model.messages import Message, Opaque, Request, Tool, ToolCall, ToolResult
from tracer.model.runs import Finding
from tracer.protocols.codec import Codec
from tracer.protocols.parts.common import split_system
from tracer.protocols.parts.options import read_options
from tracer.protocols.steps.step import Step

LONG_RUN = 40
_LONG_LOOP = 10
_CLOCK = re.compile(
    r"\d{4}-\d\d-\d\d|\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?|\b1\d{9,18}(?:\.\d+)?\b"
    r"|\b\d{1,9}(?:\.\d+)? ?(?:ms|s|sec|seconds?)\b"
)
_HOLDING_TOOLS = frozenset({"cachedContent", "prompt", "promptVariables"})


def _found(kind: str, message: str) -> Finding:
    return Finding(kind=kind, message=message)


def called(name: str, arguments: str) -> str:
    return call_text(Item("call", name, respelled(arguments.strip() or "{}")))


def never_answered(name: str, arguments: str) -> Finding:
    return _found("unanswered_call", f"{called(name, arguments)} never got a result")


def result_without_call(result: ToolResult) -> Finding:
    named = shorten(result.call_id or result.name or "a tool", 60)
    return _found("orphan_result", f"A result for {named} answers no call")


def _without_digits(text: str) -> bytes:
    return text.encode("utf-8", "replace").translate(None, b"0123456789")


def loop_in(results: list[tuple[int, str]], latest: str) -> tuple[list[int], str] | None:
    """Find, among the steps and results of one call, those that got nowhere and how that shows.

    The less alike the results are, the more it takes, since it may be a poll that is getting on.
    """
    same = [step for step, text in results if text == latest]
    outline = _without_digits(latest)
    alike = [(step, text) for step, text in results if _without_digits(text) == outline]
    if len(alike) > len(same):
        if len(alike) >= _LONG_LOOP:
            return [step for step, _ in alike], "results that differ only in numbers"
        timeless = _CLOCK.sub("", latest)
        steps = [step for step, text in alike if _CLOCK.sub("", text) == timeless]
        if len(steps) > max(2, len(same)):
            return steps, "results that differ only in the time"
    return (same, "the same result") if len(same) > 1 else None


def repeated(
    name: str, arguments: str, times: int, first: int, last: int, likeness: str
) -> Finding:
    steps = f"in step {first}" if first == last else f"steps {first} to {last}"
    how = f"{times} times, {steps}, with {likeness}"
    return _found("repeated_call", f"{called(name, arguments)} was called {how}")


def long_run() -> Finding:
    return _found("long_run", f"The run went past {LONG_RUN} steps")


def tool_error(name: str, arguments: str, result: ToolResult, guessed: bool = False) -> Finding:
    said = brief(result.text, 160)
    failed = "seems to have failed" if guessed else "failed"
    return _found("tool_error", f"{called(name, arguments)} {failed}: {said}")


def expects_results(codec: Codec, request: Request) -> bool:
    """Say whether calls expect results. A forced one is often just for structured output."""
    options = read_options(codec.spellings, request.parameters)
    return not options.keys() & {"forced_tool", "must_call"}


@lru_cache(maxsize=256)
def _validator(schema_text: str) -> Any:
    import jsonschema
    import referencing

    # Gemini's types are in upper case. The empty registry keeps a $ref from being fetched.
    text = re.sub(r'"type":"([A-Z]+)"', lambda match: match[0].lower(), schema_text)
    schema = jsonio.loads(text)
    kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    # A pattern comes from the traffic, and a bad one could run for hours.
    unchecked = dict.fromkeys(("pattern", "patternProperties"), lambda *arguments: iter(()))
    return jsonschema.validators.extend(kind, unchecked)(schema, registry=referencing.Registry())  # type: ignore[no-untyped-call]


def warm_up() -> None:
    """Load the validator now, so that no call has to wait for it."""
    _validator("{}")


def _breach(tool: Tool, args: dict[str, Any]) -> str | None:
    if not isinstance(tool.parameters, dict):
        return None
    try:
        errors = _validator(jsonio.dumps(tool.parameters)).iter_errors(args)
        real = (e for e in errors if not (e.instance is None and e.schema.get("nullable")))
        error = next(real, None)
    except Exception:
        # jsonschema raises all kinds on a wrong schema, which is no fault of the call.
        return None
    if error is None:
        return None
    place = ".".join(map(str, error.absolute_path))
    said = shorten(error.message, 200)
    return f"{place}: {said}" if place else said


def _may_be_offered_elsewhere(call: ToolCall, request: Request) -> bool:
    """Say whether a tool may come from a search, a namespace, or something the server holds."""
    if not request.tools and request.parameters.keys() & _HOLDING_TOOLS:
        return True
    others = [part.value for m in request.messages for part in m.parts if isinstance(part, Opaque)]
    others += [tool.extra for tool in request.tools if tool.kind != "function"]
    return jsonio.dumps(call.name) in jsonio.dumps(others)


def in_answer(step: Step, request: Request) -> Iterator[Finding]:
    """Yield the findings in an answer. `request` has the tools on offer, even server-held ones."""
    response = step.response
    if response is None or step.status not in ("complete", "failed"):
        return
    cuts = {"length": "the token limit", "content_filter": "a content filter"}
    if cause := cuts.get(response.finish_reason or ""):
        yield _found("cut_short", f"The answer was cut by {cause}")
    tools = {tool.name: tool for tool in request.tools}
    for call in response.tool_calls if step.status == "complete" else ():
        name, args = shorten(call.name, 60), call.args
        if call.name not in tools and not _may_be_offered_elsewhere(call, request):
            yield _found("unknown_tool", f"{name} was called, but was not offered")
        tool = tools.get(call.name)
        if args is None and not call.free_form:
            yield _found("bad_arguments", f"The arguments of {name} are {call.args_error}")
        elif args is not None and tool and (breach := _breach(tool, args)):
            yield _found("schema_violation", f"The arguments of {name} break its schema: {breach}")


def _only_gains_defaults(old: Placed | None, new: Placed | None) -> bool:
    """Say whether a call only gains arguments, as when a client echoes its schema's defaults."""
    if not (old and new and old.item.kind == "call" and old.item.name == new.item.name):
        return False
    was, now = (jsonio.loads_or_none(side.item.text) for side in (old, new))
    return isinstance(was, dict) and isinstance(now, dict) and now | was == now


def _first_change(old: list[Placed], new: list[Placed]) -> str | None:
    changes = (change for change in differences(old, new) if not _only_gains_defaults(*change))
    change: Difference | None = next(changes, None)
    return "\n".join(describe(*change)) if change else None


def _prefix(request: Request, rules: Rules) -> list[Placed]:
    system = takewhile(lambda message: message.role == "system", request.messages)
    return [Placed(tool_item(tool, rules)) for tool in request.tools] + conversation(system, rules)


def since_parent(
    codec: Codec, before: Request, answer: Message, request: Request, link: Link
) -> Iterator[Finding]:
    """Yield findings on what `request` changed of the one before it, whose answer was `answer`."""
    rules = Rules("strict", codec.cache_markers)
    old, new = _prefix(before, rules), _prefix(request, rules)
    held = link.reason == "server-held history"
    inherited = held and not (old and new)
    if held and not any("instructions" in message.extra for message in before.messages[:1]):
        # The server still holds a system message that was sent as part of the history.
        old = old if len(new) > len(request.tools) else old[: len(before.tools)]
    comparable = before.model == request.model and not inherited
    change = _first_change(old, new) if comparable and old != new else None
    if link.rewritten:
        was = conversation([*split_system(before.messages)[1], answer], LOOSE)
        now = conversation(split_system(request.messages[: link.first_new])[1], LOOSE)
        if rewrite := _first_change(was, now):
            yield _found("history_rewritten", f"The history was rewritten: {rewrite}")
        # The answer was not yet in any cache, so only a change before it breaks one.
        sent = conversation(split_system(before.messages)[1], LOOSE)
        change = change or _first_change(sent, now[: len(sent)])
    if change:
        yield _found("cache_prefix_broken", f"The prompt cache's prefix broke at: {change}")
