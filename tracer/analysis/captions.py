"""These captions tell a reader about a run, the same in the terminal and in the inspector."""

import re

from tracer.analysis import figures
from tracer.analysis.compare import Comparison
from tracer.model.messages import Media, Message, Part, Reasoning, Text, ToolResult
from tracer.model.runs import Run, RunStep, ToolUse

_THOUGHT = re.compile(r"\s*<(think|thinking)>(?P<text>.*?)(?:</\1>\n*|\Z)", re.DOTALL)
_END_OF_THOUGHT = re.compile(r"^</think>$\n*", re.MULTILINE)


def as_read(message: Message) -> Message:
    """Return a message as it is shown, which is never how it is matched or replayed.

    An answer's texts are joined, since providers split them at each citation, even in a Markdown
    list. What a text opens with in `<think>` tags becomes reasoning.
    """
    if message.role != "assistant":
        return message
    joined: list[Part] = []
    for part in message.parts:
        last = joined[-1] if joined else None
        if isinstance(part, Text) and isinstance(last, Text) and part.refusal == last.refusal:
            cited = last.citations + part.citations
            joined[-1] = Text(text=last.text + part.text, refusal=part.refusal, citations=cited)
        else:
            joined.append(part)
    return message.replace(parts=[piece for part in joined for piece in _thoughts_apart(part)])


def _thoughts_apart(part: Part) -> list[Part]:
    """Split the reasoning off a text. A tag further on is left alone, as it may be quoted."""
    if not isinstance(part, Text):
        return [part]
    text, thoughts, at = part.text, [], 0
    # Some chat templates put the opening tag in the prompt.
    if (end := _END_OF_THOUGHT.search(text)) and "<think" not in text[: end.start()]:
        thoughts, at = [text[: end.start()]], end.end()
    while found := _THOUGHT.match(text, at):
        thoughts.append(found["text"])
        at = found.end()
    if not thoughts:
        return [part]
    parts: list[Part] = [Reasoning(text=each.strip()) for each in thoughts if each.strip()]
    return [*parts, part.replace(text=text[at:])] if text[at:].strip() else parts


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
    if as_read(step.answer).reasoning:
        return None
    if billed := step.usage.reasoning_tokens:
        return f"{billed:,} reasoning tokens were billed, but the provider did not send the text."
    sealed = any(isinstance(part, Reasoning) for part in step.answer.parts)
    return "The model reasoned, but the provider did not send the text." if sealed else None


def _position(result: ToolResult, uses: list[ToolUse], free: list[int]) -> int | None:
    """Find the call that a result stands beside. Where ids were renamed, order proves nothing."""
    alike = [n for n in free if uses[n].result == result.text]
    same_id = [n for n in alike if result.call_id and uses[n].call.id == result.call_id]
    named = [n for n in alike if result.name in (None, uses[n].name)]
    has_media = any(isinstance(part, Media) for part in result.parts)
    if not same_id and has_media and len(named) > 1 and result.call_id and uses[named[0]].call.id:
        return None
    return next(iter(same_id or named or alike), None)


def place_results(
    step: RunStep, uses: list[ToolUse], media: dict[int, list[Media]]
) -> list[Message]:
    """Put the media of a step's results in `media`, by the position of the call among `uses`.

    Gives the step's new messages, less the results that now stand beside their calls.
    """
    free = [n for n, use in enumerate(uses) if not use.call.provider_run]

    def placed(part: Part) -> bool:
        if not isinstance(part, ToolResult) or (n := _position(part, uses, free)) is None:
            return False
        free.remove(n)
        own = [inner for inner in part.parts if isinstance(inner, Media)]
        return media.setdefault(n, own) == own

    unseen = []
    for message in step.added:
        if message.role != "tool" or not message.parts:
            unseen.append(message)
        elif left := [part for part in message.parts if not placed(part)]:
            unseen.append(message.replace(parts=left))
    return unseen


def unseen_in(run: Run, step: RunStep) -> list[Message]:
    uses = next((other.tool_calls for other in run.steps if other.id == step.parent_id), [])
    return place_results(step, uses, {})


def compared_totals(found: Comparison) -> list[tuple[str, ...]]:
    columns = [
        (
            str(side.steps),
            figures.tokens(side.input_tokens, side.output_tokens, side.uncounted_steps),
            figures.cost(side.cost, side.unpriced_steps),
            figures.duration(side.duration_ms),
        )
        for side in found.totals
    ]
    return list(zip(("steps", "tokens", "cost", "model time"), *columns, strict=True))
