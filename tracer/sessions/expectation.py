"""An expectation says what an agent should have done. It is judged here, for every client."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from tracer.analysis.figures import count
from tracer.matching.text_diff import first_few, shorten
from tracer.model import jsonio
from tracer.model.jsonio import Json
from tracer.model.messages import Typed
from tracer.model.printable import printable
from tracer.model.runs import ToolUse

if TYPE_CHECKING:
    from tracer.sessions.figures import Figures

_WIDTH = 60
_ORDERS = {"exact": "exactly these", "in_order": "these, in order", "any": "these, in any order"}


def _holds(wanted: Json, given: Json) -> bool:
    if isinstance(wanted, dict) and isinstance(given, dict):
        return all(key in given and _holds(value, given[key]) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(given, list):
        return len(wanted) == len(given) and all(map(_holds, wanted, given))
    return jsonio.canonical(wanted) == jsonio.canonical(given)


def _written(name: str, args: dict[str, Any] | None) -> str:
    listed = ", ".join(f"{key}={jsonio.dumps(value)}" for key, value in (args or {}).items())
    return f"{name}({listed})" if listed else name


class Wanted(Typed):
    name: str
    args: dict[str, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, given: Any) -> Any:
        if isinstance(given, list) and len(given) == 2:
            return {"name": given[0], "args": given[1]}
        return {"name": given} if isinstance(given, str) else given

    def fits(self, use: ToolUse) -> bool:
        return use.name == self.name and _holds(self.args, use.args or {})

    def __str__(self) -> str:
        return _written(self.name, self.args)


def _can_all_be_paired(wanted: list[Wanted], uses: list[ToolUse]) -> bool:
    """Say whether each can have a call of its own. A vague one must give way to a precise one."""
    owners: dict[int, Wanted] = {}

    def pair(one: Wanted, tried: set[int]) -> bool:
        for position, use in enumerate(uses):
            if position not in tried and one.fits(use):
                tried.add(position)
                if position not in owners or pair(owners[position], tried):
                    owners[position] = one
                    return True
        return False

    return all(pair(one, set()) for one in wanted)


class Expectation(Typed):
    tools: list[Wanted] | None = Field(default=None, max_length=500)
    order: Literal["exact", "in_order", "any"] = "exact"
    never: list[Wanted] = []
    max_steps: int | None = Field(default=None, ge=0)
    max_tokens: int | None = Field(default=None, ge=0)
    max_cost: float | None = Field(default=None, ge=0)
    no_findings: bool = False

    @field_validator("tools", "never", mode="before")
    @classmethod
    def _listed(cls, given: Any) -> Any:
        return [given] if isinstance(given, str | dict) else given

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        limits = self.tools, self.max_steps, self.max_tokens, self.max_cost
        if not (self.never or self.no_findings or any(each is not None for each in limits)):
            raise ValueError("it expects nothing")
        return self

    def failure(self, figures: "Figures") -> str | None:
        lines = [*self._of_calls(figures.tool_calls), *self._of_budgets(figures)]
        findings = (each for run in figures.runs for each in run.findings if self.no_findings)
        lines += first_few([f"There is a finding, {it.kind}: {it.message}" for it in findings], 10)
        return printable("\n".join(lines)) or None

    def _are_as_wanted(self, wanted: list[Wanted], uses: list[ToolUse]) -> bool:
        if self.order == "any":
            return _can_all_be_paired(wanted, uses)
        if self.order == "exact":
            return len(wanted) == len(uses) and all(map(Wanted.fits, wanted, uses))
        left = iter(uses)
        return all(any(map(one.fits, left)) for one in wanted)

    def _of_calls(self, calls: list[tuple[int, ToolUse]]) -> Iterator[str]:
        made = [f"step {step}: {shorten(_written(use.name, use.args), 160)}" for step, use in calls]
        if self.tools is not None and not self._are_as_wanted(
            self.tools, [use for _, use in calls]
        ):
            left = [
                f"expected {_ORDERS[self.order]}",
                *(shorten(str(it), _WIDTH) for it in self.tools),
            ]
            rows = zip_longest(left, ["made", *(made or ["no call"])], fillvalue="")
            yield "The tool calls are not those that were expected."
            yield from first_few(
                [f"  {a:{max(map(len, left))}} | {b}".rstrip() for a, b in rows], 60
            )
        for said, (_, use) in zip(made, calls, strict=True):
            if banned := next((one for one in self.never if one.fits(use)), None):
                yield f"{banned} should never be called, but was at {said}"

    def _of_budgets(self, figures: "Figures") -> Iterator[str]:
        total = figures.total
        steps = sum(step.status != "failed" for run in figures.runs for step in run.steps)
        tokens = (total.input_tokens or 0) + (total.output_tokens or 0)
        if self.max_steps is not None and steps > self.max_steps:
            yield f"It took {count(steps, 'step')}, and max_steps is {self.max_steps}."
        if self.max_tokens is not None and tokens > self.max_tokens:
            yield f"It took {count(tokens, 'token')}, and max_tokens is {self.max_tokens}."
        elif self.max_tokens is not None and figures.uncounted:
            calls = count(figures.uncounted, "call")
            yield f"max_tokens cannot be checked: the tokens of {calls} are unknown."
        if self.max_cost is not None and total.cost > self.max_cost:
            yield f"It cost ${total.cost:.6f}, and max_cost is ${self.max_cost:.6f}."
        elif self.max_cost is not None and total.unpriced_calls:
            unknown = f"the price of {count(total.unpriced_calls, 'call')} is unknown"
            yield f"max_cost cannot be checked: {unknown}. See the setting `prices`."
