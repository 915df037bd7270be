"""This module flattens messages into items, in which two spellings of one thing are equal."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from operator import is_
from typing import Literal, NamedTuple

from tracer.model import jsonio
from tracer.model.jsonio import Json
from tracer.model.messages import (
    Media,
    Message,
    Opaque,
    Part,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    derived,
)

# Under these keys lies the user's own data, where null is a value and no field is a marker.
_USER_DATA = frozenset(
    {
        "args",
        "arguments",
        "data",
        "documents",
        "format",
        "guided_json",
        "input",
        "inputSchema",
        "input_schema",
        "json",
        "parameters",
        "response",
        "responseJsonSchema",
        "responseSchema",
        "schema",
        "variables",
    }
)
_UNSTEADY = 6


class Rules(NamedTuple):
    """The rules say how much of a message counts when it is compared.

    `strict` keeps all but spelling, the fields that are `ignored` at any depth, and the paths of
    `bookkeeping` in a message or a part. `portable` keeps what every protocol can say. `loose` also
    lets white space at the edges of a text go.
    """

    level: Literal["strict", "portable", "loose"]
    ignored: frozenset[str] = frozenset()
    bookkeeping: frozenset[str] = frozenset()


PORTABLE = Rules("portable", frozenset({"cache_control"}))
LOOSE = Rules("loose", PORTABLE.ignored)


def digest_of(*texts: str) -> bytes:
    joined = "".join(f"{len(text)}:{text}" for text in texts)
    return hashlib.sha256(joined.encode("utf-8", "surrogatepass")).digest()[:16]


@dataclass(slots=True)
class Item:
    kind: str
    """The kind is a role for plain text, or `reasoning`, `call`, `result`, `media` and so on."""
    name: str = ""
    text: str = ""
    detail: str = ""
    """The detail holds the remaining fields that count, as JSON."""
    call_id: str | None = None
    digest: bytes = field(init=False)
    """The digest covers every field but `call_id`."""

    def __post_init__(self) -> None:
        self.digest = digest_of(self.kind, self.name, self.text, self.detail)


class Placed(NamedTuple):
    """An item has a place in a conversation, where a result also says which call it answers."""

    item: Item
    link: str = ""
    call: Item | None = None


type Placer = Callable[[list[Message], Rules], list[Placed]]


def prune(value: Json, ignored: frozenset[str] = frozenset()) -> Json:
    """Return `value` without those of the protocol's own fields that are null or ignored."""
    if isinstance(value, list):
        return [prune(child, ignored) for child in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for key, child in value.items():
        if child is None or key in ignored:
            continue
        # `format` is a schema for Ollama, but holds one under `schema` for the others.
        holds_a_schema = key == "format" and isinstance(child, dict) and "schema" in child
        own = key not in _USER_DATA or holds_a_schema
        pruned = prune(child, ignored) if own else child
        # An empty object may switch a feature on. One that held only ignored fields does not.
        if pruned != {} or not child.keys() & ignored:
            kept[key] = pruned
    return kept


def without(value: Json, paths: Iterable[str]) -> Json:
    """Return `value` less the fields at dotted paths. `*` is any key or position, and a path that
    ends in `=VALUE` holds only where the field has that value."""
    for path in paths:
        keys, _, only = path.partition("=")
        if isinstance(value, list) or keys[:1] == "*" or keys.partition(".")[0] in value:
            value = _without(value, keys.split("."), only)
    return value


def _without(value: Json, path: list[str], only: str) -> Json:
    if not isinstance(value, dict | list):
        return value
    kept = {}
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        if path[0] not in ("*", str(key)):
            kept[key] = child
        elif path[1:]:
            if (rest := _without(child, path[1:], only)) != {}:
                kept[key] = rest
        elif only and only != (child if isinstance(child, str) else jsonio.canonical(child)):
            kept[key] = child
    return kept if isinstance(value, dict) else list(kept.values())


def respelled(text: str) -> str:
    """Return `text` in canonical spelling if it is a JSON object or array, and else as it is."""
    if text.lstrip()[:1] not in ("{", "["):
        return text
    value = jsonio.loads_or_none(text)
    return text if value is None else jsonio.canonical(value)


def is_observation(text: str) -> bool:
    """Say whether a user's text is really a tool's result, as in a ReAct loop."""
    return text.lstrip()[:12].lower() == "observation:"


def items_of(message: Message, rules: Rules) -> list[Item]:
    make = _strict if rules.level == "strict" else _portable
    return derived(message, rules, lambda message: list(make(message, rules)))


def _detail(rules: Rules, extra: Json = None, **known: Json) -> str:
    fields = {name: value for name, value in known.items() if value}
    if extra and (extra := prune(without(extra, rules.bookkeeping), rules.ignored)):
        fields["extra"] = extra
    return jsonio.canonical(fields) if fields else ""


def _strict(message: Message, rules: Rules) -> Iterator[Item]:
    # The first item carries what belongs to the message, and so marks where a message starts.
    own = prune(without(message.extra, rules.bookkeeping), rules.ignored)
    own |= {} if message.parts or not message.id else {"id": message.id}
    opening: Json = {"message": {"role": message.role, "name": message.name, **own}}
    answered = {result.call_id for result in message.tool_results if result.parts}
    for part in message.parts or [Text()]:
        marks = opening | {"held": _reference(part, answered)}
        yield _strict_part(part, message.role, rules, marks)
        opening = {}


def _reference(part: Part, answered: set[str | None]) -> Json:
    """Return a part's id where it counts: where it stands for what only the server holds."""
    if isinstance(part, ToolCall) and part.provider_run:
        return None if part.id in answered else part.id
    unsigned = isinstance(part, Reasoning) and not part.signature
    nameless = isinstance(part, ToolCall) and not part.name
    empty = isinstance(part, ToolResult) and not (part.call_id or part.parts)
    return part.extra.get("id") if unsigned or nameless or empty else None


def _strict_part(part: Part, role: str, rules: Rules, marks: Json) -> Item:
    def detail(**known: Json) -> str:
        return _detail(rules, part.extra, **marks, **known)

    match part:
        case Text():
            kind = detail(refusal=part.refusal, cites=prune(part.citations))
            return Item(role, "", part.text, kind)
        case Reasoning():
            return Item("reasoning", "", part.text, detail(signature=part.signature))
        case Media():
            return _media(part, detail(type=part.media_type, name=part.name))
        case ToolCall():
            kind = detail(provider_run=part.provider_run, free_form=part.free_form)
            return Item("call", part.name, _arguments(part), kind, part.id)
        case ToolResult():
            inner = [_strict_part(child, "text", rules, {}) for child in part.parts]
            plain = len(inner) <= 1 and all(i.kind == "text" and not i.detail for i in inner)
            shape = None if plain else [[i.kind, i.name, i.detail] for i in inner]
            text = "\n".join(respelled(item.text) for item in inner)
            outcome = detail(is_error=part.is_error, parts=shape)
            return Item("result", part.name or "", text, outcome, part.call_id)
        case Opaque():
            return _opaque(part, rules.ignored, detail())


def _opaque(part: Opaque, ignored: frozenset[str], detail: str = "") -> Item:
    value = prune(part.value, ignored)
    if part.call_id:
        value = {key: child for key, child in value.items() if child != part.call_id}
    return Item("opaque", part.kind, jsonio.canonical(value), detail, part.call_id)


def _arguments(call: ToolCall) -> str:
    return call.arguments if call.free_form else respelled(call.arguments.strip() or "{}")


def _media(media: Media, detail: str = "") -> Item:
    where = media.url or media.file_id or ""
    if media.data is not None:
        where = f"{len(media.data) * 3 // 4} bytes, digest {digest_of(media.data).hex()}"
    return Item("media", media.kind, where, detail)


def _portable(message: Message, rules: Rules) -> Iterator[Item]:
    parts = message.parts
    if message.role == "assistant":
        # Protocols split an answer's text differently, and some cannot put text after a call.
        said = "".join(part.text for part in parts if isinstance(part, Text))
        parts = [Text(text=said), *message.tool_calls]
    for part in parts:
        match part:
            case Text() if text := part.text.strip() if rules.level == "loose" else part.text:
                author = message.name if message.role == "user" else None
                yield Item(message.role, author or "", text)
            case Media():
                yield _media(part)
            case ToolCall():
                yield Item("call", part.name, _arguments(part), call_id=part.id)
            case ToolResult():
                media = [_media(child).text for child in part.parts if isinstance(child, Media)]
                detail = _detail(rules, media=media)
                yield Item("result", "", respelled(part.text), detail, part.call_id)
            case Opaque():
                yield _opaque(part, rules.ignored)


def conversation(messages: Iterable[Message], rules: Rules) -> list[Placed]:
    """Return the items of a history. Calls are numbered, so that ids may be renamed, and results
    that carry ids stand in the order of their calls."""
    placing = _Placement(rules)
    placing.add(messages)
    return placing.items()


@dataclass(slots=True)
class _Placement:
    """A placement holds the items of a conversation so far, and can take more messages."""

    rules: Rules
    placed: list[Placed] = field(default_factory=list)
    waiting: list[tuple[int, Item]] = field(default_factory=list)
    results: list[tuple[int, Placed]] = field(default_factory=list)
    others: dict[str, int] = field(default_factory=dict)
    calls: int = 0

    def copy(self) -> "_Placement":
        lists = [*self.placed], [*self.waiting], [*self.results]
        return _Placement(self.rules, *lists, {**self.others}, self.calls)

    def items(self) -> list[Placed]:
        return self.placed + self._settled()

    def _settled(self) -> list[Placed]:
        results, is_strict = self.results, self.rules.level == "strict"
        if len(results) > 1 and (not is_strict or all(r.item.call_id for _, r in results)):
            results = sorted(results, key=lambda result: result[0])
        return [result for _, result in results]

    def add(self, messages: Iterable[Message]) -> None:
        rules, placed, results, others = self.rules, self.placed, self.results, self.others
        for message in messages:
            for item in items_of(message, rules):
                if item.kind == "result":
                    named = message.tool_results[0].name if not item.call_id else None
                    number, call = _answered(self.waiting, item.call_id, named)
                    link = f"#{number}" if call else item.call_id or ""
                    results.append((number, Placed(item, link, call)))
                    continue
                if results:
                    placed += self._settled()
                    results.clear()
                if item.kind == "call":
                    self.calls += 1
                    self.waiting.append((self.calls, item))
                if item.kind == "opaque" and item.call_id:
                    placed.append(Placed(item, str(others.setdefault(item.call_id, len(others)))))
                else:
                    placed.append(Placed(item))


class Conversations:
    """This is `conversation` for a source's steps. Each extends an earlier one that began with
    the same messages, and shares its items."""

    def __init__(self) -> None:
        self._latest: dict[tuple[int, Rules], tuple[list[Message], _Placement]] = {}

    def __call__(self, messages: list[Message], rules: Rules) -> list[Placed]:
        # A system prompt may change at each step, and a cache marker moves along the last messages.
        start = next((n for n, message in enumerate(messages) if message.role != "system"), 0)
        opening = conversation(messages[:start], rules)
        steady = messages[start:-_UNSTEADY]
        if not steady or any(placed.item.kind != "system" for placed in opening):
            return conversation(messages, rules)
        done, placing = self._latest.get(key := (id(steady[0]), rules), ([], _Placement(rules)))
        if len(done) > len(steady) or not all(map(is_, done, steady)):
            done, placing = [], _Placement(rules)
        placing.add(steady[len(done) :])
        self._latest[key] = steady, placing
        (placing := placing.copy()).add(messages[-_UNSTEADY:])
        return opening + placing.items()


def _answered(
    waiting: list[tuple[int, Item]], call_id: str | None, name: str | None
) -> tuple[int, Item | None]:
    """Take the call that a result answers: by id, or where there is none by name and order."""
    for position, (_, call) in enumerate(waiting):
        if call.call_id == call_id if call_id and call.call_id else name in (None, call.name):
            return waiting.pop(position)
    return 0, None
