"""This module renders the page templates. Recorded text is untrusted, and stays text."""

import json
import re
from pathlib import Path
from typing import Any

import jinja2
from markdown_it import MarkdownIt
from markupsafe import Markup, escape

from tracer.analysis import captions, figures
from tracer.inspector import charts
from tracer.inspector.outline import longest_loops_first, outline
from tracer.matching.text_diff import in_context, shorten
from tracer.model import json_text
from tracer.model.messages import Media
from tracer.model.runs import Run, RunStep

ASSETS = Path(__file__).parent / "assets"

_LONGEST_MARKDOWN = 100_000
_LONGEST_UNFOLDED = 200_000
_SHORTEST_MEDIA = 2000
_BASE64 = re.compile(rf"(?<![\w+/\\-])([\w+/\\-]{{{_SHORTEST_MEDIA},}})", re.ASCII)
_WEB_ADDRESS = re.compile(r"https?://", re.IGNORECASE)
_PICTURE = re.compile(r"image/(png|jpe?g|gif|webp|avif|bmp|svg\+xml)")
_SIGNATURES = {"iVBORw0KGg": "image/png", "/9j/": "image/jpeg", "R0lGOD": "image/gif"}
"""A picture begins so in base64. Its stated type may be misspelt, or missing, as with Ollama."""


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(_WEB_ADDRESS.match(url)) or url.startswith("mailto:")


def _image_as_link(renderer: Any, tokens: Any, index: int, *rest: Any) -> str:
    """Render an image as a link, as loading it would tell its server when the text was read."""
    token = tokens[index]
    address = token.attrs["src"]
    return f'<a href="{escape(address)}">Image: {escape(token.content or address)}</a>'


_markdown = _Markdown("js-default", {"html": False, "breaks": True})
_markdown.add_render_rule("image", _image_as_link)
_markdown.add_render_rule("table_open", lambda *_: '<div class="sideways" tabindex="0"><table>')
_markdown.add_render_rule("table_close", lambda *_: "</table></div>")


def _fold(text: str, what: str) -> Markup:
    """Put text behind a click. The label is an attribute, so the text stays exactly what it was."""
    fold = Markup('<details class="fold"><summary data-label="{}"></summary>{}</details>')
    return fold.format(f"{len(text):,} {what}", text)


def folded(text: str, most: int = _LONGEST_UNFOLDED) -> Markup:
    """Return all of a text, with base64 and what comes after `most` characters behind a click."""
    if len(text) <= min(most, _SHORTEST_MEDIA):
        return escape(text)
    pieces = _BASE64.split(text)
    shown = []
    for index, piece in enumerate(pieces):
        if index % 2:
            shown += [escape(piece[:40]), _fold(piece[40:], "more encoded characters")]
        elif len(piece) > most:
            rest = "".join([piece[most:], *pieces[index + 1 :]])
            return Markup().join([*shown, piece[:most], _fold(rest, "more characters")])
        else:
            shown.append(escape(piece))
            most -= len(piece)
    return Markup().join(shown)


def markdown(text: str) -> Markup:
    if len(text) > _LONGEST_MARKDOWN:
        return Markup('<div class="typed">{}</div>').format(folded(text))
    return Markup(_markdown.render(text))


def gist(step: RunStep) -> str:
    """Return a few words that tell a step from its neighbours."""
    tools = figures.chain([use.name for use in step.tool_calls], 3)
    return tools or shorten(captions.as_read(step.answer).text or step.error or "no answer", 50)


def picture_source(media: Media) -> str | None:
    """Return a picture's data URL, if it has one, for an <img>, in which no SVG's script runs."""
    if not (media.data and media.kind == "image"):
        return None
    data = media.data.replace("-", "+").replace("_", "/")  # Google's SDKs send this alphabet.
    told = (media.media_type or "").partition(";")[0].strip().lower()
    seen = (kind for start, kind in _SIGNATURES.items() if data.startswith(start))
    kind = next(seen, told)
    return f"data:{kind};base64,{data}" if _PICTURE.fullmatch(kind) else None


_environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "pages"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    undefined=jinja2.StrictUndefined,
)
_environment.filters.update(
    as_read=captions.as_read,
    chain=figures.chain,
    duration=figures.duration,
    folded=folded,
    gist=gist,
    in_context=in_context,
    json=lambda value: json.dumps(value, indent=2, ensure_ascii=False),
    longest_loops_first=longest_loops_first,
    markdown=markdown,
    number=figures.number,
    picture_source=picture_source,
    pretty=json_text.indented,
    shorten=shorten,
    unescaped=json_text.unescaped,
)
_environment.tests.update(web_address=lambda url: bool(_WEB_ADDRESS.match(url or "")))
_environment.globals.update(
    cost=figures.cost,
    count=figures.count,
    hidden_reasoning=captions.hidden_reasoning,
    outline=outline,
    step_facts=captions.step_facts,
    tokens=figures.tokens,
    waterfall=charts.waterfall,
)


def render(page: str, /, **context: Any) -> str:
    html = _environment.get_template(f"{page}.html").render(context)
    return html.encode("utf-8", "replace").decode()


def standalone_page(runs: list[Run], **page: Any) -> str:
    """Render runs as one file that needs no server, script or network."""
    page |= {"offshoots": {}, "step_page": None, "may_try": False}
    every = [*page["earlier"], *runs]
    anchors = {item.id for run in every for item in (run, *run.steps)}
    anchors.update(f"e{other['id']}" for other in page["others"])
    style = Markup((ASSETS / "inspector.css").read_text(encoding="utf-8"))
    return render("conversation", base=None, style=style, runs=runs, anchors=anchors, **page)
