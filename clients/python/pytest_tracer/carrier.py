"""A carrier takes a test's session from a request that a server gets to the calls that it causes.

Tracer loads this file by itself into the Pythons that it wraps. So it imports nothing of the
plugin, and keeps to Python 3.8.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from types import ModuleType
from typing import Any

_session: ContextVar[str | None] = ContextVar("tracer_session", default=None)
carried: Callable[[], str | None] = _session.get


def _checked(name: str | None) -> str | None:
    return name if name and re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) else None


async def _serve(app: Any, usual: str | None, scope: Any, *more: Any) -> Any:
    told = (v for name, v in scope.get("headers", ()) if name.lower() == b"x-tracer-session")
    token = _session.set(_checked(next(told, b"").decode("latin-1")) or usual)
    try:
        return await app(scope, *more)
    finally:
        _session.reset(token)


def _asgi(original: Any) -> Any:
    # An application may call itself, and then names no session.
    async def call(self: Any, scope: Any, receive: Any, send: Any) -> Any:
        return await _serve(original.__get__(self), carried(), scope, receive, send)

    return call


def _uvicorn(original: Any) -> Any:
    def load(config: Any) -> None:
        original(config)
        app = config.loaded_app

        # A request's task may inherit the context of the one before it on the connection.
        async def outermost(scope: Any, receive: Any, send: Any) -> Any:
            return await _serve(app, None, scope, receive, send)

        config.loaded_app = outermost

    return load


def _enter(environ: Any) -> None:
    """Give a request's session to its thread until the next request, as a body may stream."""
    _session.set(_checked(environ.get("HTTP_X_TRACER_SESSION")))


def _wsgi(original: Any) -> Any:
    def call(self: Any, environ: Any, *more: Any, **options: Any) -> Any:
        _enter(environ)
        return original(self, environ, *more, **options)

    return call


def _reading(environ_of: Callable[[Any, Any], Any]) -> Callable[[Any], Any]:
    """Wrap a function that reads a request. `environ_of` gets its first argument and its result."""

    def wrap(original: Any) -> Any:
        def read(first: Any, *more: Any, **options: Any) -> Any:
            _enter(environ_of(first, result := original(first, *more, **options)))
            return result

        return read

    return wrap


def _of_a_handler(handler: Any, is_read: bool) -> Any:
    return {"HTTP_X_TRACER_SESSION": is_read and handler.headers.get("X-Tracer-Session")}


def _for_now(function: Any) -> Any:
    """Return a function that runs in the present session, whichever thread calls it."""
    session = carried()

    def run(*args: Any, **options: Any) -> Any:
        _session.set(session)
        return function(*args, **options)

    return run


def _submit(original: Any) -> Any:
    def submit(pool: Any, function: Any, /, *args: Any, **options: Any) -> Any:
        return original(pool, _for_now(function), *args, **options)

    return submit


def _start(original: Any) -> Any:
    def start(thread: Any) -> Any:
        if carried():
            thread.run = _for_now(thread.run)
        return original(thread)

    return start


def _popen(original: Any) -> Any:
    def start(self: Any, *args: Any, **options: Any) -> None:
        given = os.environ if options.get("env") is None else options["env"]
        own = given.get("TRACER_URL", "").partition("/_session/")[2]
        if own and (session := carried()):
            options["env"] = {n: os.fsdecode(v).replace(own, session) for n, v in given.items()}
        original(self, *args, **options)

    return start


WAYS: dict[str, tuple[str, str, Callable[[Any], Any]]] = {
    "uvicorn.config": ("Config", "load", _uvicorn),
    "starlette.applications": ("Starlette", "__call__", _asgi),
    "quart.app": ("Quart", "__call__", _asgi),
    "django.core.handlers.asgi": ("ASGIHandler", "__call__", _asgi),
    "django.core.handlers.wsgi": ("WSGIHandler", "__call__", _wsgi),
    "flask.app": ("Flask", "__call__", _wsgi),
    "http.server": ("BaseHTTPRequestHandler", "parse_request", _reading(_of_a_handler)),
    "gunicorn.http.wsgi": ("", "create", _reading(lambda _, made: made[1])),
    "waitress.task": ("WSGITask", "get_environment", _reading(lambda _, environ: environ)),
    "concurrent.futures.thread": ("ThreadPoolExecutor", "submit", _submit),
    "threading": ("Thread", "start", _start),
    "subprocess": ("Popen", "__init__", _popen),
}
"""Each module has a class, if any, a function of that, and what wraps the function."""


def carry_through(module: ModuleType) -> None:
    kind, name, wrap = WAYS[module.__name__]
    owner = getattr(module, kind, module)
    setattr(owner, name, wraps(original := getattr(owner, name))(wrap(original)))
