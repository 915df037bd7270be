"""Filling in the history that a provider holds for a request."""

from collections import deque
from collections.abc import Callable

from tracer.model.messages import Request, Response
from tracer.protocols.codec import Codec

_REMEMBERED = 20_000


class History:
    """Answers are decoded only once some request refers to one."""

    def __init__(self, fallback: "History | None" = None) -> None:
        self._fallback = fallback
        self._unread: deque[tuple[Request, Callable[[], Response | None]]] = deque(
            maxlen=_REMEMBERED
        )
        self._by_response: dict[str, Request] = {}
        self._by_conversation: dict[str, Request] = {}

    def add(self, expanded: Request, response: Callable[[], Response | None]) -> None:
        self._unread.append((expanded, response))

    def _read(self) -> None:
        while self._unread:
            request, decode = self._unread.popleft()
            response = decode()
            if response is None or response.status == "failed":
                continue
            whole = request.model_copy(update={"messages": [*request.messages, response.message]})
            if response.id:
                self._by_response[response.id] = whole
            if request.conversation_id:
                self._by_conversation[request.conversation_id] = whole

    def _after(self, response_id: str) -> Request | None:
        self._read()
        found = self._by_response.get(response_id)
        return found or (self._fallback._after(response_id) if self._fallback else None)

    def expand(self, codec: Codec, request: Request) -> Request:
        """`request` with its whole history, where that is known."""
        if request.previous_response_id:
            held = self._after(request.previous_response_id)
        elif request.conversation_id:
            self._read()
            held = self._by_conversation.get(request.conversation_id)
        else:
            return request
        return codec.continued(held, request) if held else request
