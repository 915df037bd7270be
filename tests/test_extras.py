"""The tests run with every extra installed, and most users have none."""

import sys

import pytest

from tracer.errors import needs_extra

IMPORT_ALL = """
import importlib, pathlib, sys, tracer

sys.modules.update(opentelemetry=None, pyrage=None, sqlcipher3=None)
root = pathlib.Path(tracer.__file__).parent
for file in sorted(root.rglob("*.py")):
    parts = file.relative_to(root).with_suffix("").parts
    if "preload" not in parts and "otlp" not in parts:
        try:
            importlib.import_module(".".join(["tracer", *parts]).removesuffix(".__init__"))
        except (ImportError, tracer.TracerError):
            print("/".join(parts))
"""


@pytest.mark.slow
def test_only_forwarding_needs_an_extra_to_be_imported(tracer):
    failed = tracer.run("-c", IMPORT_ALL, program=[sys.executable]).stdout
    assert failed.split() == ["sessions/forwarder"]


@pytest.mark.parametrize(
    ("absent", "named"),
    [(["opentelemetry", "pyrage"], "otlp"), (["opentelemetry"], "encryption,otlp")],
)
def test_the_command_that_adds_an_extra_keeps_the_other(monkeypatch, absent, named):
    for module in absent:
        monkeypatch.setitem(sys.modules, module, None)
    assert needs_extra("OTLP", "otlp").endswith(f"uv tool install 'PATH/TO/tracer[{named}]'")
