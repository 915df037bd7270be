"""This module reads each aspect of a call that a comparison looks at, as a list of items."""

from collections import Counter
from collections.abc import Iterator

from tracer.analysis.behaviour import Turn
from tracer.analysis.causes import caller_of
from tracer.analysis.renamings import Renamings
from tracer.matching.differences import Change, Difference
from tracer.matching.entries import Entry
from tracer.matching.keys import model_call_key, plain_key
from tracer.matching.portable import portable_key
from tracer.matching.property_order import orders_of, other_orders
from tracer.matching.routes import Address, call_name, host_of, other_address, other_headers
from tracer.model import jsonio
from tracer.model.canonical import PORTABLE, Item, Placed, conversation, digest_of, respelled
from tracer.model.messages import Response
from tracer.protocols.headers import choosing_headers
from tracer.protocols.steps.step import Step


def settings_of(side: Turn, same_protocol: bool) -> list[Placed]:
    step, bare = side.step, side.request.replace(messages=[])
    assert step.codec
    if same_protocol:
        return model_call_key(step, step.codec, bare).items
    return portable_key(step.codec, bare).items


def beside_the_key(a: Turn, b: Turn) -> Iterator[Difference]:
    """Yield what a replay compares apart from the key: address, headers, order of properties."""
    old, new = a.step, b.step
    addresses = (Address(host_of(step), step.call.path) for step in (old, new))
    headers = (choosing_headers(step.exchange.request_headers, decoded=True) for step in (old, new))
    names_model = bool(b.request.model)
    changes: list[Change] = [
        *other_address(*addresses, True, names_model, own_host=False, held=False),
        *other_headers(old, *headers),
        *other_orders(old, orders_of(old, a.request), new, orders_of(new, b.request)),
    ]
    for place, was, now in changes:
        yield Placed(Item(place, text=was or "")), Placed(Item(place, text=now or ""))


def _legible(text: str) -> str:
    """Return a body that was read with surrogate escapes, or a digest of it if it is binary."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return f"binary data, digest {digest_of(text).hex()}"
    return text


def raw_request(entry: Entry) -> list[Placed]:
    return [Placed(Item(p.item.kind, p.item.name, _legible(p.item.text))) for p in entry.key.items]


def raw_answer(step: Step) -> list[Placed]:
    body = _legible(step.exchange.response_body.decode("utf-8", "surrogateescape"))
    status = Item("status", text=f"{step.exchange.http_status or 'none'} {step.status}")
    return [Placed(status), Placed(Item("answer", text=respelled(body)))]


def answer_of(side: Turn) -> list[Placed]:
    response = side.step.response or Response()
    ending = response.status if response.status != "complete" else response.finish_reason
    items = conversation([response.message], PORTABLE)
    if not items and side.step.problem:
        return raw_answer(side.step)
    if ending and ending not in ("stop", "tool_calls"):
        items.append(Placed(Item("ending", text=ending)))
    return items


def summary_of(side: Turn | None) -> str:
    items = [placed.item for placed in answer_of(side)] if side else []
    calls = [item.name for item in items if item.kind == "call"]
    return ", ".join(calls) or " ".join(" ".join(item.text[:80] for item in items).split())


def ran_after(side: Turn, renamings: Renamings) -> list[Placed]:
    """Return what each recorded tool gave, in an order that does not depend on its speed."""
    ran = []
    for tool in side.tools:
        call = Item("call", tool.name or tool.method, jsonio.canonical(tool.arguments))
        ran.append(Placed(Item("result", text=respelled(tool.error or tool.text or "")), "", call))
        if tool.error:
            ran.append(Placed(Item("failure of", call.name, f"{call.text} failed"), "", call))
    ran.sort(key=lambda each: (each.call.name, renamings.shape(each.call)) if each.call else ())
    outside = _outside(side)
    return ran + sorted(outside, key=lambda each: (each.item.name, renamings.shape(each.item)))


def _outside(side: Turn) -> Iterator[Placed]:
    """Yield each outside call with its status, named for the tool call that made it."""
    waiting = side.step.response.tool_calls if side.step.response else []
    made: Counter[int] = Counter()
    for step in side.outside:
        name, exchange = call_name(step), step.exchange
        if waiting and exchange.started_at >= side.step.exchange.started_at:
            calls = [(call.name, call.arguments, made[n]) for n, call in enumerate(waiting)]
            made[position := caller_of(step, calls)] += 1
            name = f"of {waiting[position].name}: {name}"
        sent = [f"{p.item.name}={p.item.text}".lstrip("=") for p in plain_key(step).items[1:]]
        text = " ".join([*map(_legible, filter(None, sent)), f"→ {exchange.http_status}"])
        yield Placed(Item("outside", name, text))
