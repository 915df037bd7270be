"""This module maps the inspector's addresses to its views."""

from typing import Any

from datasette import NotFound, Request
from datasette.utils import async_call_with_supported_arguments
from datasette.utils.asgi import asgi_static

from tracer.errors import StoreError
from tracer.inspector.actions import keep_page, ratings, step_page, try_page
from tracer.inspector.site import Site, View
from tracer.inspector.templates import ASSETS
from tracer.inspector.views import context, overview, runs
from tracer.server.asgi import Receive, Send

VIEWS: dict[str, View] = {
    r"/(-/tracer/?)?": overview.show_home,
    r"/-/tracer/usage": overview.show_usage,
    r"/-/tracer/diff": runs.diff,
    r"/-/tracer/token": runs.token,
    r"/-/tracer/feed": runs.any_change,
    r"/-/tracer/(?P<ref>e\d+)": runs.exchange,
    r"/-/tracer/(?P<ref>e\d+)/(?P<side>request|response)": runs.body,
    r"/-/tracer/(?P<ref>e\d+)/try": try_page.show,
    r"/-/tracer/(?P<ref>e\d+)/try/(?P<action>where|send)": try_page.act,
    r"/-/tracer/e\d+/try/(?P<uid>[\w-]+)/(?P<action>follow|cancel)": try_page.attend,
    r"/-/tracer/(?P<ref>[rts]\d+|last)": runs.conversation,
    r"/-/tracer/(?P<ref>[erts]\d+|last)/feedback": ratings.rate,
    r"/-/tracer/(?P<ref>r\d+)/feed": runs.run_feed,
    r"/-/tracer/(?P<ref>r\d+)/context": context.show,
    r"/-/tracer/(?P<ref>r\d+)/recording": keep_page.show,
    r"/-/tracer/(?P<ref>r\d+)/recording(?P<suffix>\.json(\.age)?)": keep_page.recording,
    r"/-/tracer/step": step_page.show,
    r"/-/tracer/step/feed": step_page.feed,
    r"/-/tracer/step/decide": step_page.decide,
}


def routes(site: Site) -> list[tuple[str, Any]]:
    assets = (r"^/-/tracer/assets/(?P<path>[\w.]+)$", asgi_static(ASSETS))
    return [assets, *((f"^{path}$", _permitted(site, view)) for path, view in VIEWS.items())]


def _permitted(site: Site, view: View) -> View:
    """Keep a view, which shows the database, to those whom Datasette lets see that database."""

    async def guarded(request: Request, receive: Receive, send: Send) -> Any:
        needed = [("view-database", site.name), "view-instance"]
        await site.datasette.ensure_permissions(request.actor, needed)
        given = {"site": site, "request": request, "receive": receive, "send": send}
        try:
            return await async_call_with_supported_arguments(view, **given, **request.url_vars)
        except StoreError as error:
            raise NotFound(str(error)) from None

    return guarded
