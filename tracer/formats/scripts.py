"""This module reads a file that holds a script, and makes one from recorded steps."""

from pathlib import Path

from tracer.errors import FormatError
from tracer.formats import age_files
from tracer.formats.recording.layout import laid_out
from tracer.model import jsonio
from tracer.model.jsonio import Json, JsonObject
from tracer.model.messages import since_last_answer
from tracer.protocols.edits.answer import answer_of
from tracer.protocols.edits.scripts import Scripted, parsed
from tracer.protocols.parts.common import with_result_names
from tracer.protocols.steps.step import Step


def script_in(document: Json) -> list[Scripted] | None:
    if not (isinstance(document, dict) and "script" in document):
        return None
    if others := sorted(document.keys() - {"script", "version", "$schema"}):
        raise FormatError(f"a file with a script holds nothing else, but this has `{others[0]}`")
    return parsed(document["script"])


def read(path: Path) -> list[Scripted] | None:
    return script_in(jsonio.loads_or_none(age_files.read(path)))


def _when(step: Step) -> JsonObject | None:
    """Return what tells a call from those that ran beside it, if it has anything new to tell by."""
    assert step.request
    latest = since_last_answer([*with_result_names(step.request.messages)])
    if not (said := [message for message in latest if message.role != "system"]):
        return None
    last = said[-1]
    if names := [result.name for result in last.tool_results if result.name]:
        return {"result_of": names[0], "contains": last.tool_results[0].text[:60]}
    return {"contains": last.text[-60:]}


def to_bytes(steps: list[Step]) -> bytes:
    """Return a script of the models' answers, without what is new in each run."""
    answers: list[Json] = []
    asked = [s for s in steps if s.is_numbered and s.codec and s.codec.conversational]
    asked = [step for step in asked if step.status in ("complete", "failed")]
    for step in asked:
        own, left_out = step.exchange, {"usage": True, "tool_calls": {"__all__": {"id"}}}
        answer = answer_of(step).model_dump(exclude=left_out, exclude_none=True)  # type: ignore[arg-type]
        offered = {tool.name for tool in step.request.tools} if step.request else set()
        if offered and any(call["name"] not in offered for call in answer.get("tool_calls", ())):
            answer["unoffered"] = True
        others = (other.exchange for other in asked if other is not step)
        overlaps = any(
            it.starts_before_end_of(own) and own.starts_before_end_of(it) for it in others
        )
        if overlaps and (when := _when(step)):
            answer["when"] = when
        answer = answer if answer.keys() - {"finish_reason", "when"} else {"text": "", **answer}
        answers.append(answer["text"] if answer.keys() == {"text"} else answer)
    return laid_out({"script": answers})
