"""This module prints runs in the terminal."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from tracer.analysis import captions, figures, findings
from tracer.analysis.figures import count
from tracer.analysis.outline import outline
from tracer.cli.output.screen import Screen
from tracer.cli.output.terminal import cut
from tracer.matching.text_diff import brief, shorten
from tracer.model import jsonio
from tracer.model.messages import Media, Message, Opaque, Reasoning, Text, ToolCall
from tracer.model.runs import Feedback, Run, RunStep, RunSummary, ToolUse
from tracer.model.tools import ToolExchange
from tracer.store.sqlite.database import Row

_STATUS_STYLES = {
    "complete": "green",
    "streaming": "cyan",
    "waiting": "cyan",
    "cancelled": "yellow",
}
EVERY_STEP = range(1, 10**9)
OUTLINED = 60
_BRIEF = 600
_LONG = 20
_MOST_FINDINGS = 12
# A narrow terminal does without these columns.
_NEEDS_WIDTH = {"started": 180, "session": 150, "model": 125, "tokens": 105}


def _local_time(stamp: str) -> str:
    return datetime.fromisoformat(stamp).astimezone().strftime("%Y-%m-%d %H:%M")


class RunScreen(Screen):
    def __init__(self, full: bool = False, most: int | None = None) -> None:
        """`most` cuts every long value. Without it, the user's and the model's words stay whole."""
        super().__init__()
        self._full, self._most = full, most
        self._rest = "--full"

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
                "tools": figures.chain(run.tool_chain, 3),
                "model": shorten(run.model or "", 32),
                "status": run.status,
                "findings": ", ".join(
                    dict.fromkeys(f.kind.replace("_", " ") for f in run.findings)
                ),
                "tokens": figures.tokens(run.input_tokens, run.output_tokens, run.uncounted_steps),
                "cost": figures.cost(run.cost, run.unpriced_steps),
                "time": figures.duration(run.duration_ms),
            }
            for run in runs
        ]
        hidden = [name for name, width in _NEEDS_WIDTH.items() if self.width < width]
        names = [name for name in rows[0] if name not in hidden and any(row[name] for row in rows)]
        cells = ([row[name] for name in names] for row in rows)
        self.table(names, cells, "input tools findings")

    def _heading(self, run: Run) -> None:
        tokens = figures.tokens(run.input_tokens, run.output_tokens, run.uncounted_steps)
        facts = [
            count(run.step_count, "step"),
            f"tokens {tokens}",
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

    def run(self, run: Run, chosen: range = EVERY_STEP) -> None:
        self._heading(run)
        if chosen == EVERY_STEP and run.step_count > _LONG:
            self.line(("--outline gives a line for each step, and --steps 3..5 only those.", "dim"))
        shown: set[str] = set()
        for number, step in enumerate(run.steps, 1):
            if number in chosen:
                self._rest = "--full" if len(chosen) == 1 else f"--steps {number} --full"
                self._step(run, number, step, step.parent_id in shown)
                shown.add(step.id)
        self._rest = "--full"
        self.line()

    def outline(self, run: Run, chosen: range) -> None:
        self._heading(run)
        numbers: dict[str | None, int] = {step.id: n for n, step in enumerate(run.steps, 1)}
        found = [each for each in run.findings if numbers.get(each.step, 1) in chosen]
        # One of each kind comes first, so that a crowd of one kind hides no other.
        firsts = [*{each.kind: each for each in reversed(found)}.values()]
        listed = sorted(found, key=lambda each: each not in firsts)[:_MOST_FINDINGS]
        for finding in listed:
            label = f"finding at step {numbers.get(finding.step, 1)}"
            self.line((f"{label}: ", "bold yellow"), brief(finding.message, 240))
        if more := len(found) - len(listed):
            self.line((f"… and {count(more, 'more finding')}: --steps shows them", "dim"))
        self.line(("input: ", "bold blue"), brief(run.input or "", 200))
        for line in outline(run, chosen, self._most or OUTLINED):
            label = f"{line.first} {line.id}" if line.id else f"{line.first}..{line.last}"
            self.line((f"{label} ", "bold"), (line.text, "" if line.id else "dim"))
        self.line()

    def _step(self, run: Run, number: int, step: RunStep, follows_its_parent: bool) -> None:
        self.line()
        if step.tools:
            self._labelled("tools", ", ".join(tool.name for tool in step.tools), "blue", brief=True)
        asked = next((other.tool_calls for other in run.steps if other.id == step.parent_id), [])
        called = {use.call.id: use.call for use in asked}
        for message in captions.unseen_in(run, step) if follows_its_parent else step.added:
            self.message(message, called=called)
        for title, change in (("system prompt", step.system_change), ("tools", step.tools_change)):
            if change:
                self._labelled(f"{title} changed", f"\n{change}", "yellow")
        repeated = step.retry_of or (step.origin_id if step.relation == "variant" else None)
        marks = [f"{step.relation} of {repeated}" if repeated else step.relation]
        marks.append(step.replayed and f"replayed ({step.replayed})")
        status = [(" ", ""), _status(step.status)] if step.status != "complete" else []
        details = " · ".join(["", *filter(None, marks), *captions.step_facts(step)])
        self.line((f"step {number} {step.id}", "bold"), *status, (details, "dim"))
        if step.code:
            self.line((f"called at {', from '.join(step.code)}", "dim"), indent=2)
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

    def message(
        self,
        message: Message,
        uses: Sequence[ToolUse] = (),
        indent: int = 0,
        called: Mapping[str | None, ToolCall] | None = None,
    ) -> None:
        """`uses` are the message's own calls, and `called` those that its results may answer."""
        remaining = list(uses)
        for part in captions.as_read(message).parts:
            match part:
                case Text(refusal=True):
                    self._labelled("refusal", part.text, "red", indent)
                case Text() if part.text:
                    self._labelled(
                        message.role, part.text, "blue", indent, message.role == "system"
                    )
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
            call = (called or {}).get(result.call_id or "")
            source = findings.called(call.name, call.arguments) if call else result.name
            label = ("error" if result.is_error else "result") + (f" of {source}" if source else "")
            self._labelled(label, result.text, "red" if result.is_error else "green", indent, True)
            for media in (part for part in result.parts if isinstance(part, Media)):
                self.message(Message(role="user", parts=[media]), indent=indent)

    def other(self, row: Row) -> None:
        """Print an exchange that is no step."""
        what, end = f"{row['method']} {row['url']}", row["http_status"]
        if row["tool"]:
            what, end = f"{row['server'] or 'function'}: {row['tool']}", row["error"]
        outcome = f" {self.cut(what)} → {self.cut(str(end or row['status']))}"
        notes = [row["problem"], row["code"] and f"called at {row['code'].splitlines()[0]}"]
        self.line(
            (f"e{row['id']}", "bold"), outcome, (f"  {' · '.join(filter(None, notes))}", "dim")
        )

    def tool(self, tool: ToolExchange) -> None:
        self._labelled("parameters", jsonio.dumps(tool.params), "blue", 2, brief=True)
        if tool.text is not None and not tool.error:
            self._labelled("result", tool.text, "green", 2, brief=True)

    def _call(self, use: ToolUse, indent: int) -> None:
        by = " (run by the provider)" if use.call.provider_run else ""
        by += f" ({use.server or 'function'}, {use.exchange})" if use.exchange else ""
        by += "".join(f" (sub-agent {run})" for run in use.sub_runs)
        called = ("→ ", "magenta"), (use.name, "bold magenta")
        self.line(*called, f"({self.cut(use.call.arguments)})", (by, "dim"), indent=indent)
        for made in use.outside_calls:
            outcome = f"{made.method} {self.cut(made.url)} → {made.http_status or made.status}"
            self.line(outcome, (f"  {made.exchange}", "dim"), indent=indent + 2)
        if use.error and use.error not in (use.result or ""):
            self._labelled("the tool's error", use.error, "red", indent, brief=True)
        if use.result is not None:
            took = "" if use.duration_ms is None else f"  {figures.duration(use.duration_ms)}"
            failed = "← looks like an error: " if use.error_is_guess else "← error: "
            arrow = (failed, "red") if use.is_error else ("← ", "green")
            self.line(arrow, self.cut(use.result), (took, "dim"), indent=indent)

    def _labelled(
        self, label: str, text: str, style: str, indent: int = 0, brief: bool = False
    ) -> None:
        shown = self.cut(text) if brief or self._most else text
        self.line((f"{label}: ", f"bold {style}"), shown, indent=indent)

    def cut(self, text: str) -> str:
        return text if self._full else cut(text, self._most or _BRIEF, self._rest)


def _status(status: str) -> tuple[str, str]:
    return status, _STATUS_STYLES.get(status, "red")
