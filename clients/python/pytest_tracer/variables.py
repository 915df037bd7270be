"""This module changes the environment for a while, and leaves alone what a fixture sets."""

import os
from collections.abc import Mapping


def _put(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


class Variables:
    """These variables are in force from when they are made. None takes one away."""

    def __init__(self, values: Mapping[str, str | None]) -> None:
        self.values = dict(values)
        self._before = {name: os.environ.get(name) for name in values}
        for name, value in values.items():
            _put(name, value)

    def beneath(self, environment: Mapping[str, str | None]) -> dict[str, str | None]:
        """Return `environment` as it would be without these."""
        ours = (name for name, value in self.values.items() if environment.get(name) == value)
        return {**environment, **{name: self._before[name] for name in ours}}

    def undo(self) -> None:
        beneath = self.beneath({name: os.environ.get(name) for name in self.values})
        for name, value in beneath.items():
            _put(name, value)
