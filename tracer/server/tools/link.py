"""A link is one connection between an MCP client and its server, whatever carries it."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

from tracer.errors import NoSessionError
from tracer.model.jsonio import JsonObject
from tracer.model.tools import LISTENING, request_of
from tracer.protocols import json_rpc
from tracer.protocols.json_rpc import CANCELLED, SUBSCRIPTION, id_of, meta_of, packed, params_of
from tracer.protocols.steps.step import Step
from tracer.replay.served import Served
from tracer.sessions.session import Session
from tracer.sessions.tools import Failed, LiveCall, Tools

_SETTING_UP = frozenset(
    {"initialize", "notifications/initialized", "logging/setLevel"}
    | {"resources/subscribe", "resources/unsubscribe"}
)
_OPENING = ("initialize", "server/discover", "tools/list")
_PATIENCE_SECONDS = 120


class Way(Protocol):
    """A way answers one message of the client's, or passes it on, over one transport."""

    async def answer(self, raw: bytes, status: int | None = None) -> None:
        """Send the client a message. With a `status`, it is the last that the request gets."""

    async def decline(self, call: "Call", status: int, raw: bytes, location: str | None) -> None:
        """End a request with an HTTP error or redirect, and no JSON-RPC."""

    async def follow(self, raw: bytes) -> None:
        """Send something that comes after the answer."""

    async def forward(self, raw: bytes, call: "Call | None") -> None:
        """Send a message to the real server, and give what that says to `Link.from_server`."""

    async def tell(self, raw: bytes) -> None:
        """Forward a message of Tracer's own, of whose answer the client must see nothing."""

    async def crash(self, code: int) -> None: ...


@dataclass(eq=False)
class Call:
    """A call is a request that has not yet had its answer."""

    request: JsonObject
    way: Way
    live: LiveCall | None = None
    cancelled: asyncio.Event = field(default_factory=asyncio.Event)
    replies: list[JsonObject] = field(default_factory=list)
    """The client gave these answers to the server's requests in replay, and is not asked again."""


