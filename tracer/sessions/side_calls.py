"""This module deals with the calls that are not recorded: telemetry, downloads and local ones."""

from collections.abc import Callable
from dataclasses import dataclass

from tracer.matching.misses import Miss
from tracer.matching.routes import host_of
from tracer.matching.text_diff import shorten
from tracer.model.exchange import Exchange
from tracer.model.hosts import target_of
from tracer.policy import Policy
from tracer.protocols.steps.step import Step
from tracer.redaction.redactor import Redaction, Redactor
from tracer.replay.reply import MARK, Reply, missed
from tracer.replay.tally import Tally, tally
from tracer.sessions.scope import Kind, Scope
from tracer.sessions.verdict import Wording


def acknowledgement(upload: Step) -> Reply | None:
    """Return what a telemetry service would answer, if this is a call to one."""
    if not (upload.service and upload.service.kind == "telemetry"):
        return None
    status, body = upload.service.acknowledgement
    headers = [("content-type", "application/json")] if body else []
    return Reply(status, [*headers, (MARK, "acknowledged")], [(0, body)])


@dataclass
class SideCalls:
    """`tally` gives the session's present one, and `is_live` says whether calls go live now."""

    policy: Policy
    scope: Scope
    redactor: Redactor
    wording: Wording
    tally: Callable[[], Tally]
    is_live: Callable[[], bool]

    def _named(self, step: Step) -> str:
        masked = Redaction(self.redactor).request(step.replace(request_body=b""))
        return f"{masked.exchange.method} {shorten(masked.exchange.url, 200)}"

    def _is_blocked(self, kind: Kind) -> bool:
        return self.policy.options.block_network and self.policy.rules.plays and kind != "ignored"

    def reply(self, step: Step, kind: Kind) -> Reply | None:
        """Return Tracer's own reply to a call, or None if the call passes."""
        host = host_of(step)
        if kind == "telemetry" and (self.policy.quiet or not self.is_live()):
            return acknowledgement(step)
        if self._is_blocked(kind):
            advice = self.wording.to_include(host)
            return missed(
                None, self.tally().miss(Miss("blocked", self._named(step), advice=advice), step)
            )
        if kind == "local":
            tally(self.scope.passed, host)
        if not (self.is_live() or step.call.method in ("GET", "HEAD", "OPTIONS")):
            tally(self.tally().passed, host)
        return None

    def note_failure(self, step: Step, kind: Kind, cause: str) -> None:
        """Note why a call got no answer, since its client sees only a failed connection."""
        what = kind if kind in ("login", "download") else "call"
        said = f"The {what} {self._named(step)} failed: {self.redactor.text(cause)}"
        tally(self.tally().troubles, said)

    def lets_a_page_reach(self, host: str, port: int) -> bool:
        """Judge a call of a test's own browser to another site, which is never recorded."""
        if self.scope.ignored.hold(host, port):
            return True
        if self.policy.rules.keeps:
            did = "was kept from" if self.policy.offline else "reached"
            self.tally().note(f"the browser {did} {host}, and its own calls are not recorded")
        return not self.policy.offline

    def wants(self, url: str) -> bool:
        """Say whether a call should come through Tracer, which would not merely pass it on."""
        kind = self.scope.kind_of(Step(Exchange(url=url)), target_of(url))
        is_watched = self.policy.rules.keeps or self.policy.offline or self.policy.quiet
        return is_watched and kind not in ("local", "ignored")

    def stops(self, url: str, way: str) -> str | None:
        """Judge a call that cannot be led through Tracer, and say why if it must not be made."""
        step = Step(Exchange(url=url))
        kind, host = self.scope.kind_of(step, target_of(url)), host_of(step)
        is_live = self.is_live() and not (kind == "model" and self.policy.is_scripted)
        if is_live or (kind != "model" and self.policy.options.live_tools):
            if self.policy.rules.keeps and kind in ("model", "outside", "login"):
                self.tally().note(f"{host} was reached by {way}, which is not recorded")
            return None
        if kind == "telemetry" or (step.service and step.service.is_a_probe):
            return f"Tracer stopped a call to {host}, since this is a replay."
        if kind in ("local", "ignored") and not self._is_blocked(kind):
            tally(self.tally().passed, host)
            return None
        advice = self.wording.to_ignore(host)
        return self.tally().miss(Miss("stopped", f"a call to {host} by {way}", advice=advice))
