"""The proxy and the bare ASGI application both hand a request to the gateway in this form."""

from dataclasses import dataclass

from tracer.errors import FormatError
from tracer.model.body import Body
from tracer.model.exchange import Headers

CONTROL = "/_tracer/"


@dataclass
class Incoming:
    method: str
    target: str
    """The target is the path and query on the gateway, or the whole URL of a request by proxy."""
    headers: Headers
    body: Body
    own_address: tuple[str, int]
    """The client reached Tracer at this address."""
    by_proxy_to: tuple[str, int] | None = None
    login: str | None = None
    """The client gave the proxy this user name."""
    is_two_way: bool = False
    """The client waits for an answer before it sends the rest, and no protocol says where."""
    problem: FormatError | None = None
    """This error says why the body could not be read."""
