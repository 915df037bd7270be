"""Runs in the terminal: styled on one, and plain when piped."""

import sys
from collections.abc import Iterable, Sequence
from datetime import datetime

from rich import text as rich
from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from tracer.analysis import figures
from tracer.analysis.text_diff import shorten
from tracer.cli.terminal import count, printable
from tracer.model.messages import Media, Message, Opaque, Reasoning, Text, ToolCall
from tracer.model.runs import Run, RunStep, RunSummary, ToolUse

_STATUS_STYLES = {"complete": "green", "streaming": "cyan", "cancelled": "yellow"}
_BRIEF = 600


def local_time(stamp: str) -> str:
    return datetime.fromisoformat(stamp).astimezone().strftime("%Y-%m-%d %H:%M")


class Screen:
    """Every string goes in as plain text, never as markup."""

    def __init__(self, full: bool = False) -> None:
        self._console = Console(width=None if sys.stdout.isatty() else 10_000, highlight=False)
        self._full = full

    def line(self, *pieces: str | tuple[str, str], indent: int = 0) -> None:
        styled = [(piece, "") if isinstance(piece, str) else piece for piece in pieces]
        text = rich.Text.assemble(*((printable(words), style) for words, style in styled))
        if self._console.is_terminal:
            self._console.print(Padding(text, (0, 0, 0, indent), expand=False))
        else:
            print(*(f"{' ' * indent}{row}".rstrip() for row in text.plain.split("\n")), sep="\n")

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[str]], wide: str = "") -> None:
        """The columns named in `wide` give way when the terminal is narrow."""
        table = Table(box=None, pad_edge=False, header_style="bold")
        for heading in headings:
            table.add_column(heading, no_wrap=heading not in wide.split())
        for row in rows:
            table.add_row(*(rich.Text(printable(" ".join(cell.split()))) for cell in row))
        if self._console.is_terminal:
            self._console.print(table)
        else:
            for segments in self._console.render_lines(table, pad=False):
                print("".join(segment.text for segment in segments).rstrip())

    def run_list(self, runs: list[RunSummary]) -> None:
        headings = (
            "run",
            "session",
            "started",
            "input",
            "tools",
            "model",
            "status",
            "tokens",
            "time",
        )
        rows = (
            (
                run.id,
                f"{run.session_id} {shorten(run.session, 24)}",
                local_time(run.started_at),
                shorten(run.input or "", 60),
                figures.chain(run.tool_chain, 3),
                run.model or "",
                run.status,
                figures.tokens(run.input_tokens, run.output_tokens),
                figures.duration(run.duration_ms),
            )
            for run in runs
        )
        self.table(headings, rows, wide="session input tools model")

    def run(self, run: Run, only: str | None = None) -> None:
        facts = [
            count(run.step_count, "step"),
            f"tokens {figures.tokens(run.input_tokens, run.output_tokens)}",
            f"time {figures.duration(run.duration_ms)}",
        ]
        self.line(
            (f"Run {run.id} ", "bold"), _status(run.status), (" · ".join(["", *facts]), "dim")
        )
        self.line((f"thread {run.thread_id} · session {run.session_id} {run.session}", "dim"))
        for number, step in enumerate(run.steps, 1):
            if only in (None, step.id):
                self._step(number, step)
        self.line()

    def _step(self, number: int, step: RunStep) -> None:
        self.line()
        for message in step.added:
            if message.role != "tool" or not step.parent_id:
                self.message(message)
        if step.system_change:
            self._labelled("system prompt changed", step.system_change, "yellow")
        facts = [step.model or "unknown model"]
        if step.usage.input_tokens is not None or step.usage.output_tokens is not None:
            facts.append(
                f"tokens {figures.tokens(step.usage.input_tokens, step.usage.output_tokens)}"
            )
        facts += [figures.duration(step.duration_ms)] * (step.duration_ms is not None)
        facts += [f"retry of {step.retry_of}" if step.retry_of else step.relation or ""]
        status = [(" ", ""), _status(step.status)] if step.status != "complete" else []
        details = (" · ".join(["", *filter(None, facts)]), "dim")
        self.line((f"step {number} {step.id}", "bold"), *status, details)
        for index, answer in enumerate(step.answers):
            if len(step.answers) > 1:
                self.line((f"choice {index + 1}", "dim"), indent=2)
            self.message(answer, [] if index else step.tool_calls, indent=2)
        if step.error:
            self._labelled("error", step.error, "red", 2)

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

    def _call(self, use: ToolUse, indent: int) -> None:
        by = " (run by the provider)" * use.call.provider_run
        self.line(
            ("→ ", "magenta"),
            (use.name, "bold magenta"),
            f"({self._brief(use.call.arguments)})",
            (by, "dim"),
            indent=indent,
        )
        if use.result is not None:
            took = "" if use.duration_ms is None else f"  {figures.duration(use.duration_ms)}"
            arrow = ("← error: ", "red") if use.is_error else ("← ", "green")
            self.line(arrow, self._brief(use.result), (took, "dim"), indent=indent)

    def _labelled(
        self, label: str, text: str, style: str, indent: int = 0, brief: bool = False
    ) -> None:
        self.line(
            (f"{label}: ", f"bold {style}"), self._brief(text) if brief else text, indent=indent
        )

    def _brief(self, text: str) -> str:
        if self._full or len(text) <= _BRIEF:
            return text
        return f"{text[:_BRIEF]}… ({len(text) - _BRIEF:,} more characters: --full shows them)"


def _status(status: str) -> tuple[str, str]:
    return status, _STATUS_STYLES.get(status, "red")
