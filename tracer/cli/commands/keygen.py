import click

from tracer import keys
from tracer.cli.output.terminal import say


@click.command()
def command() -> None:
    identity = keys.library("pyrage").x25519.Identity.generate()
    click.echo(identity)
    say(f"Its public key, for the setting `recipients`: {identity.to_public()}")
