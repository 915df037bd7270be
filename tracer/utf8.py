"""This module reads a text file that a person has saved."""

from pathlib import Path

from tracer.errors import FormatError


def read_text(path: Path, name: str | None = None) -> str:
    """Read a UTF-8 file. `name` stands for it in a message, where its path must not be shown."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise FormatError(f"{name or path} is not UTF-8 text. Save it as UTF-8.") from None
