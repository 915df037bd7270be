"""The stage holds this process's session, and the variables that lead its clients there."""

import os
import re
import secrets
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any
from weakref import WeakSet

import pytest

from .diversion import Diversion, Hush
from .server import Server, View
from .variables import Variables

OFFLINE_MODES = ("replay", "accept")
_WORDING = {
    "update": "pytest --tracer-mode=update",
    "accept": "pytest --tracer-mode=accept",
    "allow_unused": "@pytest.mark.tracer(allow_unused=True)",
    "expect_errors": "@pytest.mark.tracer(expect_errors=True)",
    "ignore_host": '@pytest.mark.tracer(ignore_host="HOST"), or the setting ignore_hosts',
    "include_host": '@pytest.mark.tracer(include_host="HOST")',
}
_JOINED = {"PYTHONPATH": os.pathsep, "NODE_OPTIONS": " "}


def _base_urls(session: View) -> dict[str, tuple[str, str | None]]:
    """Return each base URL's variable, with the gateway's value and the user's own."""
    words = session.env["TRACER_BASE_URLS"].split()
    rows = zip(words[::3], words[1::3], words[2::3], strict=True)
    return {name: (ours, None if own == "-" else own) for name, ours, own in rows}


def _telling(session: View) -> Callable[..., None]:
    """Return a `Popen.__init__` that leads a child to the session, whatever its variables are."""
    original, bases = subprocess.Popen.__init__, _base_urls(session)
    leading = {name: session.env[name] for name in session.leading}

    @wraps(original)
    def start(self: Any, *args: Any, **options: Any) -> None:
        given = os.environ if options.get("env") is None else options["env"]
        if "TRACER_URL" in given:
            ours = {
                name: url for name, (url, own) in bases.items() if (given.get(name) or None) == own
            }
            options["env"] = {**given, **ours}
        else:
            options["env"] = {**leading, **given}
            for name in _JOINED.keys() & given.keys():
                options["env"][name] = f"{leading[name]}{_JOINED[name]}{given[name]}"
        original(self, *args, **options)

    vars(start)["untold"] = original
    return start


