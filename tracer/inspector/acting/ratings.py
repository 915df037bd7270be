"""Where the form that rates a run or a step is posted."""

from typing import Any

from datasette import Request, Response
from datasette.app import Datasette

from tracer.redaction.redactor import Redactor
from tracer.server.asgi import Receive, Send
from tracer.settings import Settings
from tracer.store.database import Database
from tracer.store.feedback import RATINGS, give_feedback
from tracer.store.refs import resolve


class Ratings:
    def __init__(self, datasette: Datasette, name: str, settings: Settings) -> None:
        self._datasette = datasette
        self._name = name
        self._settings = settings

    async def rate(self, request: Request, receive: Receive, send: Send) -> Response:
        form = await request.post_vars() if request.method == "POST" else {}
        if form.get("rating") not in RATINGS:
            return Response.text("POST a rating, which is up, down or none, and any note.", 400)
        note = Redactor(self._settings).text(form.get("note", "").strip())

        database = self._datasette.get_database(self._name)
        opened = getattr(database, "tracer", None)
        if opened and opened.refusal:
            return Response.text(opened.refusal, 409)

        def write(connection: Any) -> tuple[object, object]:
            db = Database(connection)
            ref = give_feedback(db, resolve(db, request.url_vars["ref"]), form["rating"], note)
            run = (
                db.value("select 'r' || run_id from exchanges where id = ?", ref.id)
                if ref.kind == "exchange"
                else None
            )
            return run or ref, ref

        page, place = await database.execute_write_fn(write)
        return Response.redirect(self._datasette.urls.path(f"/-/tracer/{page}") + f"#{place}", 303)
