"""`record` and `serve` share these `--otlp` flags, and `export` takes `--otlp-history`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from tracer.analysis.figures import count
from tracer.cli.output.terminal import say, suggestion
from tracer.upstreams import checked_url

url = click.option("--otlp", metavar="URL", help="Send each run to this OTLP receiver as it ends.")
history = click.option(
    "--otlp-history", is_flag=True, help="Give each model call's span its whole history."
)


@contextmanager
def forwarded(db: Path, url: str | None, history: bool) -> Iterator[Callable[[str], None]]:
    """Yield a function that takes the uid of each session whose runs are to be forwarded."""
    if url is None:
        if history:
            raise click.UsageError("--otlp-history goes with --otlp URL.")
        yield lambda uid: None
        return
    from tracer.formats.otlp.receiver import Receiver
    from tracer.sessions.forwarder import Forwarder

    forwarder = Forwarder(db, Receiver(checked_url(url, "--otlp")), history)
    try:
        yield forwarder.follow
    finally:
        behind, name = forwarder.close(), forwarder.receiver.name
        if behind:
            words = ["export", *behind, "--format", "otlp", "--endpoint", name]
            words += ["--otlp-history"] if history else []
            say(f"Some runs were NOT forwarded. To send them: {suggestion(*words)}")
        elif forwarder.runs_sent:
            say(f"Forwarded {count(forwarder.runs_sent, 'run')} to {name}.")
