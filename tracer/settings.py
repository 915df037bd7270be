"""Lasting settings come from `tracer.toml`, or from `[tool.tracer]` in `pyproject.toml`."""

import difflib
import errno
import io
import os
import re
import stat
import sys
import tempfile
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from dotenv.parser import parse_stream
from pydantic import AfterValidator, Field, ValidationError

from tracer.errors import FormatError, explain
from tracer.model.messages import Typed
from tracer.utf8 import read_text

DEFAULT_DATABASE = Path("recordings/tracer.db")


class Price(Typed):
    """Prices are US dollars per million tokens. Cached tokens cost as input does, unless priced."""

    input: float = Field(ge=0)
    output: float = Field(default=0, ge=0)
    cache_read: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)


def _compiles(patterns: list[str]) -> list[str]:
    for pattern in patterns:
        import regex  # It runs them, since it has timeouts. It is slow to import.

        try:
            re.compile(pattern)
            regex.compile(pattern)
        except (re.error, regex.error) as error:
            raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    return patterns


def _is_zone(name: str | None) -> str | None:
    try:
        return name and ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone, such as 'Asia/Tokyo'") from None


def _is_recipient(text: str) -> str:
    if not re.fullmatch(r"age1[0-9a-z]{58}|ssh-(ed25519|rsa) .+", text := text.strip()):
        raise ValueError("a recipient is a public key, which starts with age1 or ssh-")
    return text


Patterns = Annotated[list[str], AfterValidator(_compiles)]


class SharedSettings(Typed):
    """One session may add to these settings. A field's title stands for its flag's value."""

    volatile: Patterns = []
    volatile_tools: list[str] = []
    ignore_params: list[str] = []
    timezone: Annotated[str | None, AfterValidator(_is_zone)] = None
    include_hosts: list[str] = Field(
        default=[], title="H", description="Record all traffic to H, though it is local."
    )
    ignore_hosts: list[str] = Field(
        default=[], title="H", description="Tunnel traffic to H untouched."
    )
    upstreams: dict[str, str] = Field(
        default={},
        title="[NAME=]URL",
        description="Send the gateway's /NAME/ paths, or without a name all others, to URL.",
    )


class Settings(SharedSettings):
    redact: Patterns = []
    redact_kinds: list[Literal["email", "phone", "card", "iban"]] = []
    keep_headers: list[str] = []
    allow_hosts: list[str] = []
    allow_origins: list[str] = []
    prices: dict[str, Price] = {}
    encrypt: bool = False
    recipients: list[Annotated[str, AfterValidator(_is_recipient)]] = []


def load_settings(start: Path | None = None) -> Settings:
    """Return the settings of the nearest folder, from `start` upwards, that has any."""
    start = (start or Path.cwd()).absolute()
    for folder in (start, *start.parents):
        own, project = folder / "tracer.toml", folder / "pyproject.toml"
        shared = _tool_table(_read(project)) if project.is_file() else None
        if own.is_file():
            if shared is not None:
                raise FormatError(f"Both {own} and {project} hold Tracer's settings. Keep one.")
            table = _read(own)
            nested = _tool_table(table) if len(table) == 1 else None
            return make_settings(table if nested is None else nested, str(own))
        if shared is not None:
            return make_settings(shared, str(project))
    return Settings()


def _read(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise FormatError(f"{path} is not valid TOML: {error}") from None


def _tool_table(document: dict[str, Any]) -> Any:
    tool = document.get("tool")
    return tool.get("tracer") if isinstance(tool, dict) else None


def make_settings(table: Any, source: str) -> Settings:
    for name in table if isinstance(table, dict) else ():
        if name not in Settings.model_fields:
            close = difflib.get_close_matches(name.lower(), Settings.model_fields, n=1)
            known = ", ".join(Settings.model_fields)
            hint = f"Did you mean {close[0]!r}?" if close else f"The settings are: {known}."
            raise FormatError(f"{source}: there is no setting {name!r}. {hint}")
    try:
        return Settings.model_validate(table)
    except ValidationError as error:
        said, place = explain(error), error.errors()[0]["loc"]
        if place[1:] and place[-1] in Settings.model_fields:
            said = (
                f"the setting {place[-1]!r} is inside the table [{place[0]}]. "
                "Move it above that table's heading."
            )
        raise FormatError(f"{source}: {said}") from None


def database_path(given: str | Path | None = None) -> Path:
    return Path(given or os.environ.get("TRACER_DB") or DEFAULT_DATABASE).expanduser()


def dotenv(folder: str) -> dict[str, str]:
    """Return the variables of the nearest .env, which a program that runs in `folder` may load."""
    for above in (Path(folder), *Path(folder).parents):
        with suppress(OSError):
            text = (above / ".env").read_text(encoding="utf-8-sig", errors="replace")
            lines = parse_stream(io.StringIO(text))
            return {line.key: line.value for line in lines if line.key and line.value}
    return {}


def usual_folder() -> Path | None:
    """Return the folder that is meant for the user's private files, unless there is no home."""
    import platformdirs

    if chosen := os.environ.get("TRACER_HOME"):
        return Path(chosen).absolute()
    with suppress(RuntimeError):
        if (folder := Path(platformdirs.user_data_dir("tracer"))).is_absolute():
            return folder
    return None


def private_folder() -> Path:
    """Return the user's folder, outside any project, for the certificate authority and mask key."""
    if folder := usual_folder():
        is_chosen = bool(os.environ.get("TRACER_HOME"))
        with nullcontext() if is_chosen else suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if is_chosen or os.access(folder, os.W_OK):
                return folder
    return _temporary_folder()


def _temporary_folder() -> Path:
    """Return a stand-in for a home that cannot be written, the same for all of a user's processes.

    Anyone may have made a folder of that name first, to read the authority's key or to plant one.
    """
    if sys.platform == "win32":  # Each user has a temporary folder of their own.
        folder = Path(tempfile.gettempdir(), "tracer-home")
        folder.mkdir(mode=0o700, exist_ok=True)
    else:
        folder = Path(tempfile.gettempdir(), f"tracer-home-{os.geteuid()}")
        with suppress(FileExistsError):
            folder.mkdir(mode=0o700)
        found = folder.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
            problem = "this is not a private folder of yours. Remove it, or set TRACER_HOME."
            raise PermissionError(errno.EACCES, problem, str(folder))
    # Python takes the current folder for the temporary one where it can write no other.
    if not (ignoring := folder / ".gitignore").exists():
        ignoring.write_bytes(b"*\n")
    return folder
