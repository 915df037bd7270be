"""This module compares the order of a schema's properties, which models follow and keys lose."""

from collections.abc import Iterator
from itertools import chain

from tracer.matching.differences import REORDERED, Change
from tracer.model import jsonio
from tracer.model.jsonio import Json
from tracer.model.messages import Request, derived
from tracer.protocols.steps.step import Step

type Orders = dict[tuple[str, frozenset[str]], list[tuple[str, ...]]]
"""Orders are keyed by their place and names, so that two spellings of a schema can be compared."""

_ORDERED = ("properties", "parameter_definitions")


def _orders(value: Json) -> Iterator[tuple[str, ...]]:
    if isinstance(value, list):
        for child in value:
            yield from _orders(child)
    elif isinstance(value, dict):
        for key in sorted(value):
            if key in _ORDERED and isinstance(value[key], dict) and len(value[key]) > 1:
                yield tuple(value[key])
            yield from _orders(value[key])


def orders_of(step: Step, request: Request | None) -> Orders:
    places = [("a schema", [*_orders(step.call.body if request is None else request.parameters)])]
    for tool in request.tools if request else ():
        found = derived(tool, "orders", lambda tool: [*_orders([tool.parameters, tool.extra])])
        places.append((f"the tool {tool.name}", found))
    orders: Orders = {}
    for place, found in places:
        for names in found:
            orders.setdefault((place, frozenset(names)), []).append(names)
    return orders


def _is_sorted(value: Json, but: tuple[str, ...] = ()) -> bool:
    if isinstance(value, list):
        return all(_is_sorted(child, but) for child in value)
    if not isinstance(value, dict):
        return True
    inner = ([*v.values()] if k in but and isinstance(v, dict) else v for k, v in value.items())
    return [*value] == sorted(value) and all(_is_sorted(child, but) for child in inner)


def other_orders(recorded: Step, old: Orders, live: Step, new: Orders) -> list[Change]:
    changes = [
        Change(f"order of the properties in {key[0]}", ", ".join(was), ", ".join(now))
        for key in (old if old != new else ())
        for was, now in zip(old[key], new.get(key, ()), strict=False)
        if was != now
    ]
    # A formatter that sorted the file's keys has left no order to compare.
    lost = changes and _is_sorted([*recorded.call.body.values()])
    return [] if lost and not _is_sorted([*live.call.body.values()], _ORDERED) else changes


def _enums(value: Json) -> Iterator[list[str]]:
    if isinstance(value, dict) and isinstance(value.get("enum"), list):
        yield [each if isinstance(each, str) else jsonio.dumps(each) for each in value["enum"]]
    children = [value[key] for key in sorted(value)] if isinstance(value, dict) else value
    for child in children if isinstance(children, list) else ():
        yield from _enums(child)


def loose_orders(old: Request | None, new: Request | None) -> list[Change]:
    """Return how the tools, or the values of an `enum`, are in another order. That is tolerated."""
    if not (old and new) or old is new:
        return []

    def lists(request: Request) -> list[list[str]]:
        tools = sorted(request.tools, key=lambda tool: tool.name)
        own = (derived(tool, "enums", lambda it: [*_enums(it.parameters)]) for tool in tools)
        return [[t.name for t in request.tools], *chain(*own), *_enums(request.parameters)]

    return [
        Change(f"{REORDERED} {'an enum' if n else 'the tools'}", ", ".join(was), ", ".join(now))
        for n, (was, now) in enumerate(zip(lists(old), lists(new), strict=False))
        if was != now and sorted(was) == sorted(now)
    ]
