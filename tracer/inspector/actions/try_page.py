"""This page tries a step again. That spends the user's money with their key, so few may ask."""

import asyncio
from functools import partial
from typing import Any

from datasette import Request, Response
from pydantic import ValidationError

from tracer.errors import TracerError
from tracer.inspector.actions import variants
from tracer.inspector.actions.attempts import Attempt
from tracer.inspector.site import Site
from tracer.model import jsonio
from tracer.model.jsonio import JsonObject
from tracer.rerun.resend import get_ready
from tracer.rerun.variant import Variant
from tracer.server.asgi import Send, response_body, response_start
from tracer.store.read.refs import resolve
from tracer.store.sqlite.database import Row
from tracer.store.store import open_writer

_NOT_HERE = "Only `tracer ui` on loopback sends a step again, and only for its own pages."
_TICK_SECONDS = 0.05


def _refusal(site: Site, request: Request, method: str = "POST") -> str | None:
    return site.refusal if site.may_try(request) and request.method == method else _NOT_HERE


async def show(site: Site, request: Request, ref: str) -> Response:
    refusal, settings = _refusal(site, request, "GET"), site.settings
    under_way = site.attempts.under_way() if site.attempts and not refusal else []
    own = [each.uid for each in under_way if each.original_id == int(ref[1:])]
    load = partial(variants.page, ref, refusal, settings)
    return await site.page("try", request, lambda db: load(db) | {"under_way": own})


async def act(site: Site, request: Request, send: Send, ref: str, action: str) -> Response | None:
    if refusal := _refusal(site, request):
        return Response.json({"problem": refusal}, status=403)
    assert site.opened and site.opened.path and site.attempts, "only `tracer ui` gets here"
    try:
        form = variants.Form.model_validate(jsonio.loads(await request.post_body()))
        number, variant, where = await asyncio.to_thread(_prepare, site, ref, form)
    except ValidationError:
        return Response.json({"problem": "That is not the form of this page."}, status=400)
    except TracerError as error:
        return Response.json({"problem": str(error)}, status=400)
    if action == "where":
        return Response.json({"where": where})
    if form.shown != where["url"]:
        problem = "The address has changed, so nothing was sent. Check it, and send again."
        return Response.json({"where": where, "problem": problem}, status=409)
    await asyncio.to_thread(get_ready)
    site.attempts.add(attempt := Attempt(site.opened.path, number, variant, site.settings))
    await _follow(site, request, attempt, send)
    return None


async def attend(
    site: Site, request: Request, send: Send, uid: str, action: str
) -> Response | None:
    """Follow or cancel an attempt, which another page may have started."""
    if refusal := _refusal(site, request):
        return Response.json({"problem": refusal}, status=403)
    if not (attempt := site.attempts and site.attempts.by_uid.get(uid)):
        return Response.json({"problem": "That call has ended. Reload the page."}, status=404)
    if action == "cancel":
        attempt.line.cut("cancelled")
        return Response.json({})
    await _follow(site, request, attempt, send)
    return None


def _prepare(site: Site, name: str, form: variants.Form) -> tuple[int, Variant, JsonObject]:
    assert site.opened
    with open_writer(site.opened.path, site.settings) as writer:
        number = resolve(writer.db, name).id
        variant = variants.asked_for(writer, name, form, site.settings)
    return number, variant, variants.destination(variant, site.settings)


async def _follow(site: Site, request: Request, attempt: Attempt, send: Send) -> None:
    attempt.followers.append(task := asyncio.create_task(_stream(site, request, attempt, send)))
    await task


async def _stream(site: Site, request: Request, attempt: Attempt, send: Send) -> None:
    """Send lines of JSON that each hold the whole answer so far."""

    async def write(**line: Any) -> None:
        await send(response_body(jsonio.dump_bytes(line) + b"\n", more=True))

    def card(shown: Row) -> str:
        return site.render("try_answer", request, shown=shown, attempt=attempt.uid)

    headers = [("content-type", "application/x-ndjson"), ("cache-control", "no-store")]
    await send(response_start(200, headers))
    last, settings = None, site.settings
    while not (await asyncio.wait([attempt.stored], timeout=_TICK_SECONDS))[0]:
        if (step := await asyncio.to_thread(attempt.look)) and step is not last:
            await write(html=card(variants.answer(last := step, attempt.original, settings)))
    try:
        name, numbers = f"e{attempt.original_id}", [attempt.stored.result()]
        [shown] = await site.read(lambda db: variants.stored(db, name, numbers, settings))
        await write(html=card(shown), done=True)
    except TracerError as error:
        await write(problem=str(error))
    await send(response_body(b""))
