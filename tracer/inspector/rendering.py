"""The page templates and their filters. Recorded text is untrusted, and stays text."""

import json
from pathlib import Path
from typing import Any

import jinja2

from tracer.analysis import figures
from tracer.analysis.text_diff import shorten
from tracer.model import jsonio

ASSETS = Path(__file__).parent / "assets"


def pretty(text: str) -> str:
    """JSON indented, and anything else as it is."""
    value = jsonio.loads_or_none(text) if text.lstrip()[:1] in ("{", "[") else None
    return text if value is None else json.dumps(value, indent=2, ensure_ascii=False)


_environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "pages"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_environment.filters.update(
    chain=figures.chain,
    duration=figures.duration,
    number=figures.number,
    pretty=pretty,
    shorten=shorten,
)
_environment.globals.update(tokens=figures.tokens)


def render(page: str, **context: Any) -> bytes:
    return _environment.get_template(f"{page}.html").render(context).encode("utf-8", "replace")
