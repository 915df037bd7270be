"""The inspector that `replay --step --ui` runs beside the replay."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tracer.cli.output.terminal import is_interactive, open_in_browser, say
from tracer.inspector.server import serve_inspector
from tracer.replay.stepper import Stepper
from tracer.server.listeners import address, in_background

_LOOPBACK = "127.0.0.1"
"""Whatever --host is: that is for the application, and the inspector shows the whole database."""


@contextmanager
def step_page(db: Path, stepper: Stepper) -> Iterator[None]:
    with in_background(lambda: serve_inspector(db, _LOOPBACK, 0, stepper=stepper)) as port:
        url = f"{address(_LOOPBACK, port)}/-/tracer/step"
        say(f"Step through it at {url}")
        if is_interactive():
            open_in_browser(url)
        yield
