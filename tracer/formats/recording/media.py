"""Large base64 content, kept once in files beside the recording and named by its hash."""

import base64
import binascii
import hashlib
import re
from pathlib import Path

from tracer.errors import FormatError, LimitError
from tracer.formats import sealing
from tracer.model.jsonio import MAX_BODY_BYTES, TOO_LARGE, Json

_SMALLEST = 8 * 1024
_BASE64 = re.compile(r"(?:data:[^,]{0,200};base64,)?[\w+/-]+={0,2}", re.ASCII)
_NAME = re.compile(r"media/([0-9a-f]{32})\.\w{1,8}")
_SIGNATURES = {b"\x89PNG": ".png", b"\xff\xd8\xff": ".jpg", b"GIF8": ".gif", b"%PDF": ".pdf"}


def is_media(text: str) -> bool:
    return len(text) >= _SMALLEST and _BASE64.fullmatch(text) is not None


def names_in(recording: bytes) -> set[str]:
    return {found[0] for found in _NAME.finditer(recording.decode(errors="replace"))}


def is_ours(name: str) -> bool:
    return bool(_NAME.fullmatch(f"media/{name.removesuffix(sealing.SUFFIX)}"))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _encode(content: bytes, url_safe: bool) -> str:
    return base64.b64encode(content, b"-_" if url_safe else None).decode()


def take_out(value: Json, files: dict[str, bytes]) -> Json:
    """`value` with its media moved into `files`."""
    if isinstance(value, dict):
        return {key: take_out(child, files) for key, child in value.items()}
    if isinstance(value, list):
        return [take_out(child, files) for child in value]
    if not (isinstance(value, str) and is_media(value)):
        return value
    label, comma, encoded = value.rpartition(",")
    url_safe = "-" in encoded or "_" in encoded
    try:
        content = base64.urlsafe_b64decode(encoded)
    except binascii.Error:
        return value
    if _encode(content, url_safe) != encoded:
        return value
    suffix = next((s for start, s in _SIGNATURES.items() if content.startswith(start)), ".bin")
    files[name := f"media/{_digest(content)}{suffix}"] = content
    marks = {"prefix": label + comma, "url_safe": url_safe}
    return {"$file": name, **{key: mark for key, mark in marks.items() if mark}}


def put_back(value: Json, folder: Path | None, known: dict[str, bytes]) -> Json:
    if isinstance(value, list):
        return [put_back(child, folder, known) for child in value]
    if not isinstance(value, dict):
        return value
    if "$file" not in value:
        return {key: put_back(child, folder, known) for key, child in value.items()}
    name = str(value["$file"])
    content = known.get(name) or known.setdefault(
        name, _read(folder, name) if folder else name.encode(errors="replace")
    )
    return str(value.get("prefix", "")) + _encode(content, bool(value.get("url_safe")))


def _read(folder: Path, name: str) -> bytes:
    if not (match := _NAME.fullmatch(name)):
        raise FormatError(f"{name[:80]!r} is not the name of a media file, which is media/HASH.EXT")
    path = sealing.on_disk(folder / name)
    if not path.is_file():
        raise FormatError(f"its media file {path} is missing. Was it committed with the recording?")
    if path.stat().st_size > MAX_BODY_BYTES:
        raise LimitError(f"{path}: {TOO_LARGE}")
    try:
        content = sealing.read(path)
    except FormatError as error:
        raise FormatError(f"its media file {path}: {error}") from None
    if _digest(content) != match[1]:
        raise FormatError(
            f"its media file {path} no longer has the hash in its name. "
            "If git changed its line endings, add `**/media/* binary` to .gitattributes"
        )
    return content
