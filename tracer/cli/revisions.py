"""This module copies files as a git revision has them."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tracer.errors import TracerError
from tracer.formats.age_files import plain_name


def _git(folder: Path, *args: str, given: bytes = b"", **variables: str) -> bytes:
    try:
        done = subprocess.run(
            ["git", "--literal-pathspecs", *args],
            cwd=folder,
            input=given,
            env=os.environ | variables,
            capture_output=True,
        )
    except FileNotFoundError:
        raise TracerError("--git needs git, which is not installed.") from None
    if done.returncode:
        raise TracerError(f"git says: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


@contextmanager
def as_of(revision: str, path: Path) -> Iterator[Path]:
    """Yield a revision's copy of a path, which either side may lack. The checkout is untouched."""
    path = path.resolve()
    near = next(folder for folder in (path, *path.parents) if folder.is_dir())
    top = Path(os.fsdecode(_git(near, "rev-parse", "--show-toplevel").removesuffix(b"\n")))
    try:
        tree = _git(top, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{tree}}")
    except TracerError:
        raise TracerError(f"git knows no revision {revision!r}.") from None
    inner = path.relative_to(top)
    with TemporaryDirectory() as folder:
        index = os.path.join(folder, "index")
        _git(top, "read-tree", tree.decode().strip(), GIT_INDEX_FILE=index)
        wanted = str(plain_name(inner)), f"{plain_name(inner)}.age", str(inner.parent / "media")
        names = _git(top, "ls-files", "-z", "--", *wanted, GIT_INDEX_FILE=index)
        into = f"--prefix={folder}/files/"
        _git(top, "checkout-index", "-z", "--stdin", into, given=names, GIT_INDEX_FILE=index)
        yield Path(folder, "files", inner)
