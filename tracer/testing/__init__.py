"""The pytest plugin. Its one source is clients/python, whose modules a wheel has in this folder."""

from pathlib import Path

_SOURCE = Path(__file__).parents[2] / "clients" / "python" / "pytest_tracer"
if _SOURCE.is_dir():
    __path__.append(str(_SOURCE))
