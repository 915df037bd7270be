"""The inspector's routes."""

from typing import Any

from datasette import NotFound, Request
from datasette.utils import async_call_with_supported_arguments
from datasette.utils.asgi import asgi_static

from tracer.errors import StoreError
from tracer.inspector.actions.keep_page import KeepPage
from tracer.inspector.actions.ratings import Ratings
from tracer.inspector.actions.step_page import StepPage
from tracer.inspector.actions.try_page import TryPage
from tracer.inspector.site import Site, View
from tracer.inspector.templates import ASSETS
from tracer.inspector.views.context import ContextPage
from tracer.inspector.views.overview import Overview
from tracer.inspector.views.runs import Runs
from tracer.server.asgi import Receive, Send


def views_of(site: Site) -> dict[str, View]:
    parts = (Overview, Runs, ContextPage, Ratings, StepPage, TryPage, KeepPage)
    return {path: view for part in parts for path, view in part(site).routes().items()}


def routes(site: Site) -> list[tuple[str, Any]]:
    assets = (r"^/-/tracer/assets/(?P<path>[\w.]+)$", asgi_static(ASSETS))
    views = views_of(site).items()
    return [assets, *((f"^{path}$", _permitted(site, view)) for path, view in views)]


def _permitted(site: Site, view: View) -> View:
    """These pages show the database, so they are for those whom Datasette lets see it."""

    async def guarded(request: Request, receive: Receive, send: Send) -> Any:
        needed = [("view-database", site.name), "view-instance"]
        await site.datasette.ensure_permissions(request.actor, needed)
        try:
            return await async_call_with_supported_arguments(
                view, request=request, receive=receive, send=send
            )
        except StoreError as error:
            raise NotFound(str(error)) from None

    return guarded
