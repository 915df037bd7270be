"""These guards check the Host, the Origin and the token in front of an ASGI application."""

import re
from urllib.parse import unquote

from tracer.model.exchange import decoded_headers, header
from tracer.replay.reply import Reply
from tracer.server.access import NO_TOKEN, SESSION_PATH, Access, bearer_of, is_token
from tracer.server.asgi import App, Event, Receive, Send, adding_headers
from tracer.server.responses import respond
from tracer.settings import Settings

_WITH_A_TOKEN = re.compile(rf"{SESSION_PATH}([^/]*)/*(.*)", re.DOTALL)


def guarded(app: App, settings: Settings) -> App:
    access = Access(settings)

    async def checked(scope: Event, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await app(scope, receive, send)
        headers, own_address = decoded_headers(scope["headers"]), (scope.get("server") or [""])[0]
        onward = adding_headers(send, access.cors(headers))
        if reply := access.reply(scope.get("method", "GET"), headers, own_address):
            return await respond(reply, scope, receive, onward)
        return await app(scope, receive, onward)

    return checked


def behind_token(app: App, token: str) -> App:
    """Guard `app` with the printed URL's token. A browser that opens that URL gets a cookie."""

    async def checked(scope: Event, receive: Receive, send: Send) -> None:
        headers = decoded_headers(scope["headers"])
        # A browser sends a host's cookies to all its ports, where another Tracer may be.
        name = f"tracer-{scope['server'][1]}"
        cookies = re.findall(rf"(?:^|; *){name}=([^;]*)", header(headers, "cookie") or "")
        in_path = _WITH_A_TOKEN.fullmatch(scope["raw_path"].decode("latin-1"))
        given = [in_path[1]] if in_path else [*cookies, bearer_of(headers)]
        if not any(is_token(each, token) for each in given):
            refused = Reply(401, [("content-type", "text/plain")], [(0, NO_TOKEN.encode())])
            return await respond(refused, scope, receive, send)
        if not in_path:
            return await app(scope, receive, send)
        cookie = [("set-cookie", f"{name}={token}; Path=/; HttpOnly; SameSite=Lax")]
        path, query = "/" + in_path[2].lstrip("\\"), scope["query_string"].decode("latin-1")
        if "text/html" in (header(headers, "accept") or ""):
            # This takes the token out of the address bar, and so out of screenshots and links.
            location = ("location", f"{path}?{query}" if query else path)
            return await respond(Reply(302, [*cookie, location]), scope, receive, send)
        inner = {**scope, "path": unquote(path), "raw_path": path.encode("latin-1")}
        return await app(inner, receive, adding_headers(send, cookie))

    return checked
