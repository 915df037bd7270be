"""This module gives each model call the first unused answer of a script whose `when` holds."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from tracer.analysis.figures import count
from tracer.errors import FormatError
from tracer.matching.entries import Entry
from tracer.matching.matcher import Asked
from tracer.matching.misses import Miss
from tracer.matching.routes import call_name
from tracer.matching.text_diff import brief, first_few
from tracer.model import jsonio
from tracer.model.messages import Message, Request, since_last_answer
from tracer.protocols.codec import Codec
from tracer.protocols.edits.answer import AnswerUsage, with_answer
from tracer.protocols.edits.scripts import Scripted, When
from tracer.protocols.edits.structured import as_asked
from tracer.protocols.embeddings import Embeddings, made_up
from tracer.protocols.parts.common import with_result_names

SOURCE = "the script"


def _short(text: str) -> str:
    return brief(text, 200)


class Asking:
    """This class holds what a `when` may look at."""

    def __init__(self, request: Request) -> None:
        messages = [*with_result_names(request.messages)]
        latest = since_last_answer(messages)
        self.new = [message for message in latest if message.role != "system"]
        self.system = "\n".join(message.text for message in messages if message.role == "system")
        self.model, self.tools = request.model or "", [tool.name for tool in request.tools]
        results = [result for message in self.new for result in message.tool_results]
        before = messages[-len(latest) - 1] if messages[len(latest) :] else Message()
        # In some protocols only its position tells which call a result answers.
        called = [call.name for call in before.tool_calls] + [""] * len(results)
        self.results = [(r.name or name, r.text) for r, name in zip(results, called, strict=False)]
        self.text = "\n".join([*(m.text for m in self.new), *(text for _, text in self.results)])

    def objections(self, when: When) -> Iterator[str]:
        yield from (f"nothing new contains {it!r}" for it in when.contains if it not in self.text)
        yield from (
            f"the system prompt lacks {it!r}" for it in when.system if it not in self.system
        )
        yield from (f"{name} is not offered" for name in when.offers if name not in self.tools)
        brought = dict(self.results)
        yield from (f"it brings no result of {it}" for it in when.result_of if it not in brought)
        if when.model and not (when.model == self.model or fnmatchcase(self.model, when.model)):
            yield f"the model is not {when.model}"

    def lines(self) -> Iterator[str]:
        yield f"model: {_short(self.model)}, offering {_short(', '.join(self.tools)) or 'no tool'}"
        yield from [f"system: {_short(self.system)}"] if self.system else ()
        said = [f"user: {_short(m.text)}" for m in self.new if m.role == "user" and m.text]
        yield from first_few(said + [f"result of {n}: {_short(t)}" for n, t in self.results], 5)


def _named(number: int, answer: Scripted) -> str:
    calls = ", ".join(f"{call.name}()" for call in answer.tool_calls or ())
    said = jsonio.dumps(answer.value) if answer.has_json else answer.text or answer.reasoning
    return f"answer {number} ({brief(calls or said or 'an error', 40)})"


class ScriptPlayer:
    def __init__(self, answers: list[Scripted]) -> None:
        self._answers = dict(enumerate(answers, 1))
        self._given: dict[int, list[Entry]] = {number: [] for number in self._answers}
        """An entry that a fault kept from its client is not `used`, so it is given again."""

    def _uses(self, number: int) -> int:
        return sum(entry.used for entry in self._given[number])

    def _left(self) -> dict[int, Scripted]:
        return {n: answer for n, answer in self._answers.items() if self._uses(n) < answer.times}

    @property
    def steps(self) -> int:
        return sum(answer.times for answer in self._answers.values())

    def tools_to_come(self) -> set[str]:
        return {call.name for answer in self._left().values() for call in answer.tool_calls or ()}

    def left_over(self) -> Iterator[str]:
        for number, answer in self._left().items():
            partly = f", given {self._uses(number)} of {answer.times} times" * (answer.times > 1)
            yield _named(number, answer) + partly

    def entry_for(self, asked: Asked) -> Entry | Miss:
        step, codec, request = asked.step, asked.step.codec, asked.request
        try:
            if isinstance(codec, Embeddings):
                answer = {
                    "response_headers": [("content-type", "application/json")],
                    "http_status": 200,
                }
                step = step.replace(**answer, response_body=jsonio.dump_bytes(made_up.answer(step)))
                return Entry(step, request, asked.key, SOURCE, -1, None, 0)
            if not (codec and codec.encodes and request) or step.is_poll:
                raise FormatError("a script answers only the model calls that Tracer can write")
            return self._answered(asked, codec, request)
        except FormatError as error:
            return Miss("unscripted", call_name(step), causes=(str(error),))

    def _answered(self, asked: Asked, codec: Codec, request: Request) -> Entry | Miss:
        asking, reasons = Asking(request), []
        position = 1 + sum(map(self._uses, self._answers))
        for number, answer in self._left().items():
            if objections := ", and ".join(asking.objections(answer.when)):
                reasons.append(f"{_named(number, answer)} does not fit: {objections}")
                continue
            unknown = [
                call.name for call in answer.tool_calls or () if call.name not in asking.tools
            ]
            if unknown and not answer.unoffered:
                said = (
                    f"{_named(number, answer)} calls {unknown[0]}, which the request does not offer"
                )
                advice = 'If that is meant, add "unoffered": true to the answer'
                return Miss(
                    "unscripted", f"step {position}", causes=(said, *asking.lines(), advice)
                )
            if answer.has_json:
                output = as_asked(codec, request, answer.value)
                answer = answer.replace(text=output.text, tool_calls=output.tool_calls)
            salt = f"{position} {asked.key.digest.hex()}"
            step = with_answer(asked.step, answer.replace(usage=_usage(asked, answer)), salt)
            self._given[number].append(
                Entry(step, request, asked.key, SOURCE, -1, position, position)
            )
            return self._given[number][-1]
        used_up = [f"the script is used up, after {count(position - 1, 'answer')}"]
        return Miss(
            "unscripted",
            f"step {position}",
            causes=(*asking.lines(), *(first_few(reasons, 10) or used_up)),
        )


def _usage(asked: Asked, answer: Scripted) -> AnswerUsage:
    """Return the counts that the answer gives, and for any other a token for four characters."""
    sent = sum(len(placed.item.text) for placed in asked.key.items)
    said = len(
        answer.model_dump_json(include={"text", "reasoning", "tool_calls"}, exclude_none=True)
    )
    given = answer.usage.model_dump(exclude_none=True) if answer.usage else {}
    return AnswerUsage(**{"input_tokens": sent // 4 + 1, "output_tokens": said // 4 + 1} | given)
