"""This page lets the user of `tracer replay --step --ui` decide on each waiting request."""

from typing import Any

from datasette import Request, Response
from pydantic import ValidationError

from tracer.errors import TracerError, explain
from tracer.inspector.site import Site
from tracer.inspector.views import feeds
from tracer.matching.text_diff import word_diff
from tracer.model import jsonio
from tracer.model.jsonio import JsonObject
from tracer.model.messages import Message, Part, ToolResult
from tracer.options import FAULT_KINDS
from tracer.replay.stepper import Command, Pause
from tracer.server.asgi import Receive, Send
from tracer.upstreams import NOWHERE

_MOST_EARLIER = 40
_NO_REPLAY = "No replay stops here. Start one with tracer replay --step --ui."


async def show(site: Site, request: Request) -> Response:
    return await site.page("step", request, lambda db: {})


async def feed(site: Site, request: Request, receive: Receive, send: Send) -> Response | None:
    """Stream events that each list all waiting requests, and send each one's markup only once."""
    if (stepper := site.stepper) is None:
        return Response.text(_NO_REPLAY, 404)
    sent: set[int] = set()

    def card(pause: Pause) -> str | None:
        if pause.id in sent:
            return None
        sent.add(pause.id)
        return site.render("pause", request, **_shown(pause))

    async def changes(seen: int) -> tuple[int, JsonObject] | None:
        if (revision := stepper.revision) == seen:
            return None
        waiting = [
            {"id": pause.id, "abandoned": pause.abandoned, "html": card(pause)}
            for pause in stepper.waiting
        ]
        return revision, {"waiting": waiting, "decided": stepper.decided}

    await feeds.feed(changes, 0, receive, send)
    return None


async def decide(site: Site, request: Request) -> Response:
    if (stepper := site.stepper) is None:
        return Response.text(_NO_REPLAY, 404)
    if request.method != "POST":
        return Response.text("POST a command.", 405)
    # Stricter than the guard, which lets in the sites of the setting allow_origins.
    if request.headers.get("origin") != f"{request.scope['scheme']}://{request.host}":
        return Response.text("Only the page itself may decide. Use POST /_tracer/step.", 403)
    try:
        stepper.decide(Command.model_validate(jsonio.loads(await request.post_body())))
    except ValidationError as error:
        return Response.text(explain(error), 400)
    except TracerError as error:
        return Response.text(str(error), 400)
    return Response.text("Decided.")


def _shown(pause: Pause) -> dict[str, Any]:
    step, added = pause.step, pause.added
    earlier = pause.history[: len(pause.history) - len(added)]
    left_out = max(0, len(earlier) - _MOST_EARLIER)
    names = {call.id: call.name for said in pause.history for call in said.tool_calls if call.id}

    def labelled(messages: list[Message]) -> list[Message]:
        return [piece for message in messages for piece in _by_result(message, names)]

    return {
        "pause": pause,
        "asked": step.request,
        "earlier": labelled(earlier[left_out:]),
        "left_out": left_out,
        "added": labelled(added),
        "response": None if pause.miss else step.response,
        "answer": pause.answer.model_dump(exclude_none=True),
        "places": [
            (change, word_diff(change.old or "", change.new or ""))
            for change in (pause.miss.places if pause.miss else ())
        ],
        "upstream": None if pause.host == NOWHERE else pause.host,
        "fault_kinds": FAULT_KINDS,
    }


def _by_result(message: Message, names: dict[str, str]) -> list[Message]:
    """Split each tool result off as a message of its own, named for the tool that gave it."""
    results = []
    for part in message.tool_results:
        name = part.name or names.get(part.call_id or "")
        # The message's heading names the tool, so the part needs none of its own.
        shown = part.replace(name=None, call_id=None) if name else part
        results.append(Message(role="tool", name=name, parts=[shown]))
    rest: list[Part] = [part for part in message.parts if not isinstance(part, ToolResult)]
    if not results or message.role == "assistant":
        return [message]
    return [*results, Message(role=message.role, parts=rest)] if rest else results
