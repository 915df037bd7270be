"""An adapter fits a recorded answer to the request that it is served to."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from tracer.matching.entries import Entry
from tracer.matching.matcher import Asked, Hit, Matcher
from tracer.matching.property_order import loose_orders
from tracer.model.messages import Response
from tracer.protocols.edits.conversion import portable_response
from tracer.protocols.edits.responses import answered_with, with_response_of
from tracer.protocols.edits.rewrite import rewrite_response
from tracer.protocols.steps.step import Step
from tracer.replay.logins import with_new_expiry


class Adapted(NamedTuple):
    step: Step
    tolerated: str | None
    """This names what drifted, if anything did."""
    converted: str | None
    """This names the form that the answer was put into, if it is not the recorded one."""
    dropped: str
    accepted: bool = False
    scripted: bool = False

    @property
    def how(self) -> str:
        """Return the value of the X-Tracer-Replay header."""
        names = ("tolerated", "converted", "accepted", "scripted")
        return ", ".join(name for name in names if getattr(self, name)) or "exact"

    @property
    def is_masked(self) -> bool:
        """Say whether the client gets a placeholder, as no request of this run has its value."""
        return not self.step.is_login and b"[REDACTED:" in self.step.exchange.response_body

    def changes(self) -> Iterator[str]:
        if self.tolerated:
            yield f"tolerated a change of {self.tolerated}"
        if self.converted:
            less = f", dropping {self.dropped}" if self.dropped else ""
            yield f"converted to {self.converted}{less}"


class Adapter:
    def __init__(self, matcher: Matcher) -> None:
        self._library = library = matcher.library
        self._bindings, self._mentions = matcher.bindings, matcher.mentions
        self.originals: dict[str, str] = {}
        """This maps the placeholders of the requests so far, and of a clear source, to values."""
        for source in library.sources:
            self.originals |= source.masks.originals if source.masks else {}

    def adapt(self, asked: Asked, hit: Hit, reworded: bool = False) -> Adapted:
        self.originals |= asked.originals
        step, tolerated = self._with_new_values(asked, hit)
        step = with_new_expiry(step) if step.is_login else step
        step, converted, dropped = _converted(step, asked, hit.entry)
        accepted = reworded or hit.entry.step.exchange.accepted
        return Adapted(step, tolerated, converted, ", ".join(sorted(dropped)), accepted)

    def _with_new_values(self, asked: Asked, hit: Hit) -> tuple[Step, str | None]:
        step, tolerance, bindings = hit.entry.step, self._library.tolerance, self._bindings
        old, new = tolerance.mask(hit.old), tolerance.mask(hit.new)
        became = bindings.bind(old, new, asked.originals)
        bindings.answered(hit.entry.order, partial(self._library.uuids_said, hit.entry))
        renamed, has_drifted = {}, False
        if old.values != new.values or self.originals or bindings.changed:
            for was in self._library.values_in_answer(hit.entry):
                value = became.get(was) or bindings.current(was)
                has_drifted |= value != was
                if (value := self.originals.get(value, value)) != was:
                    renamed[was] = value
        kinds = {a.kind for a, b in zip(old.values, new.values, strict=True) if a != b}
        if old.spellings != new.spellings:
            kinds |= {
                kind
                for kind, _ in {*old.spellings} ^ {*new.spellings} or old.spellings + new.spellings
            }
        kinds |= {"order"} if loose_orders(hit.entry.request, asked.request) else set()
        if (clear := step.as_read) and not has_drifted:
            step = step.replace(response_body=clear.response_body, chunks=clear.chunks)
        elif renamed:
            step = rewrite_response(step, partial(tolerance.edits, renamed.get))

        def settled(text: str) -> Iterator[range]:
            for start, end, kind in tolerance.find(text):
                if (
                    not kind.startswith(("volatile", "folder"))
                    or tolerance.value_at(text, start, end, kind) in renamed.values()
                ):
                    yield range(start, end)

        values = [*hit.renamed, *tolerance.renamed(hit.old, hit.new)]
        step, before = self._mentions.carried(step, hit.old, values, settled), step
        has_drifted |= step is not before
        return step, ", ".join(sorted(kinds)) or ("a value in the answer" if has_drifted else None)


def _converted(step: Step, asked: Asked, entry: Entry) -> tuple[Step, str | None, set[str]]:
    codec, request, status = asked.step.codec, asked.step.request, step.exchange.http_status
    if not (codec and request and asked.request and step.codec and step.request and status):
        return step, None, set()
    same_protocol = codec.dialect == step.codec.dialect
    fits = status >= 400 or codec.delivery(request) == step.codec.delivery(step.request)
    if (same_protocol and fits) or step.problem:
        return step, None, set()
    response, dropped = step.response or Response(status=step.status), set[str]()
    if not same_protocol:
        response, dropped = portable_response(response, f"{entry.source} {entry.order}")
    form = "another form" if same_protocol else f"{codec.name} from {step.protocol}"
    return answered_with(with_response_of(asked.step, step), response, status), form, dropped