class Stage:
    """All sessions of a stage take turns on one channel, so a client may outlive its test."""

    def __init__(self, server: Server, offline: bool, replays: bool) -> None:
        self.server, self.offline = server, offline
        self.limits: dict[str, float | None] = {}
        """Each session is told these limits of the whole run."""
        self.session: View | None = None
        self.was_used = False
        self.problems: list[str] = []
        self.notes: list[str] = []
        """Fixtures' sessions left these for the running test's report."""
        self.patch = pytest.MonkeyPatch()
        """What is set with this is undone when the test's session ends."""
        self._replays = replays or offline
        self.channel, self._folder = secrets.token_hex(16), os.getcwd()
        self._diversion: Diversion | None = None
        self._hush: Hush | None = None
        self._left_running: WeakSet[threading.Thread] = WeakSet()
        self._variables: list[Variables] = []
        self._for_now, self._for_the_run = ExitStack(), ExitStack()

    @property
    def _own_environment(self) -> dict[str, str]:
        found: Mapping[str, str | None] = os.environ
        for each in reversed(self._variables):
            found = each.beneath(found)
        return {name: value for name, value in found.items() if value}

    def _open(self, asked: dict[str, Any], placeholders: bool) -> View:
        self.leave()
        about, own = self.server.about, self._own_environment
        env = {name: own.get(name, "") for name in about.variables}
        # The server is told only whether there is a key.
        env |= {name: "" if placeholders and name not in own else "set" for name in about["keys"]}
        usual = {"env": env, "channel": self.channel, "wording": _WORDING, "folder": self._folder}
        self.session = self.server.call("sessions", asked | usual | self.limits | self._secrets())
        self.was_used = True
        return self.session

    def _secrets(self) -> dict[str, Any]:
        """Return the variables whose values the server may have to mask, as they are just now."""
        about = self.server.about
        if not (pattern := about.get("secrets")):
            return {}
        names = (name for name in os.environ if re.search(pattern, name.lower()))
        return {"secrets": {name: os.environ[name] for name in names if name not in about["keys"]}}

    def _lead_here(self, session: View, undoing: ExitStack) -> None:
        bases = _base_urls(session)
        values = {name: value for name, value in session.env.items() if name not in bases}
        if session.roots_folder:
            # httpx parses a whole bundle for each proxy variable, in each client that a test makes.
            folders = session.roots_folder, self._own_environment.get("SSL_CERT_DIR")
            values |= {"SSL_CERT_DIR": ":".join(filter(None, folders)), "SSL_CERT_FILE": None}
        self._variables.append(variables := Variables(values))
        undoing.callback(self._variables.remove, variables)
        undoing.callback(variables.undo)

    def hold(self, placeholders: bool) -> None:
        """Set the variables for the whole run."""
        self._lead_here(self._open({"mode": "pass"}, placeholders), self._for_the_run)

    def begin(self, asked: dict[str, Any], placeholders: bool = True) -> None:
        """Open a session in place of the present one, and lead this process's calls to it."""
        if self._replays and not self._hush:
            self._hush = Hush(self.server, self._is_stray)
        session = self._open({**asked, "offline": self.offline}, placeholders)
        self._lead_here(session, self._for_now)
        if self._diversion is None:
            self._diversion = Diversion(session, self._replays)
            self._for_now.callback(self._note_threads, set(threading.enumerate()))
            self._for_now.callback(self.patch.undo)
            self._for_now.callback(self._diversion.undo)
            self._for_now.callback(setattr, self, "_diversion", None)
            self.patch.setattr(subprocess.Popen, "__init__", _telling(session))

    def _note_threads(self, earlier: set[threading.Thread]) -> None:
        self._left_running.update(set(threading.enumerate()) - earlier)

    def _is_stray(self) -> bool:
        """Say whether a call is made for a replayed test that is over, and so has no session."""
        if self._diversion or not self._hush:
            return False
        if threading.current_thread() in self._left_running:
            return self.offline or self._hush.takes_loopback  # An unmarked test may be using it.
        return self.offline and not threading.main_thread().is_alive()

    @contextmanager
    def aside(self, asked: dict[str, Any]) -> Iterator[None]:
        """Put another session in front of the present one, which stays open."""
        outer = self.session, self._for_now, self.problems
        self.session, self._for_now, self.problems = None, ExitStack(), []
        try:
            self.begin(asked)
            yield
        finally:
            try:
                self.leave()
            finally:
                self.session, self._for_now, self.problems = outer

    @contextmanager
    def leaving_playwright(self) -> Iterator[None]:
        """Let Playwright start without our variables, so that its browser has no proxy of ours."""
        own = self._own_environment
        ours = [name for each in self._variables for name in each.values]
        was = subprocess.Popen.__init__

        def start(self: Any, *args: Any, **options: Any) -> Any:
            if "run-driver" not in str(args[:1]):
                return was(self, *args, **options)
            env = {n: v for n, v in (options.get("env") or os.environ).items() if n not in ours}
            options["env"] = env | {name: own[name] for name in ours if name in own}
            return getattr(was, "untold", was)(self, *args, **options)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(subprocess.Popen, "__init__", start)
            yield

    def door(self, app: str | None, via: str | None) -> str:
        """Return the proxy by which a browser's requests name the session that is on the stage."""
        asked = {"channel": self.channel, "apps": [app] if app else [], "via": via}
        return str(self.server.call("doors", asked).url)

    def begin_unmarked(self, **options: bool) -> None:
        """Let unmarked traffic go upstream as it would without Tracer, or fail it if offline."""
        if self.offline:
            self.begin({"mode": "replay", **options}, placeholders=False)
        elif self.was_used and self.session is None:
            self._open({"mode": "pass", "quiet": bool(self._hush)}, placeholders=False)

    def hush_loopback(self, wanted: bool) -> None:
        """Say whether telemetry to loopback is held back, which an unmarked test may be about."""
        if self._hush:
            self._hush.takes_loopback = wanted

    def stand_first(self, afresh: bool = False) -> None:
        """Get ahead of any guard of the network that another plugin has set up or taken down."""
        if self._diversion:
            if afresh:
                self._diversion.guard.lift(only_sockets=True)
            self._diversion.guard.stand_first()

    def ask(self, route: str, body: dict[str, Any]) -> View | None:
        """Post a twin's message to the running test's session, or return None outside a test."""
        session = self.session if self._diversion else None
        return self.server.call(f"tools/{route}", body, session.id) if session else None

    def judge(self, route: str, passed: bool) -> View:
        assert self.session
        problems = [*dict.fromkeys(self.problems)]
        self.problems.clear()
        ending = {"passed": passed and not problems, **self._secrets()}
        verdict = self.server.call(f"sessions/{self.session.id}/{route}", ending)
        verdict["failure"] = "\n\n".join(filter(None, [*problems, verdict.failure])) or None
        return verdict

    def finish(self, passed: bool) -> View:
        try:
            return self.judge("finish", passed)
        finally:
            self.session = None
            self.leave()

    def leave(self) -> None:
        """Finish an open session as one that did not pass, and undo what led calls to it."""
        if self.session:
            self.finish(False)
        self._for_now.close()

    def release(self) -> None:
        """Put the environment back as it was."""
        self.session = None
        self.leave()
        self._for_the_run.close()
