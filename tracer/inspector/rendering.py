"""The page templates and their filters. Recorded text is untrusted, and stays text."""

import json
import re
from pathlib import Path
from typing import Any

import jinja2
from markdown_it import MarkdownIt
from markupsafe import Markup, escape

from tracer.analysis import figures, reading
from tracer.inspector import charts
from tracer.matching.text_diff import in_context, shorten
from tracer.model import jsonio
from tracer.model.messages import Media, Message, Part, Text
from tracer.model.runs import Run

ASSETS = Path(__file__).parent / "assets"

_LONGEST_MARKDOWN = 100_000
_WEB_ADDRESS = re.compile(r"https?://", re.IGNORECASE)
_PICTURE = re.compile(r"image/(png|jpeg|gif|webp|avif|svg\+xml)")


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(_WEB_ADDRESS.match(url)) or url.startswith("mailto:")


def _image_as_link(renderer: Any, tokens: Any, index: int, *rest: Any) -> str:
    """Loading an image would tell its server that, and when, the text was read."""
    token = tokens[index]
    address = token.attrs["src"]
    return f'<a href="{escape(address)}">Image: {escape(token.content or address)}</a>'


_markdown = _Markdown("js-default", {"html": False, "breaks": True})
_markdown.add_render_rule("image", _image_as_link)


def markdown(text: str) -> Markup:
    if len(text) > _LONGEST_MARKDOWN:
        return Markup('<pre class="scroll" tabindex="0">{}</pre>').format(text)
    return Markup(_markdown.render(text))


def pretty(text: str) -> str:
    """JSON indented unless it is short, and anything else as it is."""
    value = jsonio.loads_or_none(text) if text.lstrip()[:1] in ("{", "[") else None
    if value is None:
        return text
    return json.dumps(value, indent=2 if len(text) > 100 else None, ensure_ascii=False)


def picture_source(media: Media) -> str | None:
    """For an <img>, in which no script of an SVG runs."""
    shown = media.data and _PICTURE.fullmatch(media.media_type or "")
    return f"data:{media.media_type};base64,{media.data}" if shown else None


def joined_parts(message: Message) -> list[Part]:
    """Providers split a text at each citation, even in the middle of a Markdown list."""
    parts: list[Part] = []
    for part in message.parts:
        last = parts[-1] if parts and message.role == "assistant" else None
        if isinstance(part, Text) and isinstance(last, Text) and part.refusal == last.refusal:
            parts[-1] = Text(
                text=last.text + part.text,
                refusal=part.refusal,
                citations=last.citations + part.citations,
            )
        else:
            parts.append(part)
    return parts


_environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "pages"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    undefined=jinja2.StrictUndefined,
)
_environment.filters.update(
    chain=figures.chain,
    duration=figures.duration,
    in_context=in_context,
    joined_parts=joined_parts,
    json=lambda value: json.dumps(value, indent=2, ensure_ascii=False),
    markdown=markdown,
    number=figures.number,
    picture_source=picture_source,
    pretty=pretty,
    shorten=shorten,
)
_environment.tests.update(web_address=lambda url: bool(_WEB_ADDRESS.match(url or "")))
_environment.globals.update(
    cost=figures.cost,
    count=figures.count,
    hidden_reasoning=reading.hidden_reasoning,
    step_facts=reading.step_facts,
    unseen_in=reading.unseen_in,
    tokens=figures.tokens,
    waterfall=charts.waterfall,
)


def render(page: str, /, **context: Any) -> str:
    html = _environment.get_template(f"{page}.html").render(context)
    return html.encode("utf-8", "replace").decode()


def standalone_page(runs: list[Run]) -> str:
    """Runs as one file that needs no server, script or network."""
    style = Markup((ASSETS / "inspector.css").read_text(encoding="utf-8"))
    title = ", ".join(run.id for run in runs[:3])
    return render("conversation", base=None, style=style, title=title, runs=runs, others=[])
