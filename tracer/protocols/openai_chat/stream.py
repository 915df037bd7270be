from collections import defaultdict
from collections.abc import Hashable, Iterator

from tracer.model import jsonio
from tracer.model.events import Event, PartDelta, Unknown
from tracer.model.jsonio import Json, JsonObject
from tracer.model.messages import Reasoning, Text, ToolCall
from tracer.protocols.codec import StreamDecoder
from tracer.protocols.openai_chat import decode
from tracer.protocols.parts import common
from tracer.protocols.parts.fields import Fields, kind_of
from tracer.protocols.wire.frames import Frame


class _ChoiceState:
    def __init__(self) -> None:
        self.calls: dict[Hashable, tuple[Hashable, ToolCall]] = {}
        """This maps the provider's index to the key of the part, and the call as first seen."""
        self.arguments: defaultdict[Hashable, list[str]] = defaultdict(list)
        self.last_call: Hashable = 0
        self.message_extra: JsonObject = {}
        self.logprobs: list[Json] = []
        self.finished = False


class Stream(StreamDecoder):
    def __init__(self) -> None:
        super().__init__()
        self._choices: dict[int, _ChoiceState] = {}
        self._named = False

    def feed(self, frame: Frame) -> list[Event]:
        if frame.data.startswith(b"[DONE]"):
            self.ended = True
            return self.events_of(frame, {"choices": [], "done": True})
        return super().feed(frame)

    def plain_text(self, payload: JsonObject) -> tuple[int, str] | None:
        text = _nothing_but_text(payload) if self._named else None
        return (index, text) if text and (index := self.index("text")) is not None else None

    def decode(self, payload: JsonObject, frame: Frame) -> Iterator[Event]:
        choices = payload.get("choices")
        if self.ended and payload.get("done"):
            for number, state in self._choices.items():
                if not state.finished:
                    yield from self._end(number, Fields({}))
            return
        if not self._named and (payload.get("id") or payload.get("model")):
            self._named = True
            yield decode.metadata(Fields(payload))
        if isinstance(choices, list):
            for item in choices:
                yield from self._choice(Fields(item))
        elif not (payload.get("usage") or payload.get("error")):
            yield Unknown()
        yield from decode.usage_and_error(payload)

    def _choice(self, choice: Fields) -> Iterator[Event]:
        number = choice.number("index") or 0
        state = self._choices.get(number) or self._choices.setdefault(number, _ChoiceState())
        delta = Fields(choice.object("delta") or {})
        text = delta.text("content")
        delta.drop("role")
        if rest := delta.extra():
            yield from self._rarer_fields(number, Fields(rest))
        if text:
            yield from self.grow("text", Text, text, number)
        if "logprobs" in choice:
            state.logprobs += Fields(choice.take("logprobs")).items("content")
        if choice.peek("finish_reason"):
            yield from self._end(number, choice)

    def _rarer_fields(self, number: int, delta: Fields) -> Iterator[Event]:
        if reasoning := decode.take_reasoning(delta):
            yield from self.grow("reasoning", Reasoning, reasoning, number)
        for part in decode.content_parts(delta):
            if isinstance(part, Text | Reasoning):
                yield from self.grow(part.type, type(part), part.text, number)
            else:
                yield self.start(object(), part, number)
        if cited := delta.items("annotations"):
            yield from self.grow("text", Text, "", number, citations=cited)
        if refusal := delta.text("refusal"):
            yield from self.grow("refusal", Text, refusal, number, refusal=True)
        for item in decode.take_calls(delta):
            yield from self._call(number, item)
        _accumulate(self._choices[number].message_extra, delta.extra())

    def _call(self, number: int, item: Json) -> Iterator[Event]:
        state = self._choices[number]
        position: Hashable = Fields(item).number("index")
        position = state.last_call = state.last_call if position is None else position
        key, first = state.calls.get(position, (None, None))
        if first and first.free_form and isinstance(item, dict):
            item = {**item, "type": "custom"}
        call = decode.tool_call(item)
        late = {}
        if first is None or _is_another(call, first, state.arguments[key]):
            key, first = object(), call.replace(arguments="")
            yield self.start(key, first, number)
        elif call.id or call.name or call.extra:
            # Some dialects make up an id for each piece of the arguments.
            id_goes_on = not (first.id and (call.arguments or state.arguments[key]))
            joined = {
                "id": common.joined_name(first.id or "", call.id or "") if id_goes_on else None,
                "name": common.joined_name(first.name, call.name),
                "extra": jsonio.merge(call.extra, first.extra),
            }
            late = {n: value for n, value in joined.items() if value and value != getattr(first, n)}
        if call.arguments:
            state.arguments[key].append(call.arguments)
        state.calls[position] = key, first.replace(**late) if late else first
        if call.arguments or late:
            index = self.index(key, number) or 0
            yield PartDelta(choice=number, index=index, text=call.arguments, fields=late or None)

    def _end(self, number: int, choice: Fields) -> Iterator[Event]:
        state = self._choices[number]
        if not state.finished:
            yield from self.end_parts(number)
        state.finished = True
        finish = decode.finish(number, choice, dict(state.message_extra))
        if state.logprobs:
            finish.extra["logprobs"] = {"content": state.logprobs}
        yield finish


def _is_another(call: ToolCall, first: ToolCall, arguments: list[str]) -> bool:
    """Tell a new call by its id or name, since some dialects give all the index 0, or none."""
    if not (call.name and first.name):
        return False
    if call.id and first.id:
        return call.id != first.id
    return call.name != first.name and jsonio.loads_or_none("".join(arguments)) is not None


def _accumulate(whole: JsonObject, delta: JsonObject) -> None:
    """Gather the message fields that have no part: lists grow, and so does spoken audio."""
    for key, value in delta.items():
        if isinstance(value, list) and isinstance(whole.get(key), list):
            whole[key].extend(value)
        elif key == "audio" and isinstance(value, dict) and isinstance(whole.get(key), dict):
            grown = {n: kind_of(whole[key], n) + kind_of(value, n) for n in ("transcript", "data")}
            whole[key] = {**whole[key], **value, **grown}
        else:
            whole[key] = list(value) if isinstance(value, list) else value


def _nothing_but_text(payload: Json) -> str | None:
    """Return the text that a chunk adds to the first choice, if it says nothing else."""
    try:
        [choice] = payload["choices"]
        text = choice["delta"]["content"]
    except (KeyError, TypeError, ValueError):
        return None
    says_more = len(choice["delta"]) > 1 or choice.get("finish_reason") or choice.get("logprobs")
    closes = payload.get("usage") or "error" in payload or "x_groq" in payload
    more = says_more or closes or choice.get("index") != 0
    return text if type(text) is str and not more else None
