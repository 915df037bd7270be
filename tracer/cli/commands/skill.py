import hashlib
from importlib.resources import files
from pathlib import Path

import click

from tracer.cli.output.terminal import say
from tracer.errors import TracerError
from tracer.formats.atomic import replace_file

_PLACES = {"Claude Code": ".claude/skills/tracer", "Codex": ".agents/skills/tracer"}


def _signed(text: str) -> str:
    """Add a last line by which a later install can tell that nobody has edited the text."""
    return f"{text}<!-- {hashlib.sha256(text.encode()).hexdigest()[:12]} -->\n"


def _is_edited(path: Path) -> bool:
    text = path.read_text("utf-8-sig", errors="replace")
    return text != _signed(text[: text.rfind("<!-- ")])


@click.command()
@click.option("--install", is_flag=True, help="Put it in this folder, for Claude Code and Codex.")
def command(install: bool) -> None:
    text = files("tracer.cli").joinpath("skill.md").read_text("utf-8")
    if not install:
        click.echo(text, nl=False)
        return
    paths = {agent: Path(folder, "SKILL.md") for agent, folder in _PLACES.items()}
    for path in paths.values():
        if path.exists() and _is_edited(path):
            raise TracerError(f"{path} has been edited. Move it away, and install again.")
    for agent, path in paths.items():
        replace_file(path, _signed(text).encode())
        say(f"Wrote {path}, for {agent}.")
