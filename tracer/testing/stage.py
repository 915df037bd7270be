"""The server of a pytest process, and the environment that leads each test's clients to it."""

import os
import secrets
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest
from pydantic import ValidationError

from tracer.errors import TracerError, explain
from tracer.options import Options, option_names
from tracer.proxy.environment import leading_to
from tracer.proxy.server import serve_proxy
from tracer.server.gateway import SESSION_PATH
from tracer.server.serving import in_background
from tracer.server.sessions_api import serving_gateway
from tracer.sessions.registry import Opening, Sessions
from tracer.sessions.session import Session
from tracer.sessions.verdict import Verdict
from tracer.settings import database_path, load_settings

_WORDING = {
    "update": "pytest --tracer-mode=update",
    "allow_unused": "@pytest.mark.tracer(allow_unused=True)",
}


class Stage:
    def __init__(self, root: Path) -> None:
        settings, self._channel = load_settings(root), secrets.token_hex(16)
        self._own = dict(os.environ)
        self._sessions = Sessions(Path(root.anchor), settings, database_path(), self._own)
        gateway = serving_gateway(self._sessions, settings, leading_to, {}, secrets.token_hex(16))
        self._stack, self._for_the_test = ExitStack(), pytest.MonkeyPatch()
        self._port = self._stack.enter_context(
            in_background(lambda: serve_proxy(gateway, "127.0.0.1", 0))
        )
        self.url = f"http://127.0.0.1:{self._port}{SESSION_PATH}{self._channel}"
        self._held = False

    def close(self) -> None:
        self._stack.close()

    def _open(self, patch: pytest.MonkeyPatch | None, **asked: Any) -> Session:
        opening = Opening.model_validate({**asked, "channel": self._channel, "wording": _WORDING})
        session = self._sessions.open(opening, self._port)[1]
        if patch:
            own = self._own if self._held else dict(os.environ)
            proxy = f"http://{self._channel}:tracer@127.0.0.1:{self._port}"
            keys = dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"), "")
            leading = leading_to(self.url, proxy, session, {}, keys | own)
            for name, value in leading["env"].items():
                patch.setenv(name, value)
            if leading["roots_folder"]:
                folders = leading["roots_folder"], own.get("SSL_CERT_DIR")
                patch.setenv("SSL_CERT_DIR", ":".join(filter(None, folders)))
                patch.delenv("SSL_CERT_FILE")
        return session

    def hold_environment(self, mode: str) -> None:
        """For the whole run. Tests without a recording then pass through to their upstream."""
        self._held = True
        self._open(
            self._stack.enter_context(pytest.MonkeyPatch.context()),
            mode=mode if mode != "update" else "replay",
        )
        self._open(None, mode="pass")

    def begin(self, path: Path, mode: str, marker: dict[str, Any], **owner: Any) -> Session:
        try:
            Options.model_validate(marker)
        except ValidationError as error:
            known = ", ".join(["path", *option_names()])
            raise TracerError(
                f"@pytest.mark.tracer: {explain(error)}. It takes: {known}."
            ) from None
        return self._open(self._for_the_test, recording=str(path), mode=mode, **marker, **owner)

    def end(self, passed: bool) -> Verdict:
        try:
            return self._sessions.take(self._channel).finish(passed)
        finally:
            self._for_the_test.undo()
            self._open(None, mode="pass")
