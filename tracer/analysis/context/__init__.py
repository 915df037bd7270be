"""This package shows what fills the context: each step's input by source, and resending's cost.

Four bytes of text count as one token, and an image or a file as 1,000, before all are scaled to the
step's total. An item's cost is its share of each step's cost at the model's rates, and cached
tokens are taken to be those that were sent before. A stated cost for a model with no rates is
spread evenly over the tokens. Input that no request shows, such as the turns behind a response id,
is "held or added by the provider". A run that rewrites its history at most steps is slow to weigh,
since each such request is read whole.
"""

from collections import Counter
from collections.abc import Mapping
from itertools import batched

from tracer.analysis import figures
from tracer.analysis.context.walk import NAMES, Detail, Node, Piece, Sent, Walk
from tracer.matching.text_diff import brief
from tracer.model.messages import Model
from tracer.model.runs import Run
from tracer.protocols.parts.common import add
from tracer.settings import Price

__all__ = ["Context", "Detail", "StepInput", "context_of", "peaks"]

ESTIMATED = "Shares are estimates from the size of the text, scaled to each step's reported input."
_LARGEST = 10


class Share(Model):
    source: str
    tokens: int


class StepInput(Model):
    id: str
    number: int
    tokens: int
    reported: bool
    """This is false where the provider gave no count, so that the total is an estimate too."""
    cached_tokens: int | None
    sources: dict[str, int]


class Item(Model):
    source: str
    text: str
    """The text is the start of the item, or for a tool's definition the tool's name."""
    step: str
    """This step was the first of the run's to send the item."""
    tokens: int
    times_sent: int
    resent_tokens: int
    resend_cost: float | None
    cost_is_floor: bool


class UnusedTool(Model):
    name: str
    tokens: int
    times_sent: int
    cost: float | None
    cost_is_floor: bool


class Context(Model):
    run: str
    note: str
    tokens: int
    cached_tokens: int | None
    sources: list[Share]
    """The shares are summed over all the steps, and the largest comes first."""
    steps: list[StepInput]
    largest: list[Item]
    unused_tools: list[UnusedTool]


def _sendings(node: Node, tokens: int, rates: Price | None) -> tuple[Sent, Sent]:
    """Return how a step counts for what it sends first, and for what it resends from a cache."""
    step, usage, weight = node.step, node.step.usage, node.weight
    scale = tokens / weight if weight else 0
    if step.cost is None or not (usage.input_tokens and weight):
        sent = Sent(1, scale, 0, int(step.cost is None and step.status != "failed"))
        return sent, sent
    rates = rates if rates and rates.input else Price(input=1, output=1)
    read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
    read_rate = rates.input if rates.cache_read is None else rates.cache_read
    uncached = max(0, tokens - read - written) * rates.input
    uncached += written * (rates.input if rates.cache_write is None else rates.cache_write)
    at_the_rates = uncached + read * read_rate + (usage.output_tokens or 0) * rates.output
    share = step.cost / (at_the_rates or 1)
    new = scale * sum(size for piece, size in node.pieces if piece.step == step.id)

    def sending(count: float, cached: float) -> Sent:
        cost = cached * read_rate + (count - cached) * uncached / max(1, tokens - read)
        return Sent(1, scale, share * scale * cost / max(count, 1e-9), int(step.cost_is_floor))

    old = max(0, tokens - new)
    return sending(new, min(new, max(0, read - old))), sending(old, min(old, read))


def _shares(node: Node, tokens: int) -> dict[str, int]:
    """Return a step's tokens by their source, rounded so that they add up to `tokens`."""
    weights = node.history.copy()
    for piece, weight in node.head:
        weights[piece.source] += weight
    total, so_far, given, shares = sum(weights.values()), 0.0, 0, {}
    if not total:
        return {NAMES["provider"]: tokens} if tokens else {}
    for source, weight in weights.items():
        so_far += weight
        if share := round(tokens * so_far / total) - given:
            shares[source], given = share, given + share
    return shares


def _settle(node: Node, first: Sent, again: Sent) -> None:
    """Charge a step to its pieces. All the steps that continue it have been settled."""
    for piece, weight in node.pieces:
        if piece.step == node.step.id:
            piece.first.add(first, weight)
        elif weight:
            piece.again.add(again, weight)
    for piece in node.placed:
        piece.again.add(node.later, piece.weight)
    if node.parent:
        node.parent.later.add(node.later)
        node.parent.later.add(again)


def _item(piece: Piece) -> Item:
    times = piece.again.times + 1
    return Item(
        source=piece.source,
        text=brief(piece.text, 120),
        step=piece.step,
        tokens=round((piece.first.tokens + piece.again.tokens) / times),
        times_sent=times,
        resent_tokens=round(piece.again.tokens),
        resend_cost=piece.again.cost,
        cost_is_floor=bool(piece.again.unpriced),
    )


def _unused(piece: Piece) -> UnusedTool:
    sent = Sent(**vars(piece.first))
    sent.add(piece.again)
    return UnusedTool(
        name=piece.text,
        tokens=round(sent.tokens / sent.times),
        times_sent=sent.times,
        cost=sent.cost,
        cost_is_floor=bool(sent.unpriced),
    )


def context_of(run: Run, details: Mapping[str, Detail]) -> Context:
    """Break down a run's input. `details` go by step id, and equal tools should share one list."""
    walk = Walk(run, details)
    nodes = list(walk.nodes.values())
    reported = [node for node in nodes if node.step.usage.input_tokens]
    weight = sum(node.weight for node in reported)
    scale = sum(node.step.usage.input_tokens or 0 for node in reported) / weight if weight else 1
    steps = []
    totals: Counter[str] = Counter()
    for number, node in reversed(list(enumerate(nodes, 1))):
        usage = node.step.usage
        tokens = usage.input_tokens or round(node.weight * scale)
        _settle(node, *_sendings(node, tokens, details[node.step.id].rates))
        totals.update(shares := _shares(node, tokens))
        steps.append(
            StepInput(
                id=node.step.id,
                number=number,
                tokens=tokens,
                reported=bool(usage.input_tokens),
                cached_tokens=usage.cache_read_tokens,
                sources=shares,
            )
        )
    # A built-in tool's calls go by other names than the tool does.
    toolsets = {id(detail.tools): detail.tools for detail in details.values()}.values()
    own = {tool.name for tools in toolsets for tool in tools if tool.kind in ("function", "custom")}
    idle = own - {use.name for use in run.tool_calls}
    unused = [_unused(piece) for name, piece in walk.tools.items() if name in idle]
    note = ESTIMATED
    if unreported := len(nodes) - len(reported):
        note += f" For {figures.count(unreported, 'step')} none was reported: ~ marks an estimate."
    return Context(
        run=run.id,
        note=note,
        tokens=totals.total(),
        cached_tokens=add(*(step.cached_tokens for step in steps)),
        sources=[Share(source=source, tokens=tokens) for source, tokens in totals.most_common()],
        steps=steps[::-1],
        largest=sorted(map(_item, walk.pieces), key=lambda item: -item.tokens)[:_LARGEST],
        unused_tools=sorted(unused, key=lambda tool: -tool.tokens),
    )


def peaks(steps: list[StepInput], most: int) -> list[StepInput]:
    """Pick at most `most` steps for a chart: the largest of each stretch of the run."""
    stretches = batched(steps, -(-len(steps) // most) or 1)
    return [max(stretch, key=lambda step: step.tokens) for stretch in stretches]
