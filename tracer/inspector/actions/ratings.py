"""Where the form that rates a run or a step is posted."""

from datasette import Request, Response

from tracer.inspector.site import Site, View
from tracer.redaction.redactor import Redactor
from tracer.store.feedback import RATINGS, give_feedback
from tracer.store.read.refs import resolve
from tracer.store.sqlite.database import Database


class Ratings:
    def __init__(self, site: Site) -> None:
        self._site = site

    def routes(self) -> dict[str, View]:
        return {r"/-/tracer/(?P<ref>[erts]\d+|last)/feedback": self._rate}

    async def _rate(self, request: Request) -> Response:
        form = await request.post_vars() if request.method == "POST" else {}
        if form.get("rating") not in RATINGS:
            return Response.text("POST a rating, which is up, down or none, and any note.", 400)
        note = Redactor(self._site.settings).text(form.get("note", "").strip())
        if refusal := self._site.refusal:
            return Response.text(refusal, 409)

        def write(db: Database) -> tuple[object, object]:
            ref = give_feedback(db, resolve(db, request.url_vars["ref"]), form["rating"], note)
            run = (
                db.value("select 'r' || run_id from exchanges where id = ?", ref.id)
                if ref.kind == "exchange"
                else None
            )
            return run or ref, ref

        page, place = await self._site.write(write)
        address = self._site.datasette.urls.path(f"/-/tracer/{page}")
        return Response.redirect(f"{address}#{place}", 303)
