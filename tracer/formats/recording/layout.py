"""JSON is laid out for review: it is indented, and whatever is short stands on one line."""

import codecs
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from io import BytesIO

from tracer.model import jsonio
from tracer.model.jsonio import Json

_WIDTH = 100
_AT_ONCE = 1024 * 1024
_flat = json.JSONEncoder(ensure_ascii=False).encode


@dataclass
class LongText:
    """A frame's text may stay in UTF-8 until it is written, which spares a copy of it."""

    raw: bytes

    def pieces(self) -> Iterator[str]:
        starts = range(0, len(self.raw), _AT_ONCE)
        return codecs.iterdecode((self.raw[at : at + _AT_ONCE] for at in starts), "utf-8")


class Laid:
    """This value is laid out already, for a place `depth` levels down in a list."""

    def __init__(self, value: Json, depth: int) -> None:
        pieces: list[str] = []
        _write(pieces.append, value, depth, "")
        self.text = "".join(pieces)


def laid_out(value: Json) -> bytes:
    """Return the content of a file that holds `value`."""
    file = BytesIO()
    _write(lambda text: file.write(jsonio.to_bytes(text)), value, 0, "")
    file.write(b"\n")
    return file.getvalue()


def _write(put: Callable[[str], object], value: Json, depth: int, key: str) -> None:
    margin = "  " * (depth + 1)
    room, gap = _WIDTH - len(margin + key) - 3, f"\n{margin}"
    if not (value and isinstance(value, dict | list)):
        put(value.text if isinstance(value, Laid) else _flat(value))
    elif _left_of(room, value) >= 0 and len(flat := _flat(value)) <= room:
        put(flat)
    elif isinstance(value, dict):
        for number, (name, child) in enumerate(value.items()):
            put(f"{',' if number else '{'}{gap}{_flat(name)}: ")
            _write(put, child, depth + 1, name)
        put(f"{gap[:-2]}}}")
    else:
        put(f"[{gap}")
        if key in ("frames", "templates") and depth <= 4:
            _write_rows(put, value, margin)
        else:
            for number, item in enumerate(value):
                put(f",{gap}" if number else "")
                _write(put, item, depth + 1, "")
        put(f"{gap[:-2]}]")


def _left_of(room: int, value: Json) -> int:
    """Return the most that a value may leave of `room`, without looking at all of a large one."""
    if isinstance(value, dict):
        room, value = room - sum(map(len, value)) - 4 * len(value), value.values()
    elif not isinstance(value, list):
        return -1 if isinstance(value, LongText | Laid) else room - 1
    for item in value:
        room = room - len(item) - 4 if isinstance(item, str) else _left_of(room - 2, item)
        if room < 0:
            break
    return room


def _write_rows(put: Callable[[str], object], rows: list[Json], margin: str) -> None:
    """Write as many rows on each line as fit there."""
    column = 0
    for row in rows:
        match row:
            case [at, LongText() as text]:
                put(f",\n{margin}" if column else "")
                put(f'[{_flat(at)}, "')
                for piece in text.pieces():
                    put(_flat(piece)[1:-1])
                put('"]')
                column = _WIDTH
            case _:
                flat = _flat(row)
                if column and column + len(flat) + 3 <= _WIDTH:
                    put(f", {flat}")
                    column += len(flat) + 2
                else:
                    put(f",\n{margin}{flat}" if column else flat)
                    column = len(margin) + len(flat)