class Link:
    """A link gives each request its recorded answer or sends it on, and records what comes back.

    The real server is first reached when a request needs it, and is then told what it has missed.
    `session` gives the session of the moment, since a connection may outlive a test.
    """

    def __init__(self, url: str, session: Callable[[], Session], former: str = "") -> None:
        self.url, self.is_live, self._former = url, False, former
        self._session = session
        self._tools: Tools | None = None
        self._calls: dict[str, Call] = {}
        self._latest: LiveCall | None = None
        self._early: list[JsonObject] = []
        self._awaited: dict[str, asyncio.Future[JsonObject]] = {}
        """These await the answers to Tracer's own requests, to either side, by request id."""
        self._of_the_server: dict[str, tuple[LiveCall, int]] = {}
        self._owed: list[JsonObject] = []
        self._opening: dict[str, Served | LiveCall] = {}
        self._in_order = asyncio.Lock()

    @property
    def is_busy(self) -> bool:
        """Say whether the real server still owes an answer."""
        return self._cause({}, None) is not None

    async def from_client(self, message: JsonObject, raw: bytes, way: Way) -> None:
        method, key = message.get("method"), id_of(message.get("id"))
        if method is None:
            if self._settles(key, message):
                return None
            if found := self._of_the_server.pop(key, None):
                found[0].waits_for_client -= 1
                found[0].log({"reply": json_rpc.outcome_of(message), "to": found[1]})
        elif "id" in message and method != "ping":
            return await self._request(Call(message, way), raw)
        elif method == CANCELLED and (
            call := self._calls.get(id_of(params_of(message).get("requestId")))
        ):
            call.cancelled.set()
            if call.live is None:
                return None
            call.live.log({"cancelled": True})
        if self.is_live:
            return await self._forward(raw, way, None)
        if method == "ping":
            return await way.answer(packed(id=message.get("id"), result={}), 200)
        if method in _SETTING_UP:
            self._owed.append(message)
        return None

    def _step(self, request: JsonObject) -> tuple[Tools, Step]:
        session = self._session()
        tools = session.tools
        url, method = tools.server(self.url, self._former), str(request["method"])
        exchange = request_of(url, method, json_rpc.kept_params(request))
        session.look_for_a_file(step := tools.step_for(exchange, tools.a_function_is_running))
        # A client that asks for itself needs no earlier answer, which may be out of date.
        if method == "server/discover":
            self._opening.clear()
        self._opening.pop(method, None)
        if self._tools not in (None, tools):
            answers = self._opening.values()
            opened = (each.step if isinstance(each, Served) else each.saved for each in answers)
            tools.adopt([each.replace(url=step.exchange.url) for each in opened if each])
        self._tools = tools
        return tools, step

    async def _request(self, call: Call, raw: bytes) -> None:
        request, way = call.request, call.way
        try:
            tools, step = self._step(request)
        except NoSessionError as error:
            return await way.answer(json_rpc.refusal(request, str(error)), 200)
        self._calls[key := id_of(request["id"])] = call
        try:
            if stall := tools.stall(step):
                tools.excuse(step)
                with suppress(TimeoutError):
                    await asyncio.wait_for(call.cancelled.wait(), stall)
                    return None
            answer = tools.answer(step)
            if request["method"] in _OPENING and not isinstance(answer, Failed):
                self._opening[request["method"]] = answer
            if isinstance(answer, Served):
                if request["method"] in _SETTING_UP:
                    self._owed.append(request)
                answer = await self._play(call, answer, tools)
            if isinstance(answer, Failed):
                refuse = json_rpc.refusal if answer.is_miss else json_rpc.tool_error
                await way.answer(refuse(request, answer.message), 200)
            elif isinstance(answer, LiveCall):
                call.live = self._latest = answer
                while self._early:
                    answer.log(self._early.pop(0))
                await self._forward(raw, way, call)
        finally:
            if call.live is None and self._calls.get(key) is call:
                del self._calls[key]
        return None

    def _awaiting(self) -> tuple[str, asyncio.Future[JsonObject]]:
        name = f"tracer-{secrets.token_hex(6)}"
        return name, self._awaited.setdefault(id_of(name), asyncio.Future())

    def _settles(self, key: str, answer: JsonObject) -> bool:
        """Hand over the answer to a request of Tracer's own, and say whether it was one."""
        awaited = self._awaited.pop(key, None)
        if awaited and not awaited.done():  # The call that waited may have been cancelled.
            awaited.set_result(answer)
        return awaited is not None

    async def _play(self, call: Call, served: Served, tools: Tools) -> Served | LiveCall | Failed:
        request, way, step = call.request, call.way, served.answer
        assert step.tool
        status, send = step.exchange.http_status or 200, way.answer
        asked: list[tuple[str, asyncio.Future[JsonObject]]] = []
        if status >= 300:
            self._owed = [each for each in self._owed if each is not request]
        if status >= 300 and not step.tool.outcome:
            said = {key: str(value) for line in step.tool.log for key, value in line.items()}
            raw = said.get("line", "").encode("utf-8", "surrogateescape")
            await way.decline(call, status, raw, said.get("redirect"))
            return served
        for line in step.tool.log:
            if "result" in line or "error" in line:
                if speed := tools.options.speed:
                    await asyncio.sleep((step.exchange.duration_ms or 0) / 1000 / speed)
                await way.answer(json_rpc.response(line, request), status)
                send = way.follow  # type: ignore[assignment]
            elif "notify" in line:
                await self._notify(line, call, send)
            elif "request" in line:
                name, future = self._awaiting()
                asked.append((str(line["request"]), future))
                await send(packed(id=name, method=line["request"], params=params_of(line)))
            elif "reply" in line and (number := line.get("to", 1)) in range(1, len(asked) + 1):
                method, future = asked[number - 1]
                call.replies.append(given := json_rpc.outcome_of(await future))
                if (then := tools.check_reply(served, method, number, given)) is not served:
                    return then
            elif "cancelled" in line:
                await call.cancelled.wait()
            elif "line" in line:
                await send(str(line["line"]).encode("utf-8", "surrogateescape"))
            elif "exit" in line:
                await way.crash(line["exit"] if isinstance(line["exit"], int) else 1)
        if not step.tool.outcome and step.exchange.ending == "cancelled":
            await call.cancelled.wait()
        elif not step.tool.outcome and step.exchange.ending == "broken":
            await way.decline(call, 502, b"The server gave no answer.", None)
        return served

    async def _notify(self, line: JsonObject, call: Call, send: Callable[[bytes], Any]) -> None:
        """Send a recorded notification now, on the subscription if the call set it off there."""
        if SUBSCRIPTION in meta_of(line) and call.request["method"] != LISTENING:
            listening = (c for c in self._calls.values() if c.request["method"] == LISTENING)
            if (other := next(listening, None)) is None:
                return
            call, send = other, other.way.answer
        if raw := json_rpc.notification(line, call.request):
            await send(raw)

    async def _forward(self, raw: bytes, way: Way, call: Call | None) -> None:
        async with self._in_order:
            while self._owed:
                if "id" not in (owed := self._owed.pop(0)):
                    await way.tell(packed(**owed))
                    continue
                name, answered = self._awaiting()
                await way.tell(packed(**owed | {"id": name}))
                with suppress(TimeoutError):
                    await asyncio.wait_for(answered, _PATIENCE_SECONDS)
            self.is_live = True
        await way.forward(raw, call)

    def _cause(self, message: JsonObject, own: Call | None) -> Call | None:
        """Return the call that a server's message belongs to. On a shared stream it may guess."""
        if "method" not in message and "jsonrpc" in message:
            return own or self._calls.get(id_of(message.get("id")))
        running = [call for call in self._calls.values() if call.live and call.live.is_open]
        if (token := params_of(message).get("progressToken")) is not None and not own:
            asking = (c for c in running if meta_of(c.request).get("progressToken") == token)
            return next(asking, None)
        if str(message.get("method")).endswith("subscriptions/acknowledged"):
            return own or self._calls.get(id_of(meta_of(message).get(SUBSCRIPTION)))
        calls = [call for call in [*running, own] if call and call.request["method"] != LISTENING]
        return calls[-1] if calls else None

    async def from_server(self, raw: bytes, own: Call | None = None) -> bool:
        """Record what the real server says, in `own` if known, and say whether to pass it on."""
        passes = True
        for message in json_rpc.parse(raw) or [{}]:
            key, call = id_of(message.get("id")), self._cause(message, own)
            if message and "method" not in message and self._settles(key, message):
                passes = False
            elif message.get("method") != "ping" and raw.strip():
                junk = {"line": raw.decode("utf-8", "surrogateescape")}
                line = json_rpc.as_line(message) if message else junk
                passes = await self._record(line, message, call) and passes
        return passes

    async def _record(self, line: JsonObject, message: JsonObject, call: Call | None) -> bool:
        is_answer = "result" in line or "error" in line
        otherwise = None if is_answer else self._latest
        if (live := call.live if call else otherwise) is None:
            if not is_answer and len(self._early) <= 100:
                self._early.append(line)
            return True
        live.log(line)
        if call and is_answer and self._calls.get(key := id_of(call.request["id"])) is call:
            del self._calls[key]
        if "request" in line:
            number = live.requests_made
            if call and call.replies:
                live.log({"reply": (reply := call.replies.pop(0)), "to": number})
                await call.way.tell(packed(id=message["id"], **reply))
                return False
            live.waits_for_client += 1
            self._of_the_server[id_of(message["id"])] = live, number
        return True

    def give_up_on(self, message: JsonObject) -> None:
        """Stop waiting for the answer to a request of Tracer's own, since none will come."""
        if "method" in message:
            self._settles(id_of(message.get("id")), {})

    def server_ended(self, code: int) -> None:
        call = self._cause({}, None)
        if live := call.live if call else self._latest:
            live.log({"exit": code})
        self.close()

    def close(self) -> None:
        for call in self._calls.values():
            call.cancelled.set()
            if call.live:
                call.live.finish("cancelled")
        for awaited in self._awaited.values():
            awaited.cancel()
        self._calls.clear()
        self._awaited.clear()
