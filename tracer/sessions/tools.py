"""This module decides what a tool call gets: its recorded answer, a miss, a fault or the tool."""

import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlsplit

from tracer.matching.misses import Miss
from tracer.model import jsonio
from tracer.model.exchange import Ending, Exchange, Surroundings
from tracer.model.hosts import is_loopback
from tracer.model.jsonio import JsonObject
from tracer.model.tools import LISTENING, STDIO, log_bytes
from tracer.policy import Policy
from tracer.protocols.steps.step import Step
from tracer.redaction.masks import PLACEHOLDER
from tracer.redaction.redactor import Redaction, Redactor
from tracer.replay.faults import FaultPlan
from tracer.replay.player import Player
from tracer.replay.served import Served
from tracer.replay.tally import Tally
from tracer.store.live.capture import Capture, Sink
from tracer.upstreams import NOWHERE


def _less_local_origin(url: str) -> str:
    parts = urlsplit(url)
    is_local = is_loopback(parts.netloc) or parts.hostname == NOWHERE
    return parts.path if is_local and parts.scheme.startswith("http") else url


class LiveCall(Capture):
    """The real tool is running this call. Its response is a line for each thing that happens."""

    status: int

    def __init__(self, step: Step, redactor: Redactor, sink: Sink) -> None:
        super().__init__(step, redactor, sink)
        self.status, self.waits_for_client = 200, 0
        self.requests_made = 0
        """The server has made this many requests of the client."""
        self.save_so_far()

    def log(self, line: JsonObject) -> None:
        self._body += log_bytes([line])
        if "request" in line:
            self.requests_made += 1
        if not self.is_open or line.keys() & {"result", "error", "exit"}:
            self.finish("closed")
        elif "cancelled" in line:
            self.finish("cancelled")

    def _so_far(self, asked: Step, ending: Ending, note: str | None = None) -> Step:
        """Return the step so far. Lines after the call's end alter neither ending nor duration."""
        step = super()._so_far(asked, ending, note)
        if ended := self.saved and self.saved.exchange:
            return step.replace(ending=ended.ending, duration_ms=ended.duration_ms)
        return step.replace(duration_ms=None) if ending == "open" else step


@dataclass
class Failed:
    """The tool is not run, and the client gets an error."""

    message: str
    is_miss: bool = True


type Answer = Served | LiveCall | Failed


