"""This view takes the posted form that rates a run or a step."""

from datasette import Request, Response

from tracer.inspector.site import Site
from tracer.redaction.redactor import Redactor
from tracer.store.feedback import RATINGS, UnseenNoteError, give_feedback
from tracer.store.read.refs import resolve
from tracer.store.sqlite.database import Database


async def rate(site: Site, request: Request, ref: str) -> Response:
    form = await request.post_vars() if request.method == "POST" else {}
    if form.get("rating") not in RATINGS:
        return Response.text("POST a rating, which is up, down or none, and any note.", 400)
    note, seen = (Redactor(site.settings).text(form.get(name, "")) for name in ("note", "seen"))
    if refusal := site.refusal:
        return Response.text(refusal, 409)

    def write(db: Database) -> tuple[object, object]:
        rated = give_feedback(db, resolve(db, ref), form["rating"], note, seen)
        query = "select 'r' || run_id from exchanges where id = ?"
        return (rated.kind == "exchange" and db.value(query, rated.id)) or rated, rated

    try:
        page, place = await site.write(write)
    except UnseenNoteError as error:
        return Response.text(str(error), 409)
    address = site.datasette.urls.path(f"/-/tracer/{page}")
    return Response.redirect(f"{address}#{place}", 303)
