"""A verdict says how a session went, as data and in words."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from tracer.analysis.cost import Spent
from tracer.analysis.figures import count
from tracer.matching.entries import Entry
from tracer.matching.misses import Miss
from tracer.matching.text_diff import first_few
from tracer.model.jsonio import JsonObject
from tracer.model.messages import Typed
from tracer.replay.tally import Tally, listed

if TYPE_CHECKING:
    from tracer.analysis.behaviour import Shift

type Unsaved = Literal["failed", "silent", "unreached"]

LET_THROUGH = "To let it through: "
_MOST_SHIFTS = 6
_WHY_UNSAVED: dict[Unsaved, str] = {
    "failed": "the {} did not pass",
    "silent": "no call reached Tracer",
    "unreached": "no upstream answered",
}


def accepted_note(steps: int) -> str:
    said = f"{count(steps, 'step')} accepted: the model has not seen the present wording"
    return said if steps else ""


def masked_note(answers: int) -> str:
    said = (
        f"A secret in {count(answers, 'answer')} was masked. No request holds it, "
        "so in a replay the program gets [REDACTED:…] in its place"
    )
    return said if answers else ""


def passed_note(passed: Counter[str]) -> str:
    hosts = ", ".join(first_few([host for host, _ in passed.most_common()], 5))
    calls = count(passed.total(), "call")
    return f"{calls} other than GET went to {hosts}, and not to a recording" if passed else ""


class Wording(Typed):
    """A wording says how a client's users ask for things, so that messages can say what to type."""

    update: str = 'open the session with "mode": "update"'
    accept: str = 'open the session with "mode": "accept"'
    allow_unused: str = 'open the session with "allow_unused": true'
    expect_errors: str = 'open the session with "expect_errors": true'
    ignore_host: str = 'open the session with "ignore_host": "HOST"'
    include_host: str = 'open the session with "include_host": "HOST"'

    def to_ignore(self, host: str) -> str:
        return LET_THROUGH + self.ignore_host.replace("HOST", host)

    def to_include(self, host: str) -> str:
        return "To record such calls: " + self.include_host.replace("HOST", host)


BY_FLAGS = Wording(
    expect_errors="add --expect-errors",
    ignore_host="add --ignore-host HOST",
    include_host="add --include-host HOST",
)


@dataclass
class Verdict:
    tally: Tally
    unused: list[Entry]
    unused_fails: bool
    wording: Wording
    passed: bool = True
    """This says whether the client reported that its test passed."""
    reported: Counter[Miss] = field(default_factory=Counter)
    """An earlier `failure` has already reported these misses."""
    problem: str | None = None
    """This says what is wrong with the file, such as that it is out of date and unwritable."""
    saved: bool = False
    migrated: bool = False
    """The file was written from cassettes."""
    moved_from: str | None = None
    kept: str | None = None
    """This names the session in the database that holds the live calls."""
    file: str | None = None
    unsaved: Unsaved | None = None
    """This says why a file that is out of date was left alone."""
    behaviour: list["Shift"] | None = None
    """This lists what changed since the file was written, or is None with nothing to compare."""
    errors: list[str] = field(default_factory=list)
    """These failures were written to the file, though the test does not say it expects them."""
    staying: list[str] = field(default_factory=list)
    """These steps were not requested, and stay in the file since nothing replaced them."""
    new_hosts: list[str] = field(default_factory=list)
    """The file that was written has calls to these outside hosts, and had none before."""
    outside_changed: bool = False
    """A call other than a model's was recorded anew, so more than wording has changed."""
    beyond_wording: str | None = None
    """This says what else of the requests has changed, such as their tools."""
    spent: Spent = field(default_factory=Spent)

    @property
    def ok(self) -> bool:
        return not (self.tally.misses or self.problem or (self.unused and self.unused_fails))

    @property
    def failure(self) -> str | None:
        """Return what to tell the user of a test that fails, or must fail since `ok` is false."""
        parts = listed(self.tally.messages(but=self.reported), 3)
        if self.passed and not self.tally.misses:
            parts += filter(None, [self.problem, self._never_requested()])
        if not self.passed:
            parts += listed(self.tally.troubles, 3)
        if self.kept and (parts or not self.passed):
            parts.append(f"The live calls are kept as {self.kept}: tracer show {self.kept}")
        return "\n\n".join(parts) or None

    def _never_requested(self) -> str | None:
        if not (self.unused and self.unused_fails):
            return None
        lines = [
            f"{self.unused[0].source} holds steps that were never requested",
            *(f"  {line}" for line in listed(Counter(map(str, self.unused)), 5)),
            f"To drop them: {self.wording.update}",
            f"To allow them: {self.wording.allow_unused}",
        ]
        return "\n".join(lines)

    def why_unsaved(self, what: str) -> str:
        return _WHY_UNSAVED[self.unsaved].format(what) if self.unsaved else ""

    def shifts(self) -> list[str]:
        lines = [f"step {shift.step}, {shift}" for shift in self.behaviour or []]
        return [f"  {line}" for line in first_few(lines, _MOST_SHIFTS)]

    @property
    def review(self) -> str | None:
        """Say what became of the file, if it was written or its behaviour has changed."""
        errors = first_few(self.errors, _MOST_SHIFTS)
        hosts = ", ".join(first_few(self.new_hosts, 20))
        lines = [self._change, hosts and f"  newly recorded: {hosts}"]
        lines += (f"  it holds an error: {error}" for error in errors)
        return "\n".join(filter(None, lines)) or None

    @property
    def _change(self) -> str | None:
        if self.moved_from:
            return f"moved {self.moved_from} to {self.file}"
        what = f"wrote {self.file}" if self.saved else f"did not write {self.file}"
        if self.behaviour:
            return "\n".join([f"{what}: behaviour changed", *self.shifts()])
        if not self.saved:
            return None
        if self.tally.reworded:
            return f"{what}: accepted the new wording of {count(self.tally.reworded, 'step')}"
        is_plain = self.behaviour is None or self.errors or self.outside_changed
        return what if is_plain else f"{what}: {self.beyond_wording or 'wording only'}"

    def _of_the_file(self) -> list[str]:
        notes = [accepted_note(self.tally.accepted), masked_note(self.tally.masked)]
        if self.unsaved and not self.behaviour:
            notes.append(f"{self.file} was not written, because {self.why_unsaved('test')}")
        return [*filter(None, [*notes, self.review])]

    def as_json(self) -> JsonObject:
        return {
            "ok": self.ok,
            "served": self.tally.served,
            "live": self.tally.live,
            "accepted": self.tally.accepted,
            "tools_served": self.tally.tools_served,
            "tools_live": self.tally.tools_live,
            "passed": dict(self.tally.passed),
            "new_hosts": self.new_hosts,
            "misses": list(self.tally.messages()),
            "unused": [f"{entry} of {entry.source}" for entry in self.unused],
            "notes": [*self.tally.notes, *self._of_the_file()],
            "saved": self.saved,
            "differences": [miss.as_json() for miss in self.tally.misses],
            "behaviour": [shift._asdict() for shift in self.behaviour or []],
            "summarised": [*filter(None, [self.review, accepted_note(self.tally.accepted)])],
            "spent": vars(self.spent),
            "kept": self.kept,
            "failure": self.failure,
        }
