from contextlib import closing
from pathlib import Path
from typing import Any

import click

from tracer.cli import options
from tracer.cli.commands import ui
from tracer.cli.output.render import RunScreen
from tracer.cli.output.terminal import is_interactive
from tracer.demo import agent
from tracer.demo.provider import MODEL, scripted_provider
from tracer.errors import TracerError
from tracer.matching.library import Source
from tracer.options import Options
from tracer.policy import Policy
from tracer.proxy.server import serve_proxy
from tracer.server.app import offline_app
from tracer.server.gateway import gateway_to
from tracer.server.listeners import address, in_background, listen, serve_app
from tracer.sessions.session import Session, Storage
from tracer.settings import Settings, load_settings
from tracer.store.store import open_store

_LOOPBACK = "127.0.0.1"


@click.command()
@click.option("--no-ui", is_flag=True, help="Do not open the inspector afterwards.")
@options.database
def command(no_ui: bool, db: Path) -> None:
    screen, settings = RunScreen(), Settings(encrypt=load_settings().encrypt)
    screen.line(("1. Recording an agent and its tools.", "bold"))
    screen.line("Its provider is a script, not a real model. Its tokens and its price are made up.")
    storage = Storage(db, "demo", "tracer demo")
    with in_background(lambda: serve_app(scripted_provider)) as provider_port:
        scripted = Options.model_validate({"upstream": address(_LOOPBACK, provider_port)})
        recording = Session(Policy("record", scripted), settings, storage=storage).ready()
        gateway = gateway_to(recording, settings)
        with closing(recording), in_background(lambda: serve_proxy(gateway, _LOOPBACK, 0)) as port:
            live = _run_agent(port)
            recording.settle()

    screen.line(
        ("\n2. The provider has stopped. Replaying to the same agent, with no tool run.", "bold")
    )
    with open_store(db) as store:
        steps, [run] = list(store.steps("demo")), store.runs("demo")
    replay = Session(Policy("replay", Options()), settings, recorded=[Source("demo", steps)])
    app = offline_app(gateway_to(replay, settings))
    with in_background(lambda: serve_app(app)) as port:
        if _run_agent(port) != live:
            raise TracerError("The replay's answers differ from the recorded ones.")
    screen.line(("The replay gave the same answers.", "green"))

    screen.line((f"\n3. What {db} now holds (tracer show last):", "bold"))
    screen.run(run)
    if is_interactive() and not no_ui:
        screen.line(("4. Opening the inspector (tracer ui). Ctrl-C stops it.", "bold"))
        ui.inspect(db, _LOOPBACK, _free(options.INSPECTOR_PORT), f"/-/tracer/{run.id}")


def _run_agent(port: int) -> list[dict[str, Any]]:
    return agent.run(address(_LOOPBACK, port), MODEL, lambda text: click.echo(text, nl=False))


def _free(port: int) -> int:
    """Return `port`, or 0 to ask for any other if something such as an inspector is on it."""
    try:
        listen(_LOOPBACK, port).close()
    except TracerError:
        return 0
    return port
