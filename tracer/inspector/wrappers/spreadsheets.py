"""Recorded text stays text in a CSV download, where a spreadsheet might run it as a formula."""

import re

from tracer.server.asgi import App, Event, Receive, Send

_CELL = re.compile(rb'"(?:[^"]++|"")*+"|[^,\r\n]+')
_FORMULA = re.compile(rb"[\t\r]|\s*(?:[=+@-]|\xef\xbc[\x9d\x8b\xa0\x8d])")
_NUMBER = re.compile(rb"-?\d+(?:\.\d+)?(?:e[+-]?\d+)?")


def _as_text(cell: re.Match[bytes]) -> bytes:
    is_quoted = cell[0].startswith(b'"')
    text = cell[0][1:-1] if is_quoted else cell[0]
    if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        return b'"\'%b"' % text
    # In many locales a semicolon would start a new cell.
    return b'"%b"' % text if re.search(rb"[;\t]", text) else cell[0]


def without_formulas(app: App) -> App:
    """Wrap `app` to defuse formulas in a CSV, each row of which Datasette sends as one message."""

    async def wrapped(scope: Event, receive: Receive, send: Send) -> None:
        is_csv = False

        async def defused(event: Event) -> None:
            nonlocal is_csv
            if event["type"] == "http.response.start":
                kinds = [v for n, v in event["headers"] if n.lower() == b"content-type"]
                is_table = any(kind.startswith((b"text/csv", b"text/plain")) for kind in kinds)
                is_csv = is_table and scope["path"].endswith(".csv")
            elif is_csv and event.get("body"):
                event = {**event, "body": _CELL.sub(_as_text, event["body"])}
            await send(event)

        await app(scope, receive, defused)

    return wrapped
