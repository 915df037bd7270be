"""pytest enters here. Two distributions carry this package, and only the first to load counts."""

import pytest

_NAME = "tracer-hooks"
_SWITCHES = {
    "keep-behaviour": "Fail a test, and keep its file, if the model now calls its tools otherwise.",
    "offline": "Fail any test, marked or not, that tries a live call.",
    "block-network": "In replay, also refuse downloads and unrecorded calls to loopback.",
    "unused": "Run nothing, and list the recordings that no test uses.",
    "prune": "After a whole, passing run, delete the recordings that no test uses.",
}


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    if pluginmanager.has_plugin(_NAME):
        return
    group = parser.getgroup("tracer", "recorded LLM traffic")
    group.addoption(
        "--tracer-mode",
        choices=("replay", "update", "accept", "record"),
        default="replay",
        help="replay: never go live (the default). update: go live on a miss. "
        "accept: keep the answers for a reworded prompt. record: all live.",
    )
    for name, effect in _SWITCHES.items():
        group.addoption(f"--tracer-{name}", action="store_true", help=effect)
    group.addoption(
        "--tracer-migrate",
        metavar="FOLDER",
        help="Run the tests on the vcrpy cassettes in FOLDER, and write their recordings.",
    )
    for name, kind, unit in (("cost", float, "DOLLARS"), ("steps", int, "N")):
        effect = "Refuse live model calls once the whole run has come to this."
        group.addoption(f"--tracer-max-{name}", type=kind, metavar=unit, help=effect)
    parser.addini("tracer_recordings", "The folder of the recordings.", default="recordings")
    parser.addini("tracer_marker", "Another marker that stands for `tracer`, such as `vcr`.")
    parser.addini("tracer_command", "The command that runs Tracer.")
    for name in ("offline", "block-network"):
        key = f"tracer_{name.replace('-', '_')}"
        parser.addini(key, f"As --tracer-{name}.", type="bool", default=False)
    parser.addini(
        "tracer_early",
        "Set Tracer's variables before anything is imported, and for the whole run.",
        type="bool",
        default=False,
    )
    from .browsers import Browsers
    from .hooks import Hooks
    from .shared import SharedFixtures
    from .upkeep import Upkeep

    pluginmanager.register(hooks := Hooks(), _NAME)
    pluginmanager.register(SharedFixtures(hooks), "tracer-shared-fixtures")
    pluginmanager.register(Browsers(hooks), "tracer-browsers")
    pluginmanager.register(Upkeep(hooks), "tracer-upkeep")
