"""What each call to a tool gets in a session: its recorded answer, a miss, a fault or the tool."""

import re
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlsplit

from tracer.matching.misses import Miss
from tracer.model import jsonio
from tracer.model.exchange import Ending, Exchange, Surroundings, milliseconds_since
from tracer.model.jsonio import JsonObject
from tracer.model.tools import LISTENING, STDIO, log_bytes
from tracer.options import Options
from tracer.protocols.decoding.step import INSIDE, Step
from tracer.redaction.masks import PLACEHOLDER
from tracer.redaction.redactor import Redaction, Redactor
from tracer.replay.faults import FaultPlan
from tracer.replay.player import Player
from tracer.replay.served import Served
from tracer.replay.tally import Tally
from tracer.store.capture import Sink
from tracer.upstreams import NOWHERE

_LOCAL = re.compile(rf"^https?://(127\.[\d.]+|localhost|\[::1]|{NOWHERE})(:\d+)?(?=/|$)")


class LiveCall:
    """A call that the real tool is running. The sink has its outcome before the client does."""

    def __init__(self, step: Step, redactor: Redactor, sink: Sink | None) -> None:
        self.is_open = True
        self.waits_for_client = 0
        self.status = 200
        self.saved: Step | None = None
        self.step = step
        self._redaction, self._sink = Redaction(redactor), sink
        self._redacted = self._redaction.request(step) if sink else step
        self._log: list[JsonObject] = []
        self._began, self._duration = time.monotonic(), 0.0
        self._ending: Ending = "open"
        self._save()

    @property
    def requests_made(self) -> int:
        """By the server, of the client."""
        return sum("request" in line for line in self._log)

    def log(self, line: JsonObject) -> None:
        self._log.append(line)
        if "result" in line or "error" in line or "exit" in line:
            self.end("closed")
        elif "cancelled" in line:
            self.end("cancelled")
        if not self.is_open:
            self._save()

    def end(self, ending: Ending) -> None:
        if self.is_open:
            self.is_open, self._ending = False, ending
            self._duration = milliseconds_since(self._began)

    def close(self, ending: Ending = "cancelled") -> None:
        if self.is_open:
            self.end(ending)
            self._save()

    def _save(self) -> None:
        if self._sink:
            so_far = self._redacted.replace(
                http_status=self.status,
                response_body=log_bytes(self._log),
                ending=self._ending,
                duration_ms=None if self.is_open else self._duration,
            )
            self.saved = self._redaction.response(so_far)
            self._sink(self.saved)


@dataclass
class Failed:
    """The tool is not run, and the client gets an error."""

    message: str
    is_miss: bool = True


type Answer = Served | LiveCall | Failed


class Tools:
    """`player` gives the session's present player, and `tally` what counts for it.

    `sink` takes the live calls, and is None where they are not kept.
    """

    def __init__(
        self,
        options: Options,
        redactor: Redactor,
        surroundings: Surroundings,
        player: Callable[[], Player | None],
        tally: Callable[[], Tally],
        sink: Sink | None,
        advice: str,
    ) -> None:
        self.options, self.redactor, self._surroundings = options, redactor, surroundings
        self._player, self._tally, self._sink, self._advice = player, tally, sink, advice
        if sink is None and options.live_tools:
            # A result's secrets are learnt as it is redacted, and the next request holds them.
            self._sink = lambda step: None
        self._faults = FaultPlan(options.fault).by_tool
        self._called: set[str | None] = set()
        self._servers: dict[str, str] = {}
        self.running: dict[str, LiveCall] = {}

    def _recorded_servers(self) -> list[str]:
        player = self._player()
        urls = (entry.step.exchange.url for entry in player.library.tools) if player else ()
        return [*dict.fromkeys(url.partition("?")[0] for url in urls)]

    def server(self, url: str) -> str:
        """The URL under which a server is recorded. A local one has a new port in each run."""
        address, mark, query = url.partition("?")
        if address not in self._servers:
            recorded, path = self._recorded_servers(), _LOCAL.sub("", address)
            bare = urlsplit(address).hostname == NOWHERE
            alike = (
                other
                for other in recorded
                if other not in self._servers.values()
                and address not in recorded
                and path != address
                if _LOCAL.sub("", other) == path or (bare and urlsplit(other).path == path)
            )
            self._servers[address] = next(alike, address)
        return self._servers[address] + mark + query

    def holds(self, url: str) -> bool:
        """Whether the recording has this server, if perhaps with other arguments."""

        def program(each: str) -> str:
            each = PLACEHOLDER.sub("*", each)  # Another user's is another.
            return each.partition(" ")[0] if each.startswith(STDIO) else each.partition("?")[0]

        masked = Redaction(self.redactor).request(Step(Exchange(url=self.server(url))))
        return program(masked.exchange.url) in map(program, self._recorded_servers())

    @property
    def goes_live(self) -> bool:
        player = self._player()
        return player is None or player.live or self.options.live_tools

    def lets_through(self, url: str) -> bool:
        """Whether a replay leaves a server alone, as it does one that was never recorded."""
        if self.goes_live or self.holds(url):
            return False
        name = self.redactor.text(url.removeprefix(STDIO).partition("?")[0].rpartition("@")[2])
        self._tally().note(
            f"nothing is recorded of the MCP server {name[:100]}, so it is not replayed"
        )
        return True

    @property
    def one_is_running(self) -> bool:
        """Then whatever else is called is taken for that tool's doing."""
        return bool(self.running) and any(
            call.is_open and not call.waits_for_client and call.step.tool
            and call.step.tool.method != LISTENING
            for call in self.running.values()
        )  # fmt: skip

    @property
    def a_function_is_running(self) -> bool:
        tools = (call.step.tool for call in self.running.values() if call.is_open)
        return any(tool and not tool.server for tool in tools)

    def step_for(self, request: Exchange, inside: bool) -> Step:
        known = {"started_at": time.time(), "surroundings": self._surroundings}
        headers = [(INSIDE, "true")] if inside else []
        return Step(request.model_copy(update={**known, "request_headers": headers}))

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
                if step.tool.server and self.lets_through(step.exchange.url):
                    return LiveCall(step, self.redactor, None)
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
        """What becomes of a replayed call once the client has answered the server's request."""
        player = self._player()
        redaction = Redaction(self.redactor)
        masked = jsonio.loads(redaction.message(jsonio.dump_bytes(given)))
        miss = player and player.tools.check_reply(
            served, method, number, masked, redaction.originals
        )
        if not (player and miss):
            return served
        if not player.live:
            return self.miss(miss)
        player.tools.withdraw(served)
        return self.run(served.incoming)

    def adopt(self, handshake: list[Step]) -> None:
        """A connection that an earlier test opened. Run alone, this one will open it itself."""
        for step in handshake:
            player = self._player()
            if not (player and player.tools.answer(step)) and self._sink and self.goes_live:
                copy = step.replace(uid=uuid.uuid4().hex, started_at=time.time())
                self._sink(self.redactor.redact(copy))

    @property
    def never_struck(self) -> str | None:
        names = sorted(self._faults.keys() - self._called)
        return f"There is no call of {names[0]} for the fault to strike." if names else None

    def close(self) -> None:
        for call in list(self.running.values()):
            call.close()
