"""This module sums up what a rerun found."""

from collections.abc import Iterable
from statistics import fmean

from tracer.analysis.cost import Spent, price_of
from tracer.model.jsonio import JsonObject
from tracer.protocols.steps.step import Step
from tracer.rerun.plan import Planned
from tracer.settings import Settings


def _step(planned: Planned) -> JsonObject:
    """Report on a step. It has changed if at least half its answers have; fewer may be chance."""
    shifts = {number: planned.shifts(answer) for number, answer in planned.answers.items()}
    differing = sum(map(bool, shifts.values()))
    return {
        "source": planned.source,
        "step": planned.number,
        "exchange": f"e{planned.exchange_id}",
        "changed": 2 * differing >= len(shifts) if shifts else None,
        "differing": differing,
        "answers": [
            {"exchange": f"e{number}", "behaviour": [shift._asdict() for shift in own]}
            for number, own in shifts.items()
        ],
        "errors": planned.errors,
    }


def _one_pass(steps: Iterable[list[Step]], settings: Settings) -> JsonObject:
    """Return the figures for sending each step once. A step's repeats count by their mean."""
    sums: dict[str, float | None] = dict.fromkeys(vars(Spent()))
    latencies = []
    for repeats in steps:
        spent = Spent()
        for step in repeats:
            spent.add(step.usage, price_of(step, settings.prices))
        for name, value in vars(spent).items():
            if value is not None:
                sums[name] = (sums[name] or 0) + value / len(repeats)
        if times := [time for step in repeats if (time := step.exchange.duration_ms)]:
            latencies.append(fmean(times))
    return {**sums, "mean_latency_ms": fmean(latencies) if latencies else None}


def outcome_of(steps: list[Planned], settings: Settings, stopped: str | None) -> JsonObject:
    listed = [*map(_step, steps)]
    answered = [planned for planned in steps if planned.answers]
    same = sum(step["changed"] is False for step in listed)
    return {
        "answered": len(answered),
        "same": same,
        "share_same": same / len(answered) if answered else None,
        "stopped": stopped,
        "before": _one_pass(([each.variant.original] for each in answered), settings),
        "after": _one_pass(([*each.answers.values()] for each in answered), settings),
        "steps": listed,
    }
