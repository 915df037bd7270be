"""JSON is laid out for review: it is indented, and whatever is short stands on one line."""

import json

from tracer.model.jsonio import Json

_WIDTH = 100
_flat = json.JSONEncoder(ensure_ascii=False).encode


def indented(value: Json, depth: int = 0, key: str = "") -> str:
    flat, margin = _flat(value), "  " * (depth + 1)
    fits = len(margin + key) + len(flat) + 3 <= _WIDTH
    if fits or not (value and isinstance(value, dict | list)):
        return flat
    if isinstance(value, dict):
        lines = [f"{_flat(k)}: {indented(v, depth + 1, k)}" for k, v in value.items()]
    elif key in ("frames", "templates") and depth <= 4:
        lines = _filled([_flat(row) for row in value], _WIDTH - len(margin))
    else:
        lines = [indented(item, depth + 1) for item in value]
    inside = f",\n{margin}".join(lines)
    return f"{flat[0]}\n{margin}{inside}\n{margin[2:]}{flat[-1]}"


def _filled(items: list[str], width: int) -> list[str]:
    lines: list[str] = []
    for item in items:
        if lines and len(lines[-1]) + len(item) + 3 <= width:
            lines[-1] += f", {item}"
        else:
            lines.append(item)
    return lines
