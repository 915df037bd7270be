"""Reading exchanges from a file in any format that Tracer knows."""

from pathlib import Path
from urllib.parse import urlsplit

from tracer.errors import FormatError, LimitError
from tracer.formats import har
from tracer.model import jsonio
from tracer.model.exchange import Exchange

SUFFIXES = (".har",)
_LAST_SECOND = 253_402_214_400


def read_file(path: Path) -> list[Exchange]:
    """The file's exchanges, oldest first, and not yet redacted."""
    try:
        exchanges = _parse(path)
        for number, exchange in enumerate(exchanges, 1):
            _check(number, exchange)
    except OSError as error:
        raise FormatError(f"{path}: {error.strerror or error}") from None
    except FormatError as error:
        raise type(error)(f"{path}: {error}") from None
    return sorted(exchanges, key=lambda exchange: exchange.started_at)


def _parse(path: Path) -> list[Exchange]:
    document = jsonio.loads(path.read_bytes())
    if har.is_har(document):
        return har.read(document)
    raise FormatError("not a HAR file: it has no `log`")


def _check(number: int, exchange: Exchange) -> None:
    if max(len(exchange.request_body), len(exchange.response_body)) > jsonio.MAX_BODY_BYTES:
        raise LimitError(f"exchange {number}: {jsonio.TOO_LARGE}")
    if not 0 <= exchange.started_at < _LAST_SECOND:
        raise FormatError(f"exchange {number} has a date before 1970 or after 9999")
    try:
        urlsplit(exchange.url)
    except ValueError:
        raise FormatError(f"exchange {number} has a URL that cannot be read") from None


def files_in(path: Path) -> list[Path]:
    """The file itself, or the files in and below a folder that Tracer may be able to read."""
    if not path.is_dir():
        return [path]
    found = sorted(item for item in path.rglob("*") if item.name.lower().endswith(SUFFIXES))
    if not found:
        raise FormatError(f"{path} holds no file that ends in {', '.join(SUFFIXES)}")
    return found
