"""A walk finds the pieces that each step of a run sends, and weighs them roughly in tokens.

A step's input is its parent's, that one's answer, and what the step added. So an item is weighed
once, and a whole request is read only where that does not hold.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tracer.model import jsonio
from tracer.model.canonical import respelled
from tracer.model.messages import (
    Media,
    Message,
    Opaque,
    Part,
    Reasoning,
    Request,
    Text,
    Tool,
    ToolCall,
    ToolResult,
)
from tracer.model.runs import Run, RunStep
from tracer.protocols.parts.common import split_system
from tracer.settings import Price

_BYTES_PER_TOKEN = 4
_TOKENS_PER_FILE = 1000
_TOKENS_AROUND_A_MESSAGE = 4
_FILE_IN_JSON = re.compile(r"[A-Za-z0-9+/=]{4000,}")
# What `changed_lines` leaves where it could not tell the whole of a change.
_CUT_SHORT = re.compile(r"^(?:.{2000}|… and )", re.MULTILINE)
NAMES = {
    "system": "system prompt",
    "tools": "tool definitions",
    "user": "user text",
    "answers": "answers",
    "provider": "held or added by the provider",
}


@dataclass
class Sent:
    """This is a sum over steps. `tokens` and `dollars` are for one unit of an item's weight."""

    times: int = 0
    tokens: float = 0
    dollars: float = 0
    unpriced: int = 0

    def add(self, other: "Sent", weight: float = 1) -> None:
        self.times += other.times
        self.tokens += other.tokens * weight
        self.dollars += other.dollars * weight
        self.unpriced += other.unpriced

    @property
    def cost(self) -> float | None:
        return None if self.unpriced and not self.dollars else self.dollars


@dataclass(eq=False)
class Piece:
    source: str
    text: str
    weight: float
    step: str = ""
    first: Sent = field(default_factory=Sent)
    again: Sent = field(default_factory=Sent)


@dataclass
class Node:
    step: RunStep
    parent: "Node | None"
    """The parent is the step whose history this one holds whole."""
    system: float
    placed: list[Piece]
    """These pieces are the history that the parent did not have."""
    history: defaultdict[str, float]
    keeps_system: bool = True
    """This says whether a provider that holds the history holds its system prompt too."""
    head: list[tuple[Piece, float]] = field(default_factory=list)
    """These pieces are no part of the history, and so are counted step by step."""
    later: Sent = field(default_factory=Sent)

    @property
    def pieces(self) -> list[tuple[Piece, float]]:
        return [*self.head, *((piece, piece.weight) for piece in self.placed)]

    @property
    def weight(self) -> float:
        return sum(self.history.values()) + sum(weight for _, weight in self.head)


class Detail(NamedTuple):
    """A detail holds what a run does not tell of one of its steps."""

    tools: Sequence[Tool]
    rates: Price | None
    read_request: Callable[[], Request]


def _weigh(text: str) -> float:
    return len(text.encode(errors="replace")) / _BYTES_PER_TOKEN


def _measured(part: Part) -> tuple[str, float]:
    match part:
        case Text() | Reasoning():
            return part.text, _weigh(part.text)
        case Media():
            return f"[{part.name or part.kind}]", _TOKENS_PER_FILE
        case ToolCall():
            text = f"{part.name}({respelled(part.arguments)})"
            return text, _weigh(text)
        case ToolResult():
            return _joined(part.parts)
        case Opaque():
            text, files = _FILE_IN_JSON.subn("…", jsonio.dumps(part.value))
            return text, _weigh(text) + files * _TOKENS_PER_FILE


def _joined(parts: Iterable[Part]) -> tuple[str, float]:
    measured = [*map(_measured, parts)]
    return " ".join(text for text, _ in measured), sum(weight for _, weight in measured)


