"""These hooks give the browser of pytest-playwright a door, by which its requests name the test."""

from collections.abc import Generator
from contextlib import nullcontext
from functools import wraps
from typing import Any

import pytest

from .hooks import Hooks, failing


class Browsers:
    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, Any, Any]:
        name = fixturedef.argname
        with (
            self._hooks.stage.leaving_playwright()
            if name in ("playwright", "browser")
            else nullcontext()
        ):
            made = yield
        if name == "browser" and type(made).__module__.startswith("playwright."):
            for way in ("new_context", "new_page"):
                setattr(made, way, self._by_the_door(getattr(made, way)))
        return made

    def _by_the_door(self, original: Any) -> Any:
        @wraps(original)
        def make(**options: Any) -> Any:
            stage, own = self._hooks.stage, options.get("proxy") or {}
            if stage.was_used:
                with failing():
                    door = stage.door(options.get("base_url"), own.get("server"))
                options["proxy"] = {**own, "server": door}
            return original(**options)

        return make
