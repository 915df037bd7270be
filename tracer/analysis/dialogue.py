"""A dialogue shows a source as a replay compares it, with no ids, times or costs."""

from collections.abc import Iterator

from tracer.matching.entries import Entry
from tracer.matching.library import Library
from tracer.matching.routes import call_name
from tracer.model import jsonio
from tracer.model.canonical import PORTABLE, Item, Placed, conversation, items_of
from tracer.model.messages import Response, ToolCall

type Line = tuple[str, str]
"""A line is a label and its text. A step's heading has no text."""

_SETTINGS = ("protocol", "model", "header", "query", "parameter", "tool", "system")


def _lines(item: Item) -> Iterator[Line]:
    if item.kind == "tool":
        definition = jsonio.loads(item.text)
        yield f"tool {item.name}:", definition["description"] or "(no description)"
        if definition["parameters"]:
            yield "  takes:", jsonio.dumps(definition["parameters"])
    elif item.kind == "call":
        yield "→", f"{item.name}({item.text})"
    else:
        label = "←" if item.kind == "result" else f"{item.kind} {item.name}".strip() + ":"
        yield label, item.text or '""'


def _answer(entry: Entry) -> Iterator[Line]:
    response = entry.step.response or Response()
    if response.reasoning:
        yield "reasoning:", response.reasoning
    for part in response.message.parts:
        if isinstance(part, ToolCall) and part.provider_run:
            yield "→", f"{part.name}({part.arguments}) (run by the provider)"
    for choice in response.choices:
        for item in items_of(choice.message, PORTABLE):
            yield from _lines(item)
    if error := entry.step.error:
        yield "error:", error.message
    elif response.finish_reason not in (None, "stop", "tool_calls"):
        yield "finish:", str(response.finish_reason)


def _other(entry: Entry) -> Iterator[Line]:
    exchange = entry.step.exchange
    if tool := entry.step.tool:
        yield str(tool), ""
        yield "parameters:", jsonio.dumps(tool.params)
        yield ("error:", tool.error) if tool.error else ("result:", tool.text or '""')
        return
    yield f"{call_name(entry.step)} → {exchange.http_status}", ""
    for label, body in (("sent:", exchange.request_body), ("got:", exchange.response_body)):
        if body:
            yield label, body.decode(errors="replace")


def dialogue_of(library: Library) -> Iterator[Line]:
    """Yield the lines. Each step shows only what it adds to, or changes in, the steps before."""
    settings: dict[bytes, Item] = {}
    told: set[int] = set()

    def untold(history: list[Placed]) -> Iterator[Item]:
        so_far = 0
        for item in (placed.item for placed in history if placed.item.kind != "system"):
            if (so_far := hash((so_far, item.digest))) not in told:
                told.add(so_far)
                yield item

    for entry in library.entries:
        if not (request := entry.request):
            yield from _other(entry)
            continue
        title = f"step {entry.number}" if entry.number else "a tool's own step"
        yield title + " (accepted)" * entry.step.exchange.accepted, ""
        now = {p.item.digest: p.item for p in entry.key.items if p.item.kind in _SETTINGS}
        names = {(item.kind, item.name) for item in now.values()}
        for item in settings.values():
            if (item.kind, item.name) not in names:
                yield "no longer sent:", f"{item.kind} {item.name}".strip()
        changed = [item for digest, item in now.items() if digest not in settings]
        for item in [*changed, *untold(conversation(request.messages, PORTABLE))]:
            yield from _lines(item)
        settings = now
        yield from _answer(entry)
        answer = (entry.step.response or Response()).message
        list(untold(conversation([*request.messages, answer], PORTABLE)))
