"""`replay --step --ui` runs an inspector beside the replay, and this module starts it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tracer.cli.output.terminal import is_interactive, open_in_browser, say
from tracer.inspector.server import serve_inspector
from tracer.replay.stepper import Stepper
from tracer.server.listeners import address, in_background

_LOOPBACK = "127.0.0.1"
"""The inspector shows the whole database, so it ignores --host, which is for the application."""


@contextmanager
def step_page(db: Path, stepper: Stepper) -> Iterator[None]:
    with in_background(lambda: serve_inspector(db, _LOOPBACK, 0, stepper=stepper)) as port:
        url = f"{address(_LOOPBACK, port)}/-/tracer/step"
        say(f"Step through it at {url}")
        if is_interactive():
            open_in_browser(url)
        yield
