"""This page tries a step again. That spends the user's money with their key, so few may ask."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from datasette import Request, Response
from pydantic import ValidationError

from tracer.errors import TracerError
from tracer.inspector.actions import variants
from tracer.inspector.site import Site
from tracer.model import jsonio
from tracer.model.jsonio import JsonObject
from tracer.protocols.steps.step import Step
from tracer.redaction.redactor import Redactor
from tracer.rerun.resend import get_ready, store_beside
from tracer.rerun.resend import send as send_upstream
from tracer.rerun.variant import Variant
from tracer.server.asgi import Send, response_body, response_start
from tracer.store.live.relay import Relay
from tracer.store.read.refs import resolve
from tracer.store.sqlite.database import Row
from tracer.store.store import open_writer
from tracer.store.writer import Writer

_NOT_HERE = "Only `tracer ui` on loopback sends a step again, and only for its own pages."
_TICK_SECONDS = 0.05


def _writer(site: Site) -> Writer:
    assert site.opened, "only `tracer ui` gets here"
    return open_writer(site.opened.path, site.settings)


def _refusal(site: Site, request: Request) -> str | None:
    return site.refusal if site.may_try(request) else _NOT_HERE


async def show(site: Site, request: Request, ref: str) -> Response:
    load = partial(variants.page, ref, _refusal(site, request), site.settings)
    return await site.page("try", request, load)


async def act(site: Site, request: Request, send: Send, ref: str, action: str) -> Response | None:
    if refusal := _refusal(site, request) or (request.method != "POST" and _NOT_HERE):
        return Response.json({"problem": refusal}, status=403)
    try:
        form = variants.Form.model_validate(jsonio.loads(await request.post_body()))
        variant, where = await asyncio.to_thread(_prepare, site, ref, form)
    except ValidationError:
        return Response.json({"problem": "That is not the form of this page."}, status=400)
    except TracerError as error:
        return Response.json({"problem": str(error)}, status=400)
    if action == "where":
        return Response.json({"where": where})
    if form.shown != where["url"]:
        problem = "The address has changed, so nothing was sent. Check it, and send again."
        return Response.json({"where": where, "problem": problem}, status=409)
    await _stream(site, request, variant, send)
    return None


def _prepare(site: Site, name: str, form: variants.Form) -> tuple[Variant, JsonObject]:
    with _writer(site) as writer:
        variant = variants.asked_for(writer, name, form, site.settings)
    return variant, variants.destination(variant, site.settings)


def _call(site: Site, name: str, capture: Relay) -> Row:
    try:
        deque(send_upstream(capture), maxlen=0)
    except TracerError:
        if not capture.saved:  # Otherwise it is a failed variant, which says why.
            raise
    if not capture.saved:
        raise TracerError("The answer could not be read.")
    with _writer(site) as writer:
        number = store_beside(writer, resolve(writer.db, name).id, capture.saved)
        return variants.stored(writer.db, name, [number], site.settings)[0]


async def _stream(site: Site, request: Request, variant: Variant, send: Send) -> None:
    """Send lines of JSON that each hold the whole answer so far, masked as the stored one is."""

    async def write(**line: Any) -> None:
        await send(response_body(jsonio.dump_bytes(line) + b"\n", more=True))

    await asyncio.to_thread(get_ready)
    latest: deque[Step] = deque(maxlen=1)
    capture = Relay(variant.to_send(), Redactor(site.settings), latest.append)
    card = partial(site.render, "try_answer", request)
    called = _in_thread(partial(_call, site, request.url_vars["ref"], capture))
    headers = [("content-type", "application/x-ndjson"), ("cache-control", "no-store")]
    await send(response_start(200, headers))
    while not (await asyncio.wait([called], timeout=_TICK_SECONDS))[0]:
        await asyncio.to_thread(capture.save_so_far)
        if latest and (step := latest.pop()).status == "streaming":
            await write(html=card(shown=variants.answer(step, variant.original, site.settings)))
    try:
        await write(html=card(shown=called.result()), done=True)
    except TracerError as error:
        await write(problem=str(error))
    await send(response_body(b""))


def _in_thread[T](work: Callable[[], T]) -> asyncio.Future[T]:
    """Run paid-for work in a thread that outlives the page but does not delay the server's end."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    outcome.set_running_or_notify_cancel()
    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(outcome)
