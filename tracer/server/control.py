"""The HTTP API under /_tracer/: JSON in and out, and each error as a message."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from urllib.parse import unquote

from pydantic import ValidationError
from starlette.routing import Route, Router

from tracer.errors import NoSessionError, TracerError, explain
from tracer.model import jsonio
from tracer.model.jsonio import JsonObject
from tracer.replay.reply import Reply
from tracer.server.asgi import App, Event, Receive, Send
from tracer.server.gateway import CONTROL, Incoming
from tracer.server.sending import respond
from tracer.sessions.session import Session


class RefusedError(TracerError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class Order:
    """A request to the control API."""

    request: Incoming
    session: Callable[[], Session]
    """The one that its URL, its header or its proxy login names."""
    id: str
    """The one that its path names."""

    @property
    def body(self) -> JsonObject:
        if self.request.problem:
            raise self.request.problem
        body = jsonio.loads(self.request.body) if self.request.body else {}
        if not isinstance(body, dict):
            raise TracerError("The body should be a JSON object.")
        return body


type Handler = Callable[[Order], Awaitable[JsonObject | Reply]]


def json_reply(status: int, value: JsonObject) -> Reply:
    return Reply(status, [("content-type", "application/json")], [(0, jsonio.dump_bytes(value))])


class _Endpoint:
    def __init__(self, handler: Handler) -> None:
        self._handler = handler

    async def __call__(self, scope: Event, receive: Receive, send: Send) -> None:
        order = Order(
            scope["request"], scope["session"], scope.get("path_params", {}).get("ID", "")
        )
        try:
            answer = await self._handler(order)
            reply = answer if isinstance(answer, Reply) else json_reply(200, answer)
        except ValidationError as error:
            reply = json_reply(400, {"error": {"message": explain(error)}})
        except TracerError as error:
            status = 404 if isinstance(error, NoSessionError) else getattr(error, "status", 400)
            reply = json_reply(status, {"error": {"message": str(error)}})
        await respond(reply, scope, receive, send)


async def _no_such_route(order: Order) -> JsonObject:
    raise RefusedError(404, f"There is no such route. GET {CONTROL} lists them.")


class Control:
    """Serves `routes`, each named as `METHOD path`, and an index that also tells `about`."""

    def __init__(self, routes: Mapping[str, Handler], about: JsonObject | None = None) -> None:
        handlers = {"GET ": self._index, **routes}
        self._about = about or {}
        self._names = [name.replace(" ", f" {CONTROL}") for name in handlers]
        listed = [
            Route(name.split()[1], _Endpoint(handler), methods=name.split()[:1])
            for name, handler in zip(self._names, handlers.values(), strict=True)
        ]
        unknown = _Endpoint(_no_such_route)
        self._router = Router([*listed, Route("/{rest:path}", unknown)], False, unknown)

    async def _index(self, order: Order) -> JsonObject:
        routes = [name.replace("{ID}", "ID") for name in self._names]
        return {"routes": routes, "version": version("tracer-proxy"), **self._about}

    def answering(self, request: Incoming, target: str, session: Callable[[], Session]) -> App:
        path = CONTROL + unquote(target.partition("?")[0]).removeprefix(CONTROL).rstrip("/")
        own = {"path": path, "request": request, "session": session}
        return lambda scope, receive, send: self._router({**scope, **own}, receive, send)
