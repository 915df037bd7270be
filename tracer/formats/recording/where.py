"""A step's surroundings, which a recording has among the headers of its request."""

from tracer.model.exchange import Exchange, Headers, Surroundings

_ZONE = "x-tracer-zone"
_FOLDER = "x-tracer-folder-"


def as_headers(exchange: Exchange) -> dict[str, str]:
    around = exchange.shareable_surroundings() or Surroundings()
    folders = {_FOLDER + role: folder for role, folder in around.folders.items()}
    return {_ZONE: around.zone, **folders} if around.zone else folders


def from_headers(headers: dict[str, str]) -> tuple[Headers, Surroundings | None]:
    """The headers that were sent, and what the others say."""
    sent = [pair for pair in headers.items() if not pair[0].startswith((_ZONE, _FOLDER))]
    folders = {
        n.removeprefix(_FOLDER): v for n, v in headers.items() if n.startswith(_FOLDER) and v
    }
    told = len(sent) < len(headers)
    return sent, Surroundings(zone=headers.get(_ZONE), folders=folders) if told else None
