"""The pytest plugin has its one source in clients/python, and a wheel puts its modules here."""

from pathlib import Path

_SOURCE = Path(__file__).parents[2] / "clients" / "python" / "pytest_tracer"
if _SOURCE.is_dir():
    __path__.append(str(_SOURCE))
