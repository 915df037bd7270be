"""A file is replaced so that a reader sees the old one or the new one, never half of either."""

import hashlib
import os
import re
import shutil
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tracer.errors import TracerError
from tracer.settings import private_folder

_DRAFT = re.compile(r"\.[0-9a-f]{32}\.tmp")


def _move(draft: Path, path: Path) -> None:
    """Windows replaces no file that is open, so wait for a reader or a virus scanner to finish."""
    for _ in range(100 if sys.platform == "win32" else 0):
        with suppress(PermissionError):
            draft.replace(path)
            return
        time.sleep(0.02)
    draft.replace(path)


def replace_file(path: Path, content: bytes, private: bool = False) -> bool:
    """Replace a file and say whether it changed. One that would not change is left alone.

    With `private`, only its owner can read it.
    """
    if path.exists() and not path.is_file():
        path.write_bytes(content)  # A pipe or a device, which must stay what it is.
        return True
    path = path.resolve()
    if path.exists() and path.read_bytes() == content:
        if private:
            path.chmod(0o600)
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    # If this process is killed, git must not offer the draft, and so it lies in a folder that
    # ignores itself.
    folder = path.with_name(f".{uuid.uuid4().hex}.tmp")
    draft = folder / "draft"
    try:
        folder.mkdir()
        (folder / ".gitignore").write_bytes(b"*\n")
        # A file that was private, as an export is, stays so.
        mode = path.stat().st_mode & 0o777 if path.exists() else 0o666
        draft.touch(0o600 if private else mode | 0o200)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        _move(draft, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        discard(folder)
    return True


def drafts_of(folder: Path) -> list[Path]:
    return [path for path in folder.glob(".*.tmp") if _DRAFT.fullmatch(path.name)]


def discard(draft: Path) -> None:
    """Remove a draft, which is a folder, or a file if an older Tracer left it."""
    with suppress(FileNotFoundError):
        if draft.is_dir():
            (draft / "draft").unlink(missing_ok=True)
            shutil.rmtree(draft)
        else:
            draft.unlink()


def check_writable(path: Path) -> None:
    """Raise now if `path` cannot be written, rather than after an hour of recording."""
    if path.is_dir():
        raise TracerError(f"{path} is a folder. Name a file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK) and not (path.exists() and not path.is_file()):
        raise TracerError(f"{path} cannot be written: its folder is read-only.")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep every other thread and process that asks for this folder waiting."""
    from filelock import FileLock

    folder.mkdir(parents=True, exist_ok=True)
    # The lock lies outside the project, where it cannot be committed by mistake.
    name = hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:32]
    with FileLock(private_folder() / "locks" / name):
        yield
