"""What a reader of a run is told, the same in the terminal and in the inspector."""

from tracer.analysis import figures
from tracer.analysis.compare import Comparison
from tracer.model.messages import Media, Message, Reasoning
from tracer.model.runs import Run, RunStep


def step_facts(step: RunStep) -> list[str]:
    usage = step.usage
    facts = [step.model or "unknown model"]
    if usage.input_tokens is not None or usage.output_tokens is not None:
        cached = f" ({usage.cache_read_tokens:,} cached)" if usage.cache_read_tokens else ""
        facts.append(f"{figures.tokens(usage.input_tokens, usage.output_tokens)} tokens{cached}")
        cost = figures.cost(step.cost, step.cost_is_floor)
        facts.append("cost unknown" if cost == figures.UNKNOWN else cost)
    if step.duration_ms is not None:
        facts.append(figures.duration(step.duration_ms))
    if step.streamed and step.first_token_ms is not None:
        facts.append(f"first token {figures.duration(step.first_token_ms)}")
    if step.tokens_per_second is not None:
        facts.append(f"{figures.number(step.tokens_per_second)} tokens/s")
    return facts


def hidden_reasoning(step: RunStep) -> str | None:
    if step.answer.reasoning:
        return None
    if billed := step.usage.reasoning_tokens:
        return f"{billed:,} reasoning tokens were billed, but the provider did not send the text."
    sealed = any(isinstance(part, Reasoning) for part in step.answer.parts)
    return "The model reasoned, but the provider did not send the text." if sealed else None


def unseen_in(run: Run, step: RunStep) -> list[Message]:
    """A step's new messages, less the results that already stand beside their calls."""
    parents = (other for other in run.steps if other.id == step.parent_id)
    shown = [use.result for parent in parents for use in parent.tool_calls]
    return [
        message
        for message in step.added
        if message.role != "tool"
        or not message.tool_results
        or any(
            r.text not in shown or any(isinstance(p, Media) for p in r.parts)
            for r in message.tool_results
        )
    ]


def compared_totals(found: Comparison) -> list[tuple[str, ...]]:
    columns = [
        (
            str(side.steps),
            figures.tokens(side.input_tokens, side.output_tokens),
            figures.cost(side.cost, side.unpriced_steps),
            figures.duration(side.duration_ms),
        )
        for side in found.totals
    ]
    return list(zip(("steps", "tokens", "cost", "model time"), *columns, strict=True))
