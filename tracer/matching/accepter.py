"""An accepter keeps a recorded answer for a request whose prompt was only reworded."""

from tracer.matching.differences import Difference, differences, label
from tracer.matching.entries import Entry
from tracer.matching.explainer import Explainer
from tracer.matching.keys import Key
from tracer.matching.matcher import Asked, Hit, Matcher
from tracer.model import jsonio
from tracer.model.canonical import Item, Placed, is_observation
from tracer.model.jsonio import Json

_OUTSIDE_THE_CONVERSATION = ("system", "tool", "parameter", "header", "query", "model", "protocol")


def _shape(key: Key) -> list[str]:
    kinds = (placed.item.kind for placed in key.items)
    return [kind for kind in kinds if kind not in _OUTSIDE_THE_CONVERSATION]


def undescribed(value: Json) -> Json:
    """Return a schema without its descriptions and titles, which are only wording."""
    if isinstance(value, list):
        return [*map(undescribed, value)]
    if not isinstance(value, dict):
        return value
    prose = [key for key in ("description", "title") if isinstance(value.get(key), str)]
    return {key: undescribed(child) for key, child in value.items() if key not in prose}


def _contract(item: Item) -> tuple[str, str, str]:
    return item.name, jsonio.canonical(undescribed(jsonio.loads_or_none(item.text))), item.detail


def _demands(key: Key) -> list[tuple[str, str, str]]:
    """Return what a portable key says that the answer must be: a call, or JSON of some schema."""
    return [_contract(placed.item) for placed in key.items if placed.item.kind == "parameter"]


def _tool(key: Key, name: str) -> list[tuple[str, str, str]]:
    return [_contract(p.item) for p in key.items if (p.item.kind, p.item.name) == ("tool", name)]


def _is_wording(old: Placed | None, new: Placed | None) -> bool:
    [kind] = {side.item.kind for side in (old, new) if side}
    if kind in ("user", "assistant") and old and new:
        return old.item.detail == new.item.detail and not is_observation(old.item.text)
    return kind in ("system", "tool", "parameter")


class Accepter:
    """With `two_sided`, the file has a merge conflict, and so may hold two versions of a step."""

    def __init__(self, matcher: Matcher, explainer: Explainer, two_sided: bool) -> None:
        self._matcher, self._explainer, self._two_sided = matcher, explainer, two_sided

    def _objection(self, entry: Entry, asked: Asked, found: list[Difference]) -> str | None:
        for old, new in found:
            if not _is_wording(old, new) and (changed := old or new):
                return f"the {label(changed)} has changed"
        if choices := self._matcher.other_choices(entry, asked):
            return f"the {choices[0].place} has changed"
        for call in entry.step.response.tool_calls if entry.step.response else ():
            if _tool(entry.key, call.name) != _tool(asked.key, call.name):
                return f"the answer calls {call.name}, which has changed"
        if _demands(entry.portable_key) != _demands(asked.portable_key):
            return "another form of answer is asked for"
        return None

    def find(self, asked: Asked) -> Hit | str:
        """Return the step whose answer still serves, or else the reason why there is none."""
        if self._matcher.options.exact:
            return "`exact` refuses accepted steps"
        shape = _shape(asked.key)
        unused = (e for e in self._matcher.library.entries if e.request and not e.used)
        # A retry has the same request, and is no rival.
        alike = {e.key.digest: e for e in reversed([*unused]) if _shape(e.key) == shape}
        found = {entry: self._explainer.counting(entry, asked) for entry in alike.values()}
        if not (found and asked.request):
            return "no recorded conversation has this shape"
        places = {
            entry: {new.item.digest if new else label(old) if old else "" for old, new in changes}
            for entry, changes in found.items()
        }
        best, *others = sorted(found, key=lambda entry: (len(places[entry]), entry.order))
        if objection := self._objection(best, asked, found[best]):
            return objection
        for other in () if self._two_sided else others:
            if not (places[best] < places[other] or self._objection(other, asked, found[other])):
                return f"{best} and {other} could both be meant"
        for key in (self._alongside(best, asked, []), self._alongside(best, asked, found[best])):
            if self._matcher.allows(hit := Hit(best, best.key, key), asked, self._matcher.bindings):
                return hit
        return "a name of this run stands for another one than before"

    def _alongside(self, entry: Entry, asked: Asked, left_out: list[Difference]) -> Key:
        """Return the recorded key with this run's values in each item that has the same kinds."""

        def kinds(placed: Placed) -> list[str]:
            return [
                value.kind for value in self._matcher.library.tolerance.item(placed.item).values
            ]

        skipped = {id(old) for old, _ in left_out}
        pairs = differences(entry.key.items, asked.key.items)
        kept = ((old, new) for old, new in pairs if old and new and id(old) not in skipped)
        became = {id(old): new.item for old, new in kept if kinds(old) == kinds(new)}
        return Key([p._replace(item=became.get(id(p), p.item)) for p in entry.key.items])
