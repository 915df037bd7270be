"""The stage holds this process's session, and the variables that lead its clients there."""

import os
import re
import secrets
import subprocess
from collections.abc import Callable
from functools import wraps
from typing import Any

import pytest

from .detour import Diversion
from .server import Server, View

OFFLINE_MODES = ("replay", "accept")
_WORDING = {
    "update": "pytest --tracer-mode=update",
    "accept": "pytest --tracer-mode=accept",
    "allow_unused": "@pytest.mark.tracer(allow_unused=True)",
    "expect_errors": "@pytest.mark.tracer(expect_errors=True)",
}
_STOPPED = (
    "A client tried to reach {} by itself, and was stopped. Its HTTP library ignores proxy "
    "variables: give it a base URL under tracer_recording.url."
)


def _telling(url: str) -> Callable[..., None]:
    """Make `Popen` pass on `TRACER_URL`, which `tracer mcp` needs and MCP clients leave out."""
    original = subprocess.Popen.__init__

    @wraps(original)
    def start(self: Any, *args: Any, **options: Any) -> None:
        if options.get("env") is not None:
            options["env"] = {"TRACER_URL": url, **options["env"]}
        original(self, *args, **options)

    return start


class Stage:
    """A stage has one session at a time, all on one channel, so a client may outlive its test."""

    def __init__(self, server: Server, offline: bool) -> None:
        self.server, self.offline = server, offline
        self.session: View | None = None
        self.was_used = False
        self.problems: list[str] = []
        self._channel, self._folder = secrets.token_hex(16), os.getcwd()
        self._diversion: Diversion | None = None
        self._for_now, self._for_the_run = pytest.MonkeyPatch(), pytest.MonkeyPatch()
        self._before_the_run: dict[str, str] = {}

    def _open(self, asked: dict[str, Any], placeholders: bool) -> View:
        self.leave()
        about, own = self.server.about, {**os.environ, **self._before_the_run}
        env = {name: own.get(name, "") for name in about.variables}
        # The server is told only whether there is a key.
        env |= {name: "" if placeholders and not own.get(name) else "set" for name in about["keys"]}
        usual = {"env": env, "channel": self._channel, "wording": _WORDING, "folder": self._folder}
        self.session = self.server.call("sessions", asked | usual | self._secrets())
        self.was_used = True
        return self.session

    def _secrets(self) -> dict[str, Any]:
        """Return the variables whose values the server may have to mask, as they are just now."""
        about = self.server.about
        if not (pattern := about.get("secrets")):
            return {}
        names = (name for name in os.environ if re.search(pattern, name.lower()))
        return {"secrets": {name: os.environ[name] for name in names if name not in about["keys"]}}

    def _lead_here(self, patch: pytest.MonkeyPatch, session: View) -> None:
        variables = dict(session.env)
        if session.roots_folder:
            # httpx parses a whole bundle for each proxy variable, in each client that a test makes.
            own = {**os.environ, **self._before_the_run}.get("SSL_CERT_DIR")
            variables["SSL_CERT_DIR"] = ":".join(filter(None, [session.roots_folder, own]))
            del variables["SSL_CERT_FILE"]
            patch.delenv("SSL_CERT_FILE", raising=False)
        for name, value in variables.items():
            patch.setenv(name, value)

    def hold(self, placeholders: bool) -> None:
        """Set the variables for the whole run."""
        before, session = dict(os.environ), self._open({"mode": "pass"}, placeholders)
        self._lead_here(self._for_the_run, session)
        self._before_the_run = {
            name: before.get(name, "") for name in [*session.env, "SSL_CERT_DIR"]
        }

    def begin(self, asked: dict[str, Any], placeholders: bool = True) -> None:
        session = self._open({**asked, "offline": self.offline}, placeholders)
        self._lead_here(self._for_now, session)
        self._diversion = Diversion(session, self.offline or asked["mode"] in OFFLINE_MODES)
        self._for_now.setattr(subprocess.Popen, "__init__", _telling(session.url))

    def begin_unmarked(self) -> None:
        """Let unmarked traffic go upstream as it would without Tracer, or fail it if offline."""
        if self.offline:
            self.begin({"mode": "replay"}, placeholders=False)
        elif self.was_used and self.session is None:
            self._open({"mode": "pass"}, placeholders=False)

    def ask(self, route: str, body: dict[str, Any]) -> View | None:
        """Post a twin's message to the running test's session, or return None outside a test."""
        session = self.session if self._diversion else None
        return self.server.call(f"tools/{route}", body, session.id) if session else None

    def judge(self, route: str, passed: bool) -> View:
        assert self.session
        if self._diversion and self._diversion.stopped:
            self.problems.append(_STOPPED.format(self._diversion.stopped[0]))
            self._diversion.stopped.clear()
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
        if self.session:
            self.finish(False)
        if self._diversion:
            self._diversion.undo()
        self._diversion = None
        self._for_now.undo()

    def release(self) -> None:
        """Put the environment back as it was."""
        self.session = None
        self.leave()
        self._for_the_run.undo()
        self._before_the_run = {}