class Tools:
    """This class answers tool calls. `player` and `tally` give the session's present ones."""

    def __init__(
        self,
        policy: Policy,
        redactor: Redactor,
        surroundings: Surroundings,
        player: Callable[[], Player | None],
        tally: Callable[[], Tally],
        sink: Sink,
        advice: str,
    ) -> None:
        self._policy, self.options = policy, policy.options
        self.redactor, self._surroundings = redactor, surroundings
        self._player, self._tally, self._sink, self._advice = player, tally, sink, advice
        self._faults = FaultPlan(policy.options.fault).by_tool
        self._called: set[str | None] = set()
        self._servers: dict[str, str] = {}
        self.running: dict[str, LiveCall] = {}

    def _recorded_servers(self) -> list[str]:
        player = self._player()
        urls = (entry.step.exchange.url for entry in player.library.tools) if player else ()
        return [*dict.fromkeys(url.partition("?")[0] for url in urls)]

    def server(self, url: str, former: str = "") -> str:
        """Return the URL under which a server is recorded. A local one's port changes each run.

        An older recording may know the server by its `former` URL.
        """
        address, mark, query = url.partition("?")
        if address not in self._servers:
            recorded, path = self._recorded_servers(), _less_local_origin(address)
            bare = urlsplit(address).hostname == NOWHERE
            may_have_moved = address not in recorded and path != address
            free = (each for each in recorded if each not in self._servers.values())
            alike = (
                other
                for other in (free if may_have_moved else ())
                if _less_local_origin(other) == path or (bare and urlsplit(other).path == path)
            )
            is_renamed = address not in recorded and former in recorded
            self._servers[address] = former if is_renamed else next(alike, address)
        return self._servers[address] + mark + query

    def holds(self, url: str) -> bool:
        """Say whether the recording has this server, if perhaps with other arguments."""

        def program(each: str) -> str:
            each = PLACEHOLDER.sub("*", each)  # Another user's is another.
            return each.partition(" ")[0] if each.startswith(STDIO) else each.partition("?")[0]

        masked = Redaction(self.redactor).request(Step(Exchange(url=self.server(url))))
        return program(masked.exchange.url) in map(program, self._recorded_servers())

    @property
    def goes_live(self) -> bool:
        player = self._player()
        return self._policy.goes_live(forked=bool(player and player.is_forked), tool=True)

    @property
    def one_is_running(self) -> bool:
        """Say whether a tool is running, in which case any other call is taken for its doing."""
        busy = (c.step.tool for c in self.running.values() if c.is_open and not c.waits_for_client)
        return any(tool and tool.method != LISTENING for tool in busy)

    @property
    def a_function_is_running(self) -> bool:
        tools = (call.step.tool for call in self.running.values() if call.is_open)
        return any(tool and not tool.server for tool in tools)

    def step_for(self, request: Exchange, inside: bool) -> Step:
        known = {"started_at": time.time(), "surroundings": self._surroundings}
        return Step(request.replace(**known, inside_tool=inside))

    def stall(self, step: Step) -> float:
        return self._strike(step, "stall") or 0

    def _strike(self, step: Step, kind: str) -> float | None:
        assert step.tool
        self._called.add(step.tool.name)
        fault = next((f for f in self._faults.get(step.tool.name or "", ()) if f.times), None)
        if fault is None or fault.kind != kind:
            return None
        fault.times -= 1
        self._tally().note(f"{step.tool}: injected the fault {kind}")
        return fault.amount

    def answer(self, step: Step) -> Answer:
        assert step.tool
        player = self._player()
        if self._strike(step, "error") is not None:
            self.excuse(step)
            return Failed(f"The tool {step.tool.name} failed (injected by Tracer)", is_miss=False)
        if player and not self.options.live_tools:
            if served := player.tools.answer(step):
                return served
            if not player.live:
                return self.miss(player.tools.explain(step))
        return self.run(step)

    def excuse(self, step: Step) -> None:
        if player := self._player():
            player.tools.excuse(step)

    def miss(self, miss: Miss) -> Failed:
        return Failed(self._tally().miss(miss._replace(advice=self._advice)))

    def run(self, step: Step) -> LiveCall:
        self._tally().tools_live += bool(step.tool and not step.tool.is_routine)
        self.running = {uid: call for uid, call in self.running.items() if call.is_open}
        self.running[step.exchange.uid] = call = LiveCall(step, self.redactor, self._sink)
        return call

    def check_reply(self, served: Served, method: str, number: int, given: JsonObject) -> Answer:
        """Decide what becomes of a replayed call once the client answers the server's request."""
        player = self._player()
        redaction = Redaction(self.redactor)
        masked = jsonio.loads(redaction.message(jsonio.dump_bytes(given)))
        secrets = redaction.originals
        miss = player and player.tools.check_reply(served, method, number, masked, secrets)
        if not (player and miss):
            return served
        if not player.live:
            return self.miss(miss)
        player.tools.withdraw(served)
        return self.run(served.incoming)

    def adopt(self, handshake: list[Step]) -> None:
        """Take on an earlier test's handshake, since this test, run alone, will make it itself."""
        for step in handshake:
            player = self._player()
            if not (player and player.tools.answer(step)) and self.goes_live:
                copy = step.replace(uid=uuid.uuid4().hex, started_at=time.time())
                self._sink(self.redactor.redact(copy))

    @property
    def never_struck(self) -> str | None:
        names = sorted(self._faults.keys() - self._called)
        return f"There is no call of {names[0]} for the fault to strike." if names else None

    def close(self) -> None:
        for call in list(self.running.values()):
            call.finish("cancelled")
