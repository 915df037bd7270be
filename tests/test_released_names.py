"""What programs were written against is still there. Each line of the list is `owner: names`."""

import inspect

import click
import pytest

import tracer
from tests.support.commands import ROOT
from tests.support.replaying import replaying
from tracer.cli import main
from tracer.options import option_names
from tracer.settings import Settings

LINES = (ROOT / "tests" / "fixtures" / "public-names.txt").read_text().splitlines()
RELEASED = dict(line.split(":") for line in LINES)
CALL = tracer.Exchange(url="/")
INSTANCES = {"Step": tracer.decode(CALL), "Call": tracer.decode(CALL).call}


def names_of(owner):
    if owner.startswith("tracer "):
        command = main.get_command(click.Context(main), owner.removeprefix("tracer "))
        return [flag for option in command.params for flag in option.opts]
    if owner == "/_tracer/":
        with replaying([]) as client:
            return [route.replace(f" {owner}", "/") for route in client.get(owner).json()["routes"]]
    if owner == "marker":
        return option_names()
    thing = Settings if owner == "settings" else getattr(tracer, owner)
    if inspect.isfunction(thing):
        return inspect.signature(thing).parameters
    declared = [*getattr(thing, "model_fields", ()), *getattr(thing, "__annotations__", ())]
    return [*declared, *dir(INSTANCES.get(owner, thing))]


@pytest.mark.parametrize("owner", RELEASED)
def test_no_name_is_gone(owner):
    assert set(RELEASED[owner].split()) - set(names_of(owner)) == set()


def test_all_that_is_exported_is_listed():
    assert {*tracer.__all__, *(f"tracer {name}" for name in main.list_commands(None))} <= {
        *RELEASED
    }
