"""A request as either server hands it over."""

from dataclasses import dataclass

from tracer.errors import FormatError
from tracer.model.body import Body
from tracer.model.exchange import Headers

CONTROL = "/_tracer/"


@dataclass
class Incoming:
    method: str
    target: str
    """The path and query on the gateway, or the whole URL of a request by proxy."""
    headers: Headers
    body: Body
    own_address: tuple[str, int]
    """The address that the client reached."""
    by_proxy_to: tuple[str, int] | None = None
    login: str | None = None
    """The user name that the client gave the proxy."""
    problem: FormatError | None = None
    """Why the body could not be read."""
