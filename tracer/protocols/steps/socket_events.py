"""This module reads what a Responses or Realtime socket asks for, and how to take one up again."""

from tracer.model import jsonio
from tracer.model.jsonio import Json, JsonObject
from tracer.protocols.parts.fields import Fields, kind_of
from tracer.protocols.wire.sockets import SocketMessage

TURN_STARTS = "response.create"
_HOLDERS = {"session.update": "session", TURN_STARTS: "response"}


def has_turns(path: str) -> bool:
    return path.endswith(("/responses", "/realtime"))


def event_of(message: SocketMessage) -> JsonObject:
    value = jsonio.loads_or_none(message.data) if message.kind == "t" else None
    return value if isinstance(value, dict) else {}


def as_request(path: str, event: JsonObject) -> JsonObject | None:
    """Return a client's event in the JSON of the Responses API, if it has such a form."""
    fields = Fields(event)
    kind = fields.text("type") or ""
    if path.endswith("/responses"):
        return fields.extra() if kind == TURN_STARTS else None
    if not path.endswith("/realtime"):
        return None
    # The server echoes an item's id and a response's metadata, so here they count.
    if kind == "conversation.item.create" and (item := fields.object("item")):
        return {"input": [item], "event": {"type": kind, "id": item.get("id"), **fields.extra()}}
    if kind in _HOLDERS:
        held = fields.object(_HOLDERS[kind]) or {}
        return {**held, "event": {"type": kind, "metadata": held.get("metadata"), **fields.extra()}}
    return None


def _spoken_as_text(item: JsonObject) -> JsonObject:
    parts = [
        {"type": "output_text", "text": kind_of(part, "transcript")}
        if "audio" in kind_of(part)
        else part
        for part in Fields(item).items("content")
    ]
    return {**item, "content": parts} if parts else item


def realtime_history(played: list[SocketMessage]) -> list[JsonObject] | None:
    """Return the events that bring a new Realtime session to this point, with no new answer.

    There are none once speech has been answered, since the server would answer it again.
    """
    events: list[Json] = []
    spoke = False
    for message in played:
        kind = kind_of(event := event_of(message))
        if message.from_client and kind != TURN_STARTS:
            spoke = spoke or kind == "input_audio_buffer.append"
            events.append(event)
        elif kind == "response.done":
            if spoke:
                return None
            said = (i for i in Fields(event.get("response")).items("output") if isinstance(i, dict))
            events += [
                {"type": "conversation.item.create", "item": _spoken_as_text(i)} for i in said
            ]
    return events
