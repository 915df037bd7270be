"""This module prints runs in the terminal."""

from collections.abc import Sequence
from datetime import datetime

from tracer.analysis import captions, figures
from tracer.analysis.figures import count
from tracer.cli.output.screen import Screen
from tracer.matching.text_diff import shorten
from tracer.model import jsonio
from tracer.model.messages import Media, Message, Opaque, Reasoning, Text, ToolCall
from tracer.model.runs import Feedback, Run, RunStep, RunSummary, ToolUse
from tracer.model.tools import ToolExchange

_STATUS_STYLES = {
    "complete": "green",
    "streaming": "cyan",
    "waiting": "cyan",
    "cancelled": "yellow",
}
_BRIEF = 600
# A narrow terminal does without these columns.
_NEEDS_WIDTH = {"started": 180, "session": 150, "model": 125, "tokens": 105}


def _local_time(stamp: str) -> str:
    return datetime.fromisoformat(stamp).astimezone().strftime("%Y-%m-%d %H:%M")


class RunScreen(Screen):
    def __init__(self, full: bool = False) -> None:
        super().__init__()
        self._full = full

    def run_list(self, runs: list[RunSummary]) -> None:
        rows = [
            {
                "run": run.id,
                "session": f"{run.session_id} {shorten(run.session, 24)}",
                "started": _local_time(run.started_at),
                "input": shorten(
                    (f"variant of {run.variant_of}: " if run.variant_of else "")
                    + (run.input or ""),
                    60,
                ),
                "match": shorten(run.excerpt or "", 80),
                "tools": figures.chain(run.tool_chain, 3),
                "model": shorten(run.model or "", 32),
                "status": run.status,
                "findings": ", ".join(
                    dict.fromkeys(f.kind.replace("_", " ") for f in run.findings)
                ),
                "tokens": figures.tokens(run.input_tokens, run.output_tokens),
                "cost": figures.cost(run.cost, run.unpriced_steps),
                "time": figures.duration(run.duration_ms),
            }
            for run in runs
        ]
        hidden = [name for name, width in _NEEDS_WIDTH.items() if self.width < width]
        names = [name for name in rows[0] if name not in hidden and any(row[name] for row in rows)]
        cells = ([row[name] for name in names] for row in rows)
        self.table(names, cells, "input match tools findings")

    def run(self, run: Run, only: str | None = None) -> None:
        facts = [
            count(run.step_count, "step"),
            f"tokens {figures.tokens(run.input_tokens, run.output_tokens)}",
            f"cost {figures.cost(run.cost, run.unpriced_steps)}",
            f"time {figures.duration(run.duration_ms)}",
        ]
        if run.tool_ms:
            facts.append(f"{figures.duration(run.tool_ms)} in tools")
        if run.findings:
            facts.append(count(len(run.findings), "finding"))
        place = [f"thread {run.thread_id}", f"session {run.session_id} {run.session}"]
        if run.parent_run_id:
            place.append(f"sub-agent of {run.parent_run_id}")
        details = " · ".join(["", *facts])
        self.line((f"Run {run.id} ", "bold"), _status(run.status), (details, "dim"))
        self.line((" · ".join(place), "dim"))
        self._feedback(run.feedback, 0)
        for number, step in enumerate(run.steps, 1):
            if only in (None, step.id):
                self._step(run, number, step)
        self.line()

    def _step(self, run: Run, number: int, step: RunStep) -> None:
        self.line()
        if step.tools:
            self._labelled("tools", ", ".join(tool.name for tool in step.tools), "blue", brief=True)
        for message in captions.unseen_in(run, step):
            self.message(message)
        for title, change in (("system prompt", step.system_change), ("tools", step.tools_change)):
            if change:
                self._labelled(f"{title} changed", f"\n{change}", "yellow")
        repeated = step.retry_of or (step.origin_id if step.relation == "variant" else None)
        marks = [f"{step.relation} of {repeated}" if repeated else step.relation]
        marks.append(step.replayed and f"replayed ({step.replayed})")
        status = [(" ", ""), _status(step.status)] if step.status != "complete" else []
        details = " · ".join(["", *filter(None, marks), *captions.step_facts(step)])
        self.line((f"step {number} {step.id}", "bold"), *status, (details, "dim"))
        if hidden := captions.hidden_reasoning(step):
            self.line((hidden, "dim"), indent=2)
        for index, answer in enumerate(step.answers):
            if len(step.answers) > 1:
                self.line((f"choice {index + 1}", "dim"), indent=2)
            self.message(answer, [] if index else step.tool_calls, indent=2)
        if step.error:
            self._labelled("error", step.error, "red", 2)
        for finding in run.findings:
            if finding.step == step.id:
                self._labelled("finding", finding.message, "yellow", 2)
        self._feedback(step.feedback, 2)

    def _feedback(self, given: list[Feedback], indent: int) -> None:
        for item in given:
            self._labelled(f"rated {item.rating}", item.note or "", "cyan", indent)

    def message(self, message: Message, uses: Sequence[ToolUse] = (), indent: int = 0) -> None:
        remaining, text = list(uses), ""
        for part in [*message.parts, None]:
            if isinstance(part, Text) and not part.refusal:
                text += part.text
                continue
            if text:
                self._labelled(message.role, text, "blue", indent, brief=message.role == "system")
                text = ""
            match part:
                case Text():
                    self._labelled("refusal", part.text, "red", indent)
                case Reasoning():
                    self._labelled("reasoning", part.text or "(encrypted)", "dim", indent, True)
                case Media():
                    where = part.name or part.url or part.file_id or part.media_type or ""
                    self._labelled(part.kind, where, "blue", indent, brief=True)
                case ToolCall():
                    self._call(remaining.pop(0) if remaining else ToolUse(call=part), indent)
                case Opaque():
                    self.line((f"[{part.kind}]", "dim"), indent=indent)
        for result in message.tool_results if message.role == "tool" else ():
            self._labelled("result", result.text, "green", indent, brief=True)

    def tool(self, tool: ToolExchange) -> None:
        self._labelled("parameters", jsonio.dumps(tool.params), "blue", 2, brief=True)
        if tool.text is not None and not tool.error:
            self._labelled("result", tool.text, "green", 2, brief=True)

    def _call(self, use: ToolUse, indent: int) -> None:
        by = " (run by the provider)" if use.call.provider_run else ""
        by += f" ({use.server or 'function'}, {use.exchange})" if use.exchange else ""
        by += "".join(f" (sub-agent {run})" for run in use.sub_runs)
        called = ("→ ", "magenta"), (use.name, "bold magenta")
        self.line(*called, f"({self._brief(use.call.arguments)})", (by, "dim"), indent=indent)
        for made in use.outside_calls:
            outcome = f"{made.method} {self._brief(made.url)} → {made.http_status or made.status}"
            self.line(outcome, (f"  {made.exchange}", "dim"), indent=indent + 2)
        if use.error and use.error not in (use.result or ""):
            self._labelled("the tool's error", use.error, "red", indent, brief=True)
        if use.result is not None:
            took = "" if use.duration_ms is None else f"  {figures.duration(use.duration_ms)}"
            failed = "← looks like an error: " if use.error_is_guess else "← error: "
            arrow = (failed, "red") if use.is_error else ("← ", "green")
            self.line(arrow, self._brief(use.result), (took, "dim"), indent=indent)

    def _labelled(
        self, label: str, text: str, style: str, indent: int = 0, brief: bool = False
    ) -> None:
        shown = self._brief(text) if brief else text
        self.line((f"{label}: ", f"bold {style}"), shown, indent=indent)

    def _brief(self, text: str) -> str:
        if self._full or len(text) <= _BRIEF:
            return text
        return f"{text[:_BRIEF]}… ({len(text) - _BRIEF:,} more characters: --full shows them)"


def _status(status: str) -> tuple[str, str]:
    return status, _STATUS_STYLES.get(status, "red")
