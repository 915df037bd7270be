"""The inspector's routes."""

from collections.abc import Callable
from typing import Any

from datasette import NotFound, Request, Response
from datasette.app import Datasette
from datasette.utils.asgi import asgi_static

from tracer.errors import StoreError
from tracer.inspector.rendering import ASSETS, render
from tracer.store import queries
from tracer.store.database import Database
from tracer.store.refs import resolve

_POLICY = (
    "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; base-uri 'none'"
)


class Views:
    def __init__(self, datasette: Datasette, name: str) -> None:
        self._datasette = datasette
        self._name = name

    def routes(self) -> list[tuple[str, Any]]:
        return [
            (r"^/(-/tracer/?)?$", self.home),
            (r"^/-/tracer/assets/(?P<path>[\w.]+)$", asgi_static(ASSETS)),
            (r"^/-/tracer/(?P<ref>[erts]\d+|last)$", self.conversation),
        ]

    async def _read[T](self, read: Callable[[Database], T]) -> T:
        database = self._datasette.get_database(self._name)
        try:
            result: T = await database.execute_fn(lambda connection: read(Database(connection)))
        except StoreError as error:
            raise NotFound(str(error)) from None
        return result

    def _page(self, page: str, **context: Any) -> Response:
        urls = self._datasette.urls
        body = render(
            page, base=urls.path("/-/tracer"), tables=urls.database(self._name), **context
        )
        headers = {"content-security-policy": _POLICY, "cache-control": "no-store"}
        return Response(body, headers=headers, content_type="text/html; charset=utf-8")

    async def home(self, request: Request) -> Response:
        return self._page("home", runs=await self._read(lambda db: queries.recent_runs(db, 50)))

    async def conversation(self, request: Request) -> Response:
        ref = request.url_vars["ref"]
        runs = await self._read(lambda db: queries.runs_of(db, resolve(db, ref)))
        return self._page("conversation", ref=ref, runs=runs)
