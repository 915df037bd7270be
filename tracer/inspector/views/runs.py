"""These views serve the pages of runs and exchanges, and the feeds that keep them up to date."""

from asyncio import to_thread
from functools import partial

from datasette import Request, Response

from tracer.inspector.outline import outline
from tracer.inspector.site import HEADERS, Site, download, number_in, revision
from tracer.inspector.views import feeds, pages_data
from tracer.model.jsonio import JsonObject
from tracer.server.asgi import Receive, Send
from tracer.store.read.refs import resolve
from tracer.store.sqlite.database import Row
from tracer.store.wire import Wire


async def diff(site: Site, request: Request) -> Response:
    names = [request.args.get(side, "") for side in "ab"]
    return await site.page("diff", request, partial(pages_data.diff, names, site.settings))


async def conversation(site: Site, request: Request, ref: str) -> Response:
    page, at = (number_in(request.args.get(name)) for name in ("page", "at"))
    return await site.page("conversation", request, partial(pages_data.conversation, ref, page, at))


async def exchange(site: Site, request: Request, ref: str) -> Response:
    page = number_in(request.args.get("page")) or 1
    return await site.page("exchange", request, partial(pages_data.exchange, ref, page))


async def body(site: Site, ref: str, side: str) -> Response:
    wire = await site.read(lambda db: Wire(db).read(resolve(db, ref).id))
    content = wire.request_body if side == "request" else wire.response_body
    ending = "json" if content.lstrip()[:1] in (b"{", b"[") else "txt"
    return download(f"{ref}-{side}.{ending}", content)


async def token(request: Request) -> Response:
    """Serve a fresh CSRF token, since the one in a page is worthless once the server restarts."""
    return Response.text(request.scope["csrftoken"](), headers=dict(HEADERS))


async def _stream(request: Request, receive: Receive, send: Send, changes: feeds.Changes) -> None:
    seen = number_in(request.headers.get("last-event-id") or request.args.get("after"))
    await feeds.feed(changes, seen, receive, send)


async def any_change(site: Site, request: Request, receive: Receive, send: Send) -> None:
    async def changes(seen: int) -> tuple[int, JsonObject] | None:
        latest = await site.read(revision)
        return (latest, {}) if latest > seen else None

    await _stream(request, receive, send, changes)


async def run_feed(site: Site, request: Request, receive: Receive, send: Send, ref: str) -> None:
    found = await site.read(lambda db: resolve(db, ref))

    page = number_in(request.args.get("page"))

    def described(change: Row) -> JsonObject:
        run, entries = change["run"], outline(change["run"])
        context = change | {"entries": entries, "step_page": page}
        fragment = partial(site.render, "fragment", request, **context)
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
        change = await site.read(partial(pages_data.changes_in, found, seen))
        return (change["revision"], await to_thread(described, change)) if change else None

    await _stream(request, receive, send, changes)
