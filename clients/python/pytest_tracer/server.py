"""This module finds, starts and talks to the one `tracer serve` that a run of pytest has."""

import hashlib
import json
import os
import re
import secrets
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from http.client import HTTPConnection, HTTPException
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from .guard import connected

API = 1
_PATIENCE_SECONDS = 120
# A test may sit in a debugger for a long time, and the server ends with the run anyway.
_IDLE_SECONDS = 7 * 24 * 3600
_TURN_SECONDS = 10
_INSTALL = "uv tool install PATH/TO/tracer"


class ServerError(Exception):
    """This error carries a message that is meant for the user."""


class View(dict[str, Any]):
    """A view is a JSON object whose keys also read as attributes, as in Tracer's own classes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"There is no {name!r} here, only: {', '.join(self)}") from None


class Run(NamedTuple):
    """pytest's main process tells this to its workers, so that they all use one server."""

    folder: str
    token: str
    pid: int

    @classmethod
    def new(cls) -> "Run":
        folder = os.path.join(tempfile.gettempdir(), f"tracer-{secrets.token_hex(12)}")
        return cls(folder, secrets.token_hex(24), os.getpid())


class _Connection(HTTPConnection):
    """This class exists so that it is not diverted as the application's connections are."""

    def connect(self) -> None:
        self.sock = connected((self.host, self.port), _PATIENCE_SECONDS)
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def find_command(configured: str) -> list[str]:
    if given := os.environ.get("TRACER_COMMAND") or configured:
        words = given.replace("\\", "\\\\") if sys.platform == "win32" else given
        return [given] if os.path.isfile(given) else shlex.split(words)
    if any(metadata.distributions(name="tracer-proxy")):
        return [sys.executable, "-P", "-m", "tracer"]
    beside = shutil.which("tracer", path=sysconfig.get_path("scripts"))
    if found := beside or shutil.which("tracer"):
        return [found]
    raise ServerError(
        f"The `tracer` command was not found. Install it once with: {_INSTALL}\n"
        "Or name it in TRACER_COMMAND, or in tracer_command in pytest's settings."
    )


