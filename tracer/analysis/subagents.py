"""A thread may be the work of a tool call. Nothing on the wire says so, but the texts do."""

from tracer.model import jsonio

_SHORTEST = 12
_UNMISTAKABLE = 40


def _carries(whole: str, part: str) -> bool:
    """Say whether `whole` is mostly `part`, or holds so much of it that it can be no accident."""
    telling = len(part) >= _UNMISTAKABLE or (len(part) >= _SHORTEST and 2 * len(part) >= len(whole))
    return telling and part in whole


def was_asked_by(first_input: str, arguments: str) -> bool:
    args = jsonio.loads_or_none(arguments)
    texts = args.values() if isinstance(args, dict) else [arguments]
    return any(_carries(first_input.strip(), t.strip()) for t in texts if isinstance(t, str))


def gave_the_result(last_answer: str, result: str) -> bool:
    answer = last_answer.strip()
    return bool(answer) and (answer == result.strip() or _carries(result, answer))
