"""A bridge goes live in the middle of a socket, whose start the provider never saw."""

import asyncio
from collections import Counter

from tracer.errors import TracerError
from tracer.matching.history import History
from tracer.matching.misses import Miss
from tracer.model import jsonio
from tracer.protocols.parts.fields import kind_of
from tracer.protocols.steps.socket_events import TURN_STARTS, as_request, event_of, realtime_history
from tracer.protocols.steps.sockets import may_end_a_turn
from tracer.protocols.steps.step import Step
from tracer.protocols.steps.turns import turns_of
from tracer.protocols.wire.sockets import TURN, SocketMessage
from tracer.replay.live import go_live
from tracer.replay.sockets.peers import Hear, Peer

_PATIENCE_SECONDS = 30


class Bridge:
    """A bridge joins a client to the upstream. `played` is the socket as far as it was replayed."""

    def __init__(self, played: Step) -> None:
        self._played, self._path = played, played.call.path
        self.messages = [SocketMessage.of(frame) for frame in played.frames]
        self._history = History()
        self._repeats: Counter[str] = Counter()
        """This counts, by kind, the events that the upstream will send and the client has had."""
        for turn in turns_of(played) if self._path.endswith("/responses") else ():
            if turn.codec and turn.request:
                self._history.add(self._history.expand(turn.codec, turn.request), turn)

    async def catch_up(self, upstream: Peer) -> None:
        if self._path.endswith("/realtime"):
            if (events := realtime_history(self.messages)) is None:
                raise TracerError("speech that was replayed cannot be sent along")
            kinds = (kind_of(event_of(m)) for m in self.messages if not m.from_client)
            answered = any(map(may_end_a_turn, self.messages))
            again = ("session.", "conversation.") if answered else ""
            self._repeats.update(kind for kind in kinds if kind.startswith(again))
            for event in events:
                await upstream.send(SocketMessage(True, "t", jsonio.dump_bytes(event)))
        elif not self._path.endswith("/responses"):
            for message in self.messages:
                if message.from_client:
                    await upstream.send(message)
                elif not await _says_again(upstream, message):
                    raise TracerError("the upstream now answers its earlier messages differently")

    def _outgoing(self, message: SocketMessage) -> SocketMessage:
        """Return the message to send. A turn that follows a replayed one takes its history too."""
        if not self._path.endswith("/responses"):
            return message
        if (body := as_request(self._path, event_of(message))) is None:
            return message
        turn = self._played.replace(method=TURN, request_body=jsonio.dump_bytes(body))
        if isinstance(decision := go_live(turn, self._history, None), Miss):
            raise TracerError(decision.causes[0])
        if decision.body is None:
            return message
        whole = {"type": TURN_STARTS, **jsonio.loads(decision.body)}
        return message._replace(data=jsonio.dump_bytes(whole))

    async def carry(self, first: SocketMessage, client: Peer, upstream: Peer, hear: Hear) -> None:
        async def up(message: SocketMessage) -> None:
            while message.kind != "c":
                hear(message)
                await upstream.send(self._outgoing(message))
                message = await client.receive()
            hear(message)

        async def down() -> None:
            while True:
                message = await upstream.receive()
                if self._repeats and self._repeats[kind := kind_of(event_of(message))] > 0:
                    self._repeats[kind] -= 1
                    continue
                hear(message)
                await client.send(message)
                if message.kind == "c":
                    return

        tasks = [asyncio.create_task(up(first)), asyncio.create_task(down())]
        try:
            for task in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
                task.result()
        finally:
            for task in tasks:
                task.cancel()


async def _says_again(upstream: Peer, message: SocketMessage) -> bool:
    try:
        return (await asyncio.wait_for(upstream.receive(), _PATIENCE_SECONDS))[:3] == message[:3]
    except TimeoutError:
        return False
