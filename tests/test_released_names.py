"""What programs were written against is still there. Each line of the list is `owner: names`."""

import inspect
import re

import click
import httpx
import pytest

import tracer
from tests.support.commands import ROOT
from tests.support.documents import OPTION_NAMES
from tests.support.replays import session_of
from tracer.cli import main
from tracer.inspector.views.routes import VIEWS
from tracer.proxy.environment import describe_access
from tracer.server.app import offline_app
from tracer.server.gateway import gateway_to
from tracer.server.listeners import in_background, serve_app
from tracer.server.sessions_api import serving_gateway
from tracer.sessions.registry import SessionRequest, Sessions
from tracer.settings import Settings

LINES = (ROOT / "tests" / "fixtures" / "public-names.txt").read_text().splitlines()
RELEASED = dict(line.split(":") for line in LINES)
CALL = tracer.Exchange(url="/")
INSTANCES = {"Step": tracer.decode(CALL), "Call": tracer.decode(CALL).call}


def routes(of_serve):
    settings = Settings()
    gateway = gateway_to(session_of([]), settings)
    if of_serve:
        sessions = Sessions(ROOT, settings, ROOT, {})
        gateway = serving_gateway(sessions, settings, describe_access, {}, None)
    with in_background(lambda: serve_app(offline_app(gateway))) as port:
        return httpx.get(f"http://127.0.0.1:{port}/_tracer/").json()["routes"]


def test_the_inspector_has_each_of_its_routes_and_no_other():
    paths = [f"/-/tracer{path}" for path in RELEASED["inspector"].split()]
    found = {path: [view for view in VIEWS if re.fullmatch(view, path)] for path in paths}
    assert [path for path, views in found.items() if len(views) != 1] == []
    assert {views[0] for views in found.values()} == {*VIEWS}


def names_of(owner):
    if owner.startswith("tracer "):
        command = main.get_command(click.Context(main), owner.removeprefix("tracer "))
        return [flag for option in command.params for flag in option.opts]
    if owner.endswith("/_tracer/"):
        return [route.replace(" /_tracer/", "/") for route in routes(owner.startswith("serve"))]
    if owner == "verdict":
        return session_of([]).verdict().as_json()
    if owner == "opening":
        return SessionRequest.model_fields
    if owner == "marker":
        return OPTION_NAMES
    thing = Settings if owner == "settings" else getattr(tracer, owner)
    if inspect.isfunction(thing):
        return inspect.signature(thing).parameters
    declared = [*getattr(thing, "model_fields", ()), *getattr(thing, "__annotations__", ())]
    return [*declared, *dir(INSTANCES.get(owner, thing))]


@pytest.mark.parametrize("owner", [owner for owner in RELEASED if owner != "inspector"])
def test_no_name_is_gone(owner):
    assert set(RELEASED[owner].split()) - set(names_of(owner)) == set()


def test_all_that_is_exported_is_listed():
    assert {*tracer.__all__, *(f"tracer {name}" for name in main.list_commands(None))} <= {
        *RELEASED
    }
