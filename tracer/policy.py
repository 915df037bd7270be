"""A policy says what a session may do. Only this module knows what each mode means."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from tracer.options import Options

type Mode = Literal["replay", "accept", "update", "record", "pass"]


class Rules(NamedTuple):
    plays: bool
    """Recorded answers are served."""
    calls: bool
    """A request that has no recorded answer goes upstream."""
    accepts: bool
    """A request that is only reworded gets the answer to the old wording."""
    writes: bool
    """The session's file is written after a passing run."""
    keeps: bool
    """Live calls are captured."""


MODES: dict[Mode, Rules] = {
    "replay": Rules(plays=True, calls=False, accepts=False, writes=False, keeps=True),
    "accept": Rules(plays=True, calls=False, accepts=True, writes=True, keeps=True),
    "update": Rules(plays=True, calls=True, accepts=False, writes=True, keeps=True),
    "record": Rules(plays=False, calls=True, accepts=False, writes=True, keeps=True),
    "pass": Rules(plays=False, calls=True, accepts=False, writes=False, keeps=False),
}


@dataclass(frozen=True)
class Policy:
    """A policy alone says whether a call may go live, is stored, and changes the file.

    With `offline` no model call goes live, whatever the mode. With `stepping` a person decides at
    each step, and may send it upstream. With `quiet` no telemetry is sent. A session that
    `migrates` accepts whatever vcrpy would have served.
    """

    mode: Mode
    options: Options
    has_file: bool = False
    offline: bool = False
    stepping: bool = False
    quiet: bool = False
    migrates: bool = False
    is_scripted: bool = False

    @classmethod
    def of_a_test(cls, mode: Mode, options: Options, has_file: bool, offline: bool) -> "Policy":
        """Make a test's policy, less the options unfit for its mode, as one marker serves all."""
        rules = MODES[mode]
        forks = rules.plays and rules.calls and not offline
        options = options.replace(live_from=options.live_from if forks else None)
        options = options.replace(block_network=options.block_network and not rules.calls)
        return cls(mode, options, has_file and rules.keeps, offline)

    def scripted(self, by_its_file: bool) -> "Policy":
        """Return the policy under a script. Other calls go live only for a recording of theirs."""
        keeps_others = self.has_file and not by_its_file
        options = self.options.replace(live_from=None)
        mode = self.mode if keeps_others else "replay"
        return replace(self, mode=mode, options=options, has_file=keeps_others, is_scripted=True)

    @property
    def rules(self) -> Rules:
        return MODES[self.mode]

    def goes_live(self, *, forked: bool = False, tool: bool = False) -> bool:
        """Say whether a call that has no recorded answer is really made.

        A replay is `forked` once it has reached `live_from`, or the person has said so.
        """
        calls = self.rules.calls and not self.offline
        return calls or forked or (tool and self.options.live_tools)

    @property
    def may_go_live(self) -> bool:
        """Say whether the program may come to need its real keys."""
        return self.rules.calls or self.stepping or self.options.live_from is not None

    @property
    def logs_in(self) -> bool:
        """Say whether logins are really made, since a live call would need a real token."""
        return (self.may_go_live and not self.offline) or self.options.live_tools

    @property
    def needs_a_player(self) -> bool:
        faulty = self.rules.keeps and bool(self.options.fault)
        return self.rules.plays or self.offline or faulty or self.is_scripted

    @property
    def stores(self) -> bool:
        """Say whether the session may come to be in the database."""
        return self.rules.keeps and self.may_go_live

    @property
    def stores_only_if_live(self) -> bool:
        """Say whether the run is stored only if it goes live, as its source holds the rest."""
        return self.rules.plays and (self.has_file or not self.rules.calls)

    @property
    def writes(self) -> bool:
        return self.rules.writes and self.has_file

    @property
    def starts_anew(self) -> bool:
        """Say whether the file's old answers are unwanted."""
        return self.writes and not self.rules.plays

    @property
    def expects_every_step(self) -> bool:
        return not (self.options.allow_unused or (self.writes and self.rules.calls))
