"""This module fills in the history that a provider holds for a request."""

from collections import deque

from tracer.model.messages import Request
from tracer.protocols.codec import Codec
from tracer.protocols.steps.step import Step

_REMEMBERED = 20_000


class History:
    """A history remembers answers, and decodes them only once some request refers to one."""

    def __init__(self, fallback: "History | None" = None) -> None:
        self._fallback = fallback
        self._unread: deque[tuple[Request | None, Step]] = deque(maxlen=_REMEMBERED)
        self._by_response: dict[str, Request] = {}
        self._by_conversation: dict[str, Request] = {}

    def add(self, expanded: Request | None, answered: Step) -> None:
        if expanded or answered.is_poll:
            self._unread.append((expanded, answered))

    def _read(self) -> None:
        while self._unread:
            request, step = self._unread.popleft()
            response = step.response
            if response is None or response.status == "failed":
                continue
            if request is None:
                # A poll brings the answer that its job did not have yet.
                if (job := self._by_response.get(response.id or "")) is None:
                    continue
                request = job.replace(messages=job.messages[:-1])
            whole = request.replace(messages=[*request.messages, response.message])
            if response.id:
                self._by_response[response.id] = whole
            if request.conversation_id:
                self._by_conversation[request.conversation_id] = whole

    def _after(self, response_id: str) -> Request | None:
        self._read()
        found = self._by_response.get(response_id)
        return found or (self._fallback._after(response_id) if self._fallback else None)

    def expand(self, codec: Codec, request: Request) -> Request:
        """Return `request` with its whole history, where that is known."""
        if request.previous_response_id:
            held = self._after(request.previous_response_id)
        elif request.conversation_id:
            self._read()
            held = self._by_conversation.get(request.conversation_id)
        else:
            return request
        return codec.continued(held, request) if held else request
