"""The HTTP API under /_tracer/ takes and gives JSON, and reports each error as a message."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from urllib.parse import unquote

from pydantic import ValidationError
from starlette.routing import Match, Route

from tracer.errors import NoSessionError, TracerError, explain
from tracer.model import jsonio
from tracer.model.exchange import header
from tracer.model.jsonio import JsonObject
from tracer.replay.reply import Reply
from tracer.server.access import urls_of
from tracer.server.listeners import address
from tracer.server.request import CONTROL, Incoming
from tracer.sessions.session import Session


class RefusedError(TracerError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class ControlRequest:
    """Each handler of the control API is given its request in this form."""

    incoming: Incoming
    session: Callable[[], Session]
    """This returns the session that the request's URL, header or proxy login names."""
    id: str
    """This is the session's id or the port in the route's path, or empty if it has none."""
    name: str | None
    """The request's `session` is found by this name."""

    def urls_of(self, name: str | None) -> tuple[str, str]:
        """Return the URLs of a session's gateway and of its proxy."""
        # Behind a container's port mapping, only the client knows how it reaches this server.
        host = header(self.incoming.headers, "host")
        host = host or address(*self.incoming.own_address[:2]).split("/")[2]
        return urls_of(f"http://{host}", name)

    @property
    def body(self) -> JsonObject:
        if self.incoming.problem:
            raise self.incoming.problem
        body = self.incoming.body.parsed() if self.incoming.body else {}
        if not isinstance(body, dict):
            raise TracerError("The body should be a JSON object.")
        return body


type DescribeAccess = Callable[
    [str, str, Session, Mapping[str, str], Mapping[str, str]], JsonObject
]
"""This says how to lead a process to a session, given the gateway's URL, the proxy's, the session,
the server's environment and what the client told of its own."""

type Handler = Callable[[ControlRequest], Awaitable[JsonObject | Reply]]


def json_reply(status: int, value: JsonObject) -> Reply:
    return Reply(status, [("content-type", "application/json")], [(0, jsonio.dump_bytes(value))])


class Control:
    """The control API serves `routes`, each named `METHOD path`, and an index that adds `about`."""

    def __init__(self, routes: Mapping[str, Handler], about: JsonObject | None = None) -> None:
        self._about = about or {}
        self._routes = []
        for name, handler in {"GET ": self._index, **routes}.items():
            method, _, path = name.partition(" ")
            title = f"{method} {CONTROL}{path.format(ID='ID')}"
            self._routes.append(Route(CONTROL + path, handler, methods=[method], name=title))

    async def _index(self, asked: ControlRequest) -> JsonObject:
        names = [route.name for route in self._routes]
        return {"routes": names, "version": version("tracer-proxy"), **self._about}

    async def answer(
        self, request: Incoming, target: str, name: str | None, session: Callable[[], Session]
    ) -> Reply:
        path = CONTROL + unquote(target.partition("?")[0]).removeprefix(CONTROL).rstrip("/")
        scope = {"type": "http", "method": request.method, "path": path}
        try:
            for route in self._routes:
                match, found = route.matches(scope)
                if match is Match.FULL:
                    id = found["path_params"].get("ID", "")
                    answer = await route.endpoint(ControlRequest(request, session, id, name))
                    return answer if isinstance(answer, Reply) else json_reply(200, answer)
            raise RefusedError(404, f"There is no such route. GET {CONTROL} lists them.")
        except ValidationError as error:
            return json_reply(400, {"error": {"message": explain(error)}})
        except TracerError as error:
            status = 404 if isinstance(error, NoSessionError) else getattr(error, "status", 400)
            return json_reply(status, {"error": {"message": str(error)}})
