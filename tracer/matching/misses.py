"""A miss is kept as data, and its message is rendered from that."""

from typing import Literal, NamedTuple

from tracer.matching.differences import Change, explain
from tracer.model.jsonio import JsonObject

type Kind = Literal[
    "changed",
    "rebound",
    "password",
    "protocol",
    "used_up",
    "unrecorded",
    "empty",
    "blocked",
    "stopped",
    "too_large",
    "refused",
    "cannot_go_live",
    "accepted",
    "unscripted",
    "over_budget",
]

_HEADLINES: dict[Kind, str] = {
    "used_up": "{subject} of {source} is used up: it was served already",
    "unrecorded": "{subject} is not recorded in {source}",
    "empty": "nothing is recorded in {source}",
    "blocked": "{subject} is not recorded, and the network is blocked",
    "stopped": "{subject} was stopped, since Tracer cannot replay it",
    "too_large": "{subject} cannot be recorded, since a body of it is larger than 10 MB",
    "refused": "a request was refused: {subject}",
    "unscripted": "{subject} gets no answer from the script",
    "over_budget": "a model call was refused, since {subject}",
    "cannot_go_live": "this call cannot go live",
    "accepted": "{subject} of {source} was reworded and accepted, which `exact` refuses",
}
_REMEDIES: dict[Kind, str] = {
    "rebound": "A UUID, temporary folder, learnt or redacted value must stand for the same old one "
    "in the whole replay, and one that is recorded only for itself",
    "password": "The password is not the recorded one. If it may change, take it from an "
    "environment variable with PASSWORD in its name",
    "protocol": "To convert it, use the `portable` option",
    "used_up": "To serve it again, use the `repeat` option",
}


class Miss(NamedTuple):
    kind: Kind
    subject: str = ""
    """The subject names the recorded step that is nearest, or else the request."""
    source: str = ""
    step: int | None = None
    places: tuple[Change, ...] = ()
    causes: tuple[str, ...] = ()
    may_vary: bool = False
    """Only values differ, and they look as if the program had made them up."""
    advice: str | None = None
    near: tuple[str, ...] = ()
    """This says how a date or time fell just short of being a clock reading."""
    code: tuple[str, ...] = ()
    """The program made the call at these lines."""

    def is_retry_of(self, first: "Miss") -> bool:
        """Say whether this miss is `first` with more changed, as when a client strips features."""
        if self[:4] != first[:4] or self.kind != "changed" or self.places == first.places:
            return False
        stripped = {c.place for c in self.places if c.new is None or c.place.startswith("header")}
        return len(self.places) > len(first.places) and all(
            change in self.places or change.place in stripped for change in first.places
        )

    def after(self, first: "Miss") -> str:
        """Return the message for a retry, which is often the only error that the user sees."""
        more = explain([change for change in self.places if change not in first.places])
        return "\n".join([first.message, "It was then retried with more changes:", *_set_in(more)])

    @property
    def headline(self) -> str:
        template = _HEADLINES.get(self.kind, "{subject} differs from {source}")
        return template.format(subject=self.subject, source=self.source)

    @property
    def message(self) -> str:
        if self.kind == "protocol":
            details = ["it was recorded in {} and is asked for in {}".format(*self.places[0][1:])]
        else:
            details = explain(self.places)
        details += self.hints + ([f"Called at {', from '.join(self.code)}"] if self.code else [])
        return "\n".join(filter(None, [self.headline, *_set_in(details), self.advice]))

    @property
    def hints(self) -> list[str]:
        details = [*filter(None, [*self.causes, _REMEDIES.get(self.kind)])]
        if self.near:
            details.append(f"Nearly a clock reading: {self.near[0]}")
            zone = "Name the zone in which it is read with the setting `timezone`"
            details.append(f"{zone}, and any other drift with `volatile`")
        elif self.may_vary:
            details.append("If this differs in each run, use: tracer learn [FILE] -- COMMAND")
        return details

    def as_json(self) -> JsonObject:
        places = [change._asdict() for change in self.places]
        return {"step": self.step, "kind": self.kind, "places": places, "message": self.message}


def _set_in(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]
