"""A recording keeps a step's surroundings among the headers of its request."""

from tracer.model.exchange import Exchange, Headers, Surroundings

_ZONE = "x-tracer-zone"
_FOLDER = "x-tracer-folder-"


def as_headers(exchange: Exchange) -> dict[str, str]:
    around = exchange.shareable_surroundings() or Surroundings()
    folders = {_FOLDER + role: folder for role, folder in around.folders.items()}
    return {_ZONE: around.zone, **folders} if around.zone else folders


def from_headers(headers: dict[str, str]) -> tuple[Headers, Surroundings | None]:
    """Return the headers that were really sent, and the surroundings that the others describe."""
    sent = [pair for pair in headers.items() if not pair[0].startswith((_ZONE, _FOLDER))]
    given = (name for name in headers if name.startswith(_FOLDER) and headers[name])
    folders = {name.removeprefix(_FOLDER): headers[name] for name in given}
    told = len(sent) < len(headers)
    return sent, Surroundings(zone=headers.get(_ZONE), folders=folders) if told else None