class Walk:
    """A walk holds a run's steps in order, each with the pieces that it is the first to hold."""

    def __init__(self, run: Run, details: Mapping[str, Detail]) -> None:
        self._details = details
        self._rewritten = {f.step for f in run.findings if f.kind == "history_rewritten"}
        self._prefix_broke = {f.step for f in run.findings if f.kind == "cache_prefix_broken"}
        self._echoes_reasoning: bool | None = None
        self._toolsets: dict[int, list[tuple[Piece, float]]] = {}
        self._known: defaultdict[tuple[str, int], list[Piece]] = defaultdict(list)
        self.system = Piece(NAMES["system"], "", 0)
        self.tools: dict[str, Piece] = {}
        self.nodes: dict[str | None, Node] = {}
        for step in run.steps:
            self.nodes[step.id] = self._with_head(self._node(step))

    @property
    def pieces(self) -> list[Piece]:
        history = (piece for alike in self._known.values() for piece in alike)
        return [piece for piece in (self.system, *self.tools.values(), *history) if piece.step]

    def _node(self, step: RunStep) -> Node:
        parent = self.nodes.get(step.parent_id)
        if failed := self.nodes.get(step.retry_of):
            return self._grown(step, failed, failed.system, [])
        if parent and step.link_reason == "server-held history":
            request = self._details[step.id].read_request()
            system, added = self._split(request)
            system = system or parent.system * parent.keeps_system
            node = self._grown(step, parent, system, [parent.step.answer, *added])
        elif parent and self._only_adds(step, parent.step.answer):
            answer = parent.step.answer
            if not self._echoes_reasoning:
                answer = Message(parts=[p for p in answer.parts if not isinstance(p, Reasoning)])
            lines = (step.system_change or "").split("\n")
            growth = sum(_weigh(line[2:]) * (1 if line[:1] == "+" else -1) for line in lines)
            return self._grown(step, parent, max(0, parent.system + growth), [answer, *step.added])
        else:
            request = self._details[step.id].read_request()
            node = self._whole(step, request)
            if parent and parent.step.answer.reasoning:
                self._echoes_reasoning = any(message.reasoning for message in request.messages)
        node.keeps_system = not any("instructions" in m.extra for m in request.messages[:1])
        return node

    def _only_adds(self, step: RunStep, answer: Message) -> bool:
        told = step.system_change or step.tools_change
        return not (
            step.relation == "regeneration"
            or step.id in self._rewritten
            or (step.id in self._prefix_broke and not told)
            or _CUT_SHORT.search(step.system_change or "")
            or (step.added and step.added[0].role == "system")
            or (answer.reasoning and self._echoes_reasoning is None)
        )

    def _split(self, request: Request) -> tuple[float, list[Message]]:
        opening, rest = split_system(request.messages)
        text, weight = _joined(opening)
        self.system.text = self.system.text or text
        return weight, rest

    def _whole(self, step: RunStep, request: Request) -> Node:
        system, messages = self._split(request)
        node = self._grown(step, None, system, messages)
        held = request.previous_response_id or request.conversation_id
        if held or "cachedContent" in request.parameters:
            seen = node.weight + system + sum(weight for _, weight in self._tools_at(step))
            unseen = max(0, (step.usage.input_tokens or 0) - seen)
            piece = Piece(NAMES["provider"], "What came before this run", unseen)
            self._known[piece.source, 0].append(piece)
            node.placed.append(piece)
            node.history[piece.source] = unseen
        return node

    def _grown(
        self, step: RunStep, parent: Node | None, system: float, messages: list[Message]
    ) -> Node:
        node = Node(step, parent, system, [], defaultdict(float, parent.history if parent else {}))
        met: Counter[tuple[str, int]] = Counter()
        for source, text, size in self._contents(messages):
            weight = size + _TOKENS_AROUND_A_MESSAGE
            alike = self._known[key := (source, hash(text))]
            # A whole request holds old items again. In what a step adds, even a twin is new.
            position = len(alike) if parent else met[key]
            met[key] += 1
            if position == len(alike):
                alike.append(Piece(source, text[:400], weight))
            node.placed.append(alike[position])
            node.history[source] += weight
        return node

    def _contents(self, messages: list[Message]) -> Iterator[tuple[str, str, float]]:
        waiting: list[ToolCall] = []
        for message in messages:
            waiting += [part for part in message.parts if isinstance(part, ToolCall)]
            for result in message.tool_results:
                # Where an answer had no ids, clients make them up, and only the order tells.
                alike = (c for c in reversed(waiting) if c.id and c.id == result.call_id)
                if call := next(alike, waiting[0] if waiting else None):
                    waiting.remove(call)
                name = result.name or (call and call.name) or "unknown tool"
                yield f"{name} results", *_measured(result)
            if rest := [part for part in message.parts if not isinstance(part, ToolResult)]:
                source = {"assistant": NAMES["answers"], "tool": "unknown tool results"}
                yield source.get(message.role) or NAMES[message.role], *_joined(rest)

    def _tools_at(self, step: RunStep) -> list[tuple[Piece, float]]:
        tools = self._details[step.id].tools
        if id(tools) not in self._toolsets:
            loaded = (tool for tool in tools if not tool.extra.get("defer_loading"))
            self._toolsets[id(tools)] = [*map(self._definition, loaded)]
        return self._toolsets[id(tools)]

    def _definition(self, tool: Tool) -> tuple[Piece, float]:
        piece = self.tools.setdefault(tool.name, Piece(NAMES["tools"], tool.name, 0))
        return piece, _weigh(jsonio.dumps(tool.model_dump(exclude_defaults=True)))

    def _with_head(self, node: Node) -> Node:
        step = node.step
        node.head = [(self.system, node.system), *self._tools_at(step)]
        if any(use.call.provider_run for use in step.tool_calls):
            # What the provider's own tools found is billed as input, but was in no request.
            found = max(0, (step.usage.input_tokens or 0) - node.weight)
            node.head.append((Piece(NAMES["provider"], "", found), found))
        for piece, weight in node.pieces:
            if weight and not piece.step:
                piece.step = step.id
        return node
