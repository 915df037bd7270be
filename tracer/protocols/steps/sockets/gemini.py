"""This reader finds the turns of a Gemini Live socket, asked in the JSON of generateContent.

A turn lasts until the model says that it is complete, or until its tools have answered. One that
calls a tool may come with no token count.
"""

from tracer.model import jsonio
from tracer.model.jsonio import Json, JsonObject
from tracer.protocols.codec import Call
from tracer.protocols.gemini.decode import camel
from tracer.protocols.gemini_live import is_audio
from tracer.protocols.parts.fields import Fields, kind_of
from tracer.protocols.steps.sockets.reader import Reader, Turn, holding
from tracer.protocols.wire.sockets import SocketMessage

_NORMAL_CLOSES = ("1000", "1001", "1005")


class Live(Reader):
    """The server holds the conversation. Turns have no ids, so each gets one to be named by."""

    def __init__(self, handshake: Call, name: str) -> None:
        super().__init__(handshake, name)
        self._setup: JsonObject = {}
        self._contents: list[Json] = []
        """The client has said these things since the last turn began."""
        self._asked_at: float | None = None
        self._audio_type = ""
        self._transcript: JsonObject | None = None
        """The user's transcribed words go on in this part."""
        self._complete, self._answered, self._voiced = True, False, False

    def read(self, message: SocketMessage, event: JsonObject) -> None:
        if message.from_client:
            self._hear(message, Fields(camel(event)))
            return
        content = Fields(Fields(event).object("serverContent") or {})
        self._transcribe(kind_of(content.take("inputTranscription"), "text"))
        parts = Fields(content.take("modelTurn")).items("parts")
        speaks = "outputTranscription" in content or "toolCall" in event
        completes = content.flag("turnComplete")
        says_nothing = completes and self._complete and self._asked_at is not None
        if says_nothing or ((parts or speaks) and (self._complete or self._answered)):
            self._begin(message)
        # The sound itself stays in the socket. Its first piece shows when the answer began.
        only_sound = parts and all(map(is_audio, parts)) and not (speaks or completes)
        tells = parts or speaks or completes or content.extra() or "usageMetadata" in event
        if self.turns and tells and not (only_sound and self._voiced and len(event) == 1):
            turn = self.turns[-1]
            turn.events.append(message)
            turn.ended = turn.ended or completes or "toolCall" in event
            self._voiced = self._voiced or bool(only_sound)
            self._complete = self._complete or completes
            if completes and not self._contents:
                self._transcript = None

    def _hear(self, message: SocketMessage, fields: Fields) -> None:
        self._setup |= fields.object("setup") or {}
        content, live = fields.child("clientContent"), fields.child("realtimeInput")
        self._contents += content.items("turns")
        results = fields.child("toolResponse").items("functionResponses")
        parts: list[Json] = [{"functionResponse": result} for result in results]
        parts += [{"text": text}] if (text := live.text("text")) else []
        if parts:
            self._contents.append({"role": "user", "parts": parts})
        if parts or content.flag("turnComplete"):
            self._asked_at, self._transcript = message.at_ms or 0, None
            self._answered = bool(self.turns and self.turns[-1].ended)
        for chunk in (live.take("audio"), *live.items("mediaChunks")):
            if is_audio({"inlineData": chunk}):
                self._audio_type = chunk["mimeType"]

    def _transcribe(self, text: str) -> None:
        if not text:
            return
        if self._transcript is None:
            self._transcript = {}
            self._contents.append({"role": "user", "parts": [self._transcript]})
        self._transcript.pop("inlineData", None)
        self._transcript["text"] = self._transcript.get("text", "") + text

    def _begin(self, message: SocketMessage) -> None:
        self._transcript = None
        if self._audio_type and not self._contents:
            # Its transcript may yet come, while it is being answered.
            self._transcript = {"inlineData": {"mimeType": self._audio_type}}
            self._contents.append({"role": "user", "parts": [self._transcript]})
        number = len(self.turns)
        held = {"previousResponseId": f"{self.name}-{number}"} if number else {}
        began = (message.at_ms or 0) if self._asked_at is None else self._asked_at
        named = holding(message._replace(at_ms=began), {"responseId": f"{self.name}-{number + 1}"})
        self.turns.append(Turn({**self._setup, **held, "contents": self._contents}, began, [named]))
        self._contents, self._asked_at, self._audio_type = [], None, ""
        self._complete = self._answered = self._voiced = False

    def end(self, last: SocketMessage) -> None:
        """Finish the last turn, with an error if the server closed the socket to report one."""
        code, _, reason = last.data.decode(errors="replace").partition(" ")
        failed = last.kind == "c" and not last.from_client and code not in _NORMAL_CLOSES
        is_open = self.turns and not self.turns[-1].ended
        if not is_open and (self._asked_at is not None or (failed and not self.turns)):
            self._begin(last)
        if failed and self.turns and not (turn := self.turns[-1]).ended:
            error = {"code": jsonio.loads_or_none(code), "message": reason or f"Closed with {code}"}
            turn.events.append(holding(last, {"error": error}))
            turn.ended = True

    def is_ready(self, turn: Turn) -> bool:
        """Say whether a turn is final. More calls and the usage may follow its first call."""
        return turn is not self.turns[-1] or self._complete
