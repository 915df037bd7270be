"""The site gives every page what it needs: the database, the settings and the templates."""

import re
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import urlencode, urlsplit

from datasette import Request, Response
from datasette.app import Datasette

from tracer.inspector.actions.attempts import Attempts
from tracer.inspector.templates import render
from tracer.model.hosts import is_loopback
from tracer.replay.stepper import Stepper
from tracer.settings import Settings, load_settings
from tracer.store.sqlite.database import Database, Row

HEADERS = {
    "content-security-policy": "default-src 'self'; img-src data:; base-uri 'none';"
    " style-src 'self' 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}

type View = Callable[..., Awaitable[Response | None]]
"""A view is passed whichever it names of `site`, `request`, `receive`, `send` and URL groups."""


def number_in(text: str | None) -> int:
    """Return the number of a page, a run or a session in `text`, or 0 for anything else."""
    return int(found[1]) if (found := re.fullmatch(r"[rs]?([0-9]{1,15})", text or "")) else 0


def revision(db: Database) -> int:
    return db.value("select max(revision) from runs") or 0


def download(name: str, content: bytes) -> Response:
    headers = {
        "content-disposition": f'attachment; filename="{name}"',
        "x-content-type-options": "nosniff",
    }
    return Response(content, headers=HEADERS | headers, content_type="application/octet-stream")


class Site:
    def __init__(self, datasette: Datasette, name: str) -> None:
        self.datasette, self.name = datasette, name
        self._database = datasette.get_database(name)
        # Plain Datasette has none of these.
        self.opened: Database | None = getattr(self._database, "tracer", None)
        self.stepper: Stepper | None = getattr(datasette, "tracer_stepper", None)
        self.attempts: Attempts | None = getattr(datasette, "tracer_attempts", None)

    @property
    def settings(self) -> Settings:
        """Read the settings anew, since prices and patterns change while pages are open."""
        return load_settings()

    @property
    def refusal(self) -> str | None:
        """Say why nothing can be written, or return None if the database can be."""
        return self.opened.refusal if self.opened else None

    def may_try(self, request: Request) -> bool:
        """Say whether a request may send a step. Other allowed hosts and origins may only read."""
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        is_own = origin == f"http://{host}" or (origin is None and request.method == "GET")
        is_local = is_loopback(urlsplit(f"//{host}").hostname or "")
        return self.attempts is not None and is_local and is_own

    async def read[T](self, read: Callable[[Database], T]) -> T:
        def consistently(connection: Any) -> T:
            with (db := Database(connection)).snapshot():
                return read(db)

        result: T = await self._database.execute_fn(consistently)
        return result

    async def write[T](self, write: Callable[[Database], T]) -> T:
        result: T = await self._database.execute_write_fn(lambda opened: write(Database(opened)))
        return result

    def render(self, page: str, request: Request, /, **context: Any) -> str:
        urls = self.datasette.urls
        return render(
            page,
            base=urls.path("/-/tracer"),
            tables=urls.database(self.name),
            csrf_token=request.scope["csrftoken"],
            args=request.args,
            may_try=self.may_try(request),
            stepping=self.stepper is not None,
            page_link=lambda number: (
                "?" + urlencode({**{k: request.args[k] for k in request.args}, "page": number})
            ),
            **context,
        )

    async def page(self, page: str, request: Request, load: Callable[[Database], Row]) -> Response:
        context = await self.read(lambda db: load(db) | {"revision": revision(db)})
        return Response.html(self.render(page, request, **context), headers=dict(HEADERS))
