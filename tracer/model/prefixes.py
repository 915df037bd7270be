"""These functions find what two texts, or two bodies, have in common at their ends."""

from collections.abc import Sequence


def common_prefix[T](old: Sequence[T], new: Sequence[T]) -> int:
    low, high = 0, min(len(old), len(new))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if old[low:middle] == new[low:middle] else (low, middle - 1)
    return low


def common_ends(old: str, new: str) -> tuple[int, int]:
    """Return how many characters two texts share at the start, and then at the end."""
    head = common_prefix(old, new)
    return head, common_prefix(old[head:][::-1], new[head:][::-1])