class Server:
    def __init__(self, run: Run, configured: str, root: Path, served: str) -> None:
        self._run, self._configured, self._root, self._served = run, configured, root, served
        self._folder = Path(run.folder)
        self._environment = dict(os.environ)
        self._connection: _Connection | None = None
        self._failure: ServerError | None = None
        self._mutex = threading.Lock()

    def start(self) -> None:
        """Start the server without waiting, if this process is the first to make its folder."""
        try:
            self._folder.mkdir(mode=0o700)
        except FileExistsError:
            return
        lifetime = ["--exit-with", str(self._run.pid), "--idle", str(_IDLE_SECONDS)]
        with (self._folder / "log").open("wb") as log:
            try:
                command = find_command(self._configured)
                process = subprocess.Popen(
                    [*command, "serve", self._served, "--port", "0", *lifetime],
                    cwd=self._root,
                    env={**self._environment, "TRACER_TOKEN": self._run.token},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    # Ctrl-C is pytest's, which then ends its sessions.
                    start_new_session=True,
                    creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
                )
            except ServerError as error:
                self._note("refused", str(error))
            except (OSError, ValueError) as error:
                hint = f"Check TRACER_COMMAND and tracer_command, or install it with: {_INSTALL}"
                self._note("refused", f"Tracer cannot be started: {error}\n{hint}")
            else:
                self._note("pid", str(process.pid))
                watch = threading.Thread(
                    target=lambda: self._note("ended", str(process.wait())), daemon=True
                )
                watch.start()

    @property
    def is_listening(self) -> bool:
        return "Listening on" in self._read("log") and not self._read("ended")

    def _note(self, name: str, text: str) -> None:
        with suppress(OSError):
            (draft := self._folder / f"{name}.draft").write_text(text, encoding="utf-8")
            draft.replace(self._folder / name)

    def _read(self, name: str) -> str:
        with suppress(OSError):
            return (self._folder / name).read_text(encoding="utf-8", errors="replace")
        return ""

    def _last_words(self, what: str) -> ServerError:
        said = self._read("log")
        if re.search(r"No such (command|option)", said):
            return ServerError(f"This `tracer` is too old for the plugin. Upgrade it: {_INSTALL}")
        code = f" with the code {code}" if (code := self._read("ended")) else ""
        lines = "".join(f"\n  {line}" for line in said.splitlines()[-20:])
        return ServerError(f"Tracer's server {what}{code}. Its last words:{lines or ' none'}")

    @cached_property
    def about(self) -> View:
        """Return what the server says of itself. The first use waits until it listens."""
        if self._failure:
            raise self._failure
        try:
            return self._connect()
        except ServerError as error:
            self._failure = error
            raise

    def _connect(self) -> View:
        self.start()
        for _ in range(_PATIENCE_SECONDS * 100):
            ended = self._read("ended")
            if found := re.search(r"Listening on http://(\S+)\s", self._read("log")):
                break
            if refused := self._read("refused"):
                raise ServerError(refused)
            if ended:
                raise self._last_words("ended at its start")
            time.sleep(0.01)
        else:
            raise self._last_words(f"did not listen within {_PATIENCE_SECONDS} seconds")
        self._connection = _Connection(found[1])
        about = self._request("")
        if (api := about.get("api", 0)) != API:
            old, cure = ("old", _INSTALL) if api < API else ("new", "upgrade pytest-tracer")
            which = f"This `tracer` {about.get('version', '')}"
            raise ServerError(f"{which} is too {old} for the plugin. To fix: {cure}")
        return about

    def call(self, route: str, body: dict[str, Any] | None = None, session: str = "") -> View:
        _ = self.about
        return self._request(route, body, session)

    def _request(self, route: str, body: dict[str, Any] | None = None, session: str = "") -> View:
        assert self._connection
        data = None if body is None else json.dumps(body, default=_as_json).encode()
        headers = {"authorization": f"Bearer {self._run.token}", "x-tracer-session": session}
        with self._mutex:
            try:
                self._connection.request(
                    "GET" if data is None else "POST", f"/_tracer/{route}", data, headers
                )
                reply = self._connection.getresponse()
                answer: View = json.load(reply, object_hook=View)
            except (OSError, HTTPException, ValueError):
                self._connection.close()
                time.sleep(0.05)  # Its exit code is about to be noted.
                raise self._last_words("has stopped") from None
            except BaseException:
                self._connection.close()  # Half an answer must not be taken for the next one.
                raise
        if reply.status >= 400:
            raise ServerError(answer["error"]["message"])
        return answer

    @contextmanager
    def turn_at(self, name: str, channel: str) -> Iterator[bool]:
        """Wait until no other worker is at `name`, and say whether one has been in this run.

        One that stays long with no call on its `channel` may be waiting for this one, as the
        worker that started a shared server does. Then both go on.
        """
        import sqlite3  # Its lock works on every system, and ends with a worker that crashes.

        _ = self.about
        mark = hashlib.sha256(os.fsencode(name)).hexdigest()
        with closing(sqlite3.connect(self._folder / f"{mark}.lock", _TURN_SECONDS)) as lock:
            while not lock.in_transaction:
                try:
                    lock.execute("begin exclusive")
                    self._note(f"{mark}-holder", channel)
                except sqlite3.OperationalError:
                    with suppress(ServerError):
                        if not self.call(f"sessions/{self._read(f'{mark}-holder')}").exchanges:
                            break
            yield bool(self._read(mark))
            self._note(mark, "done")

    def close(self) -> None:
        """Disconnect. In the run's main process, also stop the server, whoever started it."""
        if self._connection:
            self._connection.close()
        if self._run.pid != os.getpid():
            return
        if (pid := self._read("pid")) and not self._read("ended"):
            _stop(int(pid), self._folder / "log")
        shutil.rmtree(self._folder, ignore_errors=True)


def _as_json(value: object) -> object:
    return list(value) if isinstance(value, (set, frozenset)) else str(value)


def _stop(pid: int, log: Path) -> None:
    """Stop a process with its whole group, since the command may be a wrapper."""
    if sys.platform == "win32":
        for how in (signal.CTRL_BREAK_EVENT, signal.SIGTERM):  # The first needs a console.
            with suppress(OSError):
                os.kill(pid, how)
                for _ in range(500):
                    time.sleep(0.01)
                    with suppress(PermissionError):  # It holds its log until it has ended.
                        return log.unlink()
    else:
        with suppress(OSError):
            os.killpg(pid, signal.SIGTERM)
            for _ in range(500):
                time.sleep(0.01)
                os.killpg(pid, 0)
            os.killpg(pid, signal.SIGKILL)
    return None
