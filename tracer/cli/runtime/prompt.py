"""The prompt of `replay --step` uses the terminal itself, since stdin belongs to the command."""

import threading

import click
from pydantic import ValidationError

from tracer.cli.output.terminal import say
from tracer.cli.runtime.console import Console
from tracer.errors import TracerError, explain
from tracer.formats.recording.layout import laid_out
from tracer.matching.text_diff import shorten
from tracer.model import jsonio
from tracer.model.jsonio import JsonObject
from tracer.options import FAULT_KINDS
from tracer.protocols.edits.answer import Answer
from tracer.replay.stepper import Command, Pause, Stepper

_HELP = f"""  next, or Enter   serve this answer and stop at the next
  continue         stop no more
  until STEP       run to a step
  until TOOL       run to the answer that calls a tool
  edit             change the answer in $EDITOR, and serve it
  fault KIND[:N]   fail instead, N times: {FAULT_KINDS}
  live             send this request and all later ones upstream
  pick REQUEST     turn to another request that is waiting"""
_ACTIONS = ("next", "continue", "until", "edit", "fault", "live", "pick")


def _shown(pause: Pause) -> str:
    lines = [f"Paused before {pause.title}"]
    for message in pause.added[-6:]:
        said = "\n".join(result.text for result in message.tool_results) or message.text
        lines.append(f"  {message.role}: {shorten(said, 400)}")
    if pause.miss:
        choices = "`next` refuses it, `edit` answers it, `live` sends it."
        return "\n".join([*lines, pause.miss.message, choices])
    answer = pause.answer
    said = answer.error.message if answer.error else answer.text or answer.refusal or ""
    lines += ["About to serve:", f"  {shorten(said, 1000)}"] if said else ["About to serve:"]
    for call in answer.tool_calls or ():
        lines.append(f"  → {call.name}({shorten(jsonio.dumps(call.args), 400)})")
    return "\n".join(lines)


def _others(pause: Pause, waiting: list[Pause]) -> str:
    others = ", ".join(f"{other.id} ({other.title})" for other in waiting if other is not pause)
    return f"This is request {pause.id}. Also waiting, for `pick`: {others}\n" if others else ""


def _parsed(line: str) -> tuple[str, str]:
    word, _, rest = (line.strip() or "next").partition(" ")
    action, rest = next((a for a in _ACTIONS if a.startswith(word)), None), rest.strip()
    if action is None or (action == "pick" and not rest.isdecimal()):
        raise TracerError(_HELP)
    return action, rest


class Prompt:
    def __init__(self, stepper: Stepper) -> None:
        self._stepper = stepper
        self._draft: tuple[Pause, str] | None = None
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        try:
            terminal = Console()
        except OSError:
            terminal = None
        while pause := self._stepper.wait():
            if terminal is None:
                say(f"{_shown(pause)}\nThere is no terminal: decide with POST /_tracer/step.")
                pause.decision.result()
            else:
                self._ask(terminal, pause)

    def _ask(self, terminal: Console, pause: Pause) -> None:
        write = terminal.write
        write(f"\n{_shown(pause)}\n")
        while not pause.decision.done():
            others = _others(pause, self._stepper.waiting)
            write(f"{others}(tracer) ")
            while not terminal.has_input(0.1):
                if pause.decision.done():
                    return
                if (now := _others(pause, self._stepper.waiting)) not in (others, ""):
                    write(f"\n{(others := now)}(tracer) ")
            try:
                action, rest = _parsed(terminal.read_line() or "continue")
                if action == "pick":
                    pause = self._stepper.find(int(rest))
                    write(f"{_shown(pause)}\n")
                else:
                    self._stepper.decide(self._command(action, rest, pause))
            except ValidationError as error:
                write(f"{explain(error)}\n")
            except (TracerError, click.ClickException) as error:
                write(f"{error}\n")

    def _command(self, action: str, rest: str, pause: Pause) -> Command:
        given: JsonObject = {"action": action, "id": pause.id}
        if action == "edit":
            given["answer"] = self._edit(pause)
        elif action == "until":
            given["step" if rest.isdecimal() else "tool"] = rest or None
        elif action == "fault":
            given["fault"] = rest
        return Command(**given)

    def _edit(self, pause: Pause) -> Answer:
        """Let the user edit the answer. A draft that did not parse is reopened as it was left."""
        answer = {"text": "", "tool_calls": []} | pause.answer.model_dump(exclude_none=True)
        text = laid_out(answer).decode()
        if self._draft and self._draft[0] is pause:
            text = self._draft[1]
        self._draft = pause, click.edit(text, extension=".json", require_save=False) or text
        return Answer.model_validate(jsonio.loads(self._draft[1]))
