"""This module shows in the terminal what fills a run's context."""

from tracer.analysis import figures
from tracer.analysis.context import Context, peaks
from tracer.analysis.figures import number, percent
from tracer.cli.output.screen import Screen
from tracer.matching.text_diff import shorten

_MOST_STEPS = 25
_BAR = 30


def show_context(screen: Screen, context: Context, full: bool) -> None:
    facts = [figures.count(len(context.steps), "step"), f"{number(context.tokens)} input tokens"]
    if context.cached_tokens is not None:
        facts.append(f"{percent(context.cached_tokens, context.tokens)} cached")
    screen.line((f"Context of {context.run}", "bold"), (" · ".join(["", *facts]), "dim"))
    screen.line((f"{context.note}\n", "dim"))
    rows = []
    for share in context.sources:
        part = percent(share.tokens, context.tokens)
        bar = round(_BAR * share.tokens / context.tokens)
        rows.append([shorten(share.source, 40), number(share.tokens), part, "█" * bar])
    screen.table(["source", "tokens", "share", ""], rows)
    _steps(screen, context, full)
    screen.line(("\nLargest items", "bold"))
    rows, room = [], max(12, min(60, screen.width - 70))
    for item in context.largest:
        sent = _sent(item.tokens, item.times_sent, item.resend_cost, item.cost_is_floor)
        rows.append([item.step, shorten(item.source, 30), *sent, shorten(item.text, room)])
    screen.table(["first in", "source", "tokens", "sent", "resending cost", "item"], rows, "item")
    if context.unused_tools:
        screen.line(("\nOffered but never called", "bold"))
        unused = context.unused_tools
        rows = [[t.name, *_sent(t.tokens, t.times_sent, t.cost, t.cost_is_floor)] for t in unused]
        screen.table(["tool", "tokens", "sent", "cost"], rows, "tool")
    screen.line()


def _sent(tokens: int, times: int, cost: float | None, is_floor: bool) -> list[str]:
    return [number(tokens), f"×{times:,}", figures.cost(cost, is_floor)]


def _steps(screen: Screen, context: Context, full: bool) -> None:
    steps = context.steps if full else peaks(context.steps, _MOST_STEPS)
    screen.line(("\nEach step's input", "bold"))
    if len(steps) < len(context.steps):
        screen.line(("The largest step of each stretch of the run. --full shows all.", "dim"))
    room = max(1, (screen.width - 36) // 14)
    named = [share.source for share in context.sources[: room if full else min(room, 7)]]
    others = ["others"] if len(named) < len(context.sources) else []
    rows = []
    for step in steps:
        shares = [step.sources.get(source, 0) for source in named]
        shares += [step.tokens - sum(shares)] * len(others)
        total = ("" if step.reported else "~") + number(step.tokens)
        cached = percent(step.cached_tokens, step.tokens)
        rows.append([f"{step.number} {step.id}", total, cached, *map(number, shares)])
    headings = [shorten(source, 12 if screen.width < 160 else 40) for source in named]
    screen.table(["step", "tokens", "cached", *headings, *others], rows)
