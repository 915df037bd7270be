"""The inspector's routes."""

import re
from asyncio import to_thread
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any
from urllib.parse import urlencode

from datasette import NotFound, Request, Response
from datasette.app import Datasette
from datasette.utils.asgi import asgi_static

from tracer.errors import StoreError
from tracer.inspector.acting.keeping import Keeping
from tracer.inspector.acting.ratings import Ratings
from tracer.inspector.acting.stepping import Stepping
from tracer.inspector.acting.trying import Trying, may_try
from tracer.inspector.outline import outline
from tracer.inspector.rendering import ASSETS, render
from tracer.inspector.views import feeds, pages_data
from tracer.inspector.views.context import ContextPage
from tracer.inspector.views.overview import Overview
from tracer.model.jsonio import JsonObject
from tracer.server.asgi import Receive, Send
from tracer.settings import Settings
from tracer.store.database import Database, Row
from tracer.store.refs import resolve
from tracer.store.wire import Wire

_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src data:; base-uri 'none';"
    " style-src 'self' 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}

type View = Callable[[Request, Receive, Send], Awaitable[Response | None]]


def _number(text: str | None) -> int:
    return int(found[1]) if (found := re.fullmatch(r"[rs]?([0-9]{1,15})", text or "")) else 0


class Views:
    def __init__(self, datasette: Datasette, name: str, settings: Settings) -> None:
        self._datasette = datasette
        self._name = name
        self._settings = settings

    def routes(self) -> list[tuple[str, Any]]:
        ref = r"(?P<ref>[erts]\d+|last)"
        views: dict[str, View] = {
            r"/(-/tracer/?)?": Overview(self._page).home,
            r"/-/tracer/usage": Overview(self._page).usage,
            r"/-/tracer/diff": self._diff,
            r"/-/tracer/token": self._token,
            r"/-/tracer/feed": self._any_change,
            r"/-/tracer/(?P<ref>e\d+)": self._exchange,
            r"/-/tracer/(?P<ref>e\d+)/(?P<side>request|response)": self._body,
            rf"/-/tracer/{ref}": self._conversation,
            r"/-/tracer/(?P<ref>r\d+)/context": ContextPage(self._page, self._settings).show,
            r"/-/tracer/(?P<ref>r\d+)/feed": self._run_feed,
            rf"/-/tracer/{ref}/feedback": Ratings(self._datasette, self._name, self._settings).rate,
            **Stepping(self._datasette, self._page, self._render).routes(),
            **Trying(
                self._datasette, self._name, self._settings, self._page, self._render
            ).routes(),
            **Keeping(self._datasette, self._name, self._settings, self._page, self._read).routes(),
        }
        assets = (r"^/-/tracer/assets/(?P<path>[\w.]+)$", asgi_static(ASSETS))
        return [assets, *((f"^{path}$", self._permitted(view)) for path, view in views.items())]

    def _permitted(self, view: View) -> View:
        """These pages show the database, so they are for those whom Datasette lets see it."""

        async def guarded(request: Request, receive: Receive, send: Send) -> Response | None:
            needed = [("view-database", self._name), "view-instance"]
            await self._datasette.ensure_permissions(request.actor, needed)
            try:
                return await view(request, receive, send)
            except StoreError as error:
                raise NotFound(str(error)) from None

        return guarded

    async def _read[T](self, read: Callable[[Database], T]) -> T:
        def consistently(db: Database) -> T:
            with db.snapshot():
                return read(db)

        database = self._datasette.get_database(self._name)
        result: T = await database.execute_fn(lambda connection: consistently(Database(connection)))
        return result

    def _render(self, page: str, request: Request, /, **context: Any) -> str:
        urls = self._datasette.urls
        return render(
            page,
            base=urls.path("/-/tracer"),
            tables=urls.database(self._name),
            csrf_token=request.scope["csrftoken"],
            args=request.args,
            may_try=may_try(self._datasette, request),
            page_link=lambda number: (
                "?" + urlencode({**{k: request.args[k] for k in request.args}, "page": number})
            ),
            **context,
        )

    async def _page(self, page: str, request: Request, load: Callable[[Database], Row]) -> Response:
        context = await self._read(lambda db: load(db) | {"revision": pages_data.revision(db)})
        return Response.html(self._render(page, request, **context), headers=dict(_HEADERS))

    async def _diff(self, request: Request, receive: Receive, send: Send) -> Response:
        names = [request.args.get(side, "") for side in "ab"]
        return await self._page("diff", request, partial(pages_data.diff, names, self._settings))

    async def _conversation(self, request: Request, receive: Receive, send: Send) -> Response:
        page, at = (_number(request.args.get(name)) for name in ("page", "at"))
        load = partial(pages_data.conversation, request.url_vars["ref"], page, at)
        return await self._page("conversation", request, load)

    async def _exchange(self, request: Request, receive: Receive, send: Send) -> Response:
        page = _number(request.args.get("page")) or 1
        load = partial(pages_data.exchange, request.url_vars["ref"], page)
        return await self._page("exchange", request, load)

    async def _body(self, request: Request, receive: Receive, send: Send) -> Response:
        name, side = request.url_vars["ref"], request.url_vars["side"]
        wire = await self._read(lambda db: Wire(db).read(resolve(db, name).id))
        body = wire.request_body if side == "request" else wire.response_body
        ending = "json" if body.lstrip()[:1] in (b"{", b"[") else "txt"
        headers = {
            "content-disposition": f'attachment; filename="{name}-{side}.{ending}"',
            "x-content-type-options": "nosniff",
        }
        return Response(body, headers=_HEADERS | headers, content_type="application/octet-stream")

    async def _token(self, request: Request, receive: Receive, send: Send) -> Response:
        """The token in a page is worthless once the server has been restarted."""
        return Response.text(request.scope["csrftoken"](), headers=dict(_HEADERS))

    async def _stream(
        self, request: Request, receive: Receive, send: Send, changes: feeds.Changes
    ) -> None:
        seen = _number(request.headers.get("last-event-id") or request.args.get("after"))
        await feeds.feed(changes, seen, receive, send)

    async def _any_change(self, request: Request, receive: Receive, send: Send) -> None:
        async def changes(seen: int) -> tuple[int, JsonObject] | None:
            revision = await self._read(pages_data.revision)
            return (revision, {}) if revision > seen else None

        await self._stream(request, receive, send, changes)

    async def _run_feed(self, request: Request, receive: Receive, send: Send) -> None:
        ref = await self._read(lambda db: resolve(db, request.url_vars["ref"]))

        page = _number(request.args.get("page"))

        def described(change: Row) -> JsonObject:
            run, entries = change["run"], outline(change["run"])
            fragment = partial(
                self._render, "fragment", request, entries=entries, step_page=page, **change
            )
            return {
                "run": run.model_dump(exclude={"steps"}),
                "head": fragment(part="head"),
                "outline": fragment(part="outline"),
                "steps": [
                    {**step.model_dump(), "html": fragment(part=step.id)}
                    for step in run.steps
                    if step.id in change["changed"] and page in (0, entries[step.id].page)
                ],
                "more": any(entry.page > page > 0 for entry in entries.values()),
            }

        async def changes(seen: int) -> tuple[int, JsonObject] | None:
            change = await self._read(partial(pages_data.changes_in, ref, seen))
            return (change["revision"], await to_thread(described, change)) if change else None

        await self._stream(request, receive, send, changes)
