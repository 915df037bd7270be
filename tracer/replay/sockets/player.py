"""This module replays a WebSocket in step with its client."""

import asyncio

from tracer.errors import TracerError
from tracer.matching.history import History
from tracer.matching.misses import Miss
from tracer.model.exchange import header
from tracer.protocols.steps.step import Step
from tracer.protocols.wire.sockets import SocketMessage
from tracer.replay.live import cannot, go_live
from tracer.replay.sockets.bridge import Bridge
from tracer.replay.sockets.peers import CaptureSocket, Connect, Peer
from tracer.replay.sockets.script import Script
from tracer.replay.tally import Tally

_POLICY_VIOLATION = b"1008 Tracer: replay miss"


class SocketReplay:
    """This class plays a script. Given `capturing`, it goes live once the client strays from it."""

    def __init__(
        self,
        incoming: Step,
        script: Script,
        tally: Tally,
        advice: str | None,
        capturing: CaptureSocket | None,
    ) -> None:
        self.headers = headers = script.entry.step.exchange.response_headers
        self.subprotocol = header(headers, "sec-websocket-protocol")
        self.script, self.went_live = script, False
        self._incoming, self._tally = incoming, tally
        self._advice, self._capturing = advice, capturing

    async def play(self, client: Peer, connect: Connect | None) -> None:
        script = self.script
        while await self._answer(client):
            broke_off = script.is_over and script.entry.step.exchange.ending == "broken"
            if broke_off or (message := await client.receive()).kind == "c":
                break
            drifted, miss = script.drifted, script.hear(message)
            if script.drifted and not drifted:
                self._tally.note(f"the socket {self._incoming.call.path[:100]}: tolerated drift")
            if miss is None:
                continue
            miss = miss._replace(advice=self._advice)
            if connect and self._capturing:
                miss = await self._go_live(message, client, connect, self._capturing)
            if miss:
                await client.send(script.refusal(message, self._tally.miss(miss, self._incoming)))
                await client.send(SocketMessage(False, "c", _POLICY_VIOLATION))
            break

    async def _answer(self, client: Peer) -> bool:
        """Send what the server says next, and say whether the socket is still open."""
        script = self.script
        clock = (script.played[-1].at_ms or 0) if script.played else 0
        for message in script.answers():
            waited, clock = ((message.at_ms or 0) - clock) / 1000, message.at_ms or 0
            await asyncio.sleep(waited / script.speed if script.speed else 0)
            await client.send(message)
            if message.kind == "c":
                return False
        return True

    async def _go_live(
        self, message: SocketMessage, client: Peer, connect: Connect, capturing: CaptureSocket
    ) -> Miss | None:
        if isinstance(refused := go_live(self._incoming, History(), None), Miss):
            return refused
        entry = self.script.entry
        played = self.script.transcript(self._incoming)
        played = played.replace(response_headers=entry.step.exchange.response_headers)
        bridge = Bridge(played)
        try:
            async with connect(self._incoming) as upstream:
                await bridge.catch_up(upstream)
                self.went_live, entry.requested = True, False
                self._tally.served -= 1
                self._tally.live += 1
                with capturing(played) as hear:
                    for earlier in bridge.messages:
                        hear(earlier)
                    await bridge.carry(message, client, upstream, hear)
        except TracerError as error:
            return cannot(str(error), "Record it all anew.")
        return None
