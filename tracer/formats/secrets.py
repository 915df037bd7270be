"""This module applies the current settings for masking to a recording that is already written."""

from pathlib import Path

from tracer.errors import UnknownFormatError
from tracer.formats import age_files
from tracer.formats.atomic import locked
from tracer.formats.files import is_foreign, read_file
from tracer.formats.recording import read
from tracer.formats.recording.write import write_recording
from tracer.model import jsonio
from tracer.protocols.steps.step import Step
from tracer.redaction.redactor import Redactor
from tracer.settings import Settings


def redact_file(path: Path, settings: Settings, check: bool) -> list[str]:
    """Mask a recording's secrets and return where they were. If `check` is set, change nothing."""
    if is_foreign(path):
        raise UnknownFormatError(f"{path} is no recording, and Tracer rewrites only those.")
    with locked(path.parent):
        redactor, steps = Redactor(settings), [*map(Step, read_file(path, own_times=True))]
        # A late step may show that a word in an early one is a secret.
        masked = [*map(redactor.redact, [*map(redactor.redact, steps)])]
        # An answer that was cleaned by hand still has its old words in `wire`.
        document = jsonio.loads(age_files.read(path), jsonio.MAX_FILE_DEPTH)
        for step in document["steps"]:
            if step.get("wire"):
                step.pop("answer", None)
        found, number = [], 0
        for old, new, wire in zip(steps, masked, read.read(document, path.parent), strict=True):
            number += not old.is_tool
            on_the_wire = Step(wire)
            if new.exchange != old.exchange or redactor.redact(on_the_wire).exchange != wire:
                found.append(f"a tool after step {number}" if old.is_tool else f"step {number}")
        if found and not check:
            write_recording(path, masked, settings)
    return found
