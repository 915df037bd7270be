"""The pages of runs and their exchanges, and the feeds that keep them up to date."""

from asyncio import to_thread
from functools import partial

from datasette import Request, Response

from tracer.inspector.outline import outline
from tracer.inspector.site import HEADERS, Site, View, download, number_in, revision
from tracer.inspector.views import feeds, pages_data
from tracer.model.jsonio import JsonObject
from tracer.server.asgi import Receive, Send
from tracer.store.read.refs import resolve
from tracer.store.sqlite.database import Row
from tracer.store.wire import Wire


class Runs:
    def __init__(self, site: Site) -> None:
        self._site = site

    def routes(self) -> dict[str, View]:
        return {
            r"/-/tracer/diff": self._diff,
            r"/-/tracer/token": self._token,
            r"/-/tracer/feed": self._any_change,
            r"/-/tracer/(?P<ref>e\d+)": self._exchange,
            r"/-/tracer/(?P<ref>e\d+)/(?P<side>request|response)": self._body,
            r"/-/tracer/(?P<ref>[rts]\d+|last)": self._conversation,
            r"/-/tracer/(?P<ref>r\d+)/feed": self._run_feed,
        }

    async def _diff(self, request: Request) -> Response:
        names = [request.args.get(side, "") for side in "ab"]
        return await self._site.page(
            "diff", request, partial(pages_data.diff, names, self._site.settings)
        )

    async def _conversation(self, request: Request) -> Response:
        page, at = (number_in(request.args.get(name)) for name in ("page", "at"))
        load = partial(pages_data.conversation, request.url_vars["ref"], page, at)
        return await self._site.page("conversation", request, load)

    async def _exchange(self, request: Request) -> Response:
        page = number_in(request.args.get("page")) or 1
        load = partial(pages_data.exchange, request.url_vars["ref"], page)
        return await self._site.page("exchange", request, load)

    async def _body(self, request: Request) -> Response:
        name, side = request.url_vars["ref"], request.url_vars["side"]
        wire = await self._site.read(lambda db: Wire(db).read(resolve(db, name).id))
        body = wire.request_body if side == "request" else wire.response_body
        ending = "json" if body.lstrip()[:1] in (b"{", b"[") else "txt"
        return download(f"{name}-{side}.{ending}", body)

    async def _token(self, request: Request) -> Response:
        """The token in a page is worthless once the server has been restarted."""
        return Response.text(request.scope["csrftoken"](), headers=dict(HEADERS))

    async def _stream(
        self, request: Request, receive: Receive, send: Send, changes: feeds.Changes
    ) -> None:
        seen = number_in(request.headers.get("last-event-id") or request.args.get("after"))
        await feeds.feed(changes, seen, receive, send)

    async def _any_change(self, request: Request, receive: Receive, send: Send) -> None:
        async def changes(seen: int) -> tuple[int, JsonObject] | None:
            latest = await self._site.read(revision)
            return (latest, {}) if latest > seen else None

        await self._stream(request, receive, send, changes)

    async def _run_feed(self, request: Request, receive: Receive, send: Send) -> None:
        ref = await self._site.read(lambda db: resolve(db, request.url_vars["ref"]))

        page = number_in(request.args.get("page"))

        def described(change: Row) -> JsonObject:
            run, entries = change["run"], outline(change["run"])
            fragment = partial(
                self._site.render, "fragment", request, entries=entries, step_page=page, **change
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
            change = await self._site.read(partial(pages_data.changes_in, ref, seen))
            return (change["revision"], await to_thread(described, change)) if change else None

        await self._stream(request, receive, send, changes)
