"""Large base64 content is kept once, in a file beside the recording that is named by its hash."""

import base64
import binascii
import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tracer.errors import FormatError, LimitError, TracerError, at
from tracer.formats import age_files
from tracer.model.jsonio import MAX_BODY_BYTES, TOO_LARGE, Json, JsonObject

SMALLEST = 8 * 1024
_BASE64 = re.compile(r"(?:data:[^,]{0,200};base64,)?[\w+/-]+={0,2}", re.ASCII)
_NAME = re.compile(r"media/([0-9a-f]{32})\.\w{1,8}")
_OF_A_DATABASE = (".db", ".db-wal", ".db-shm")
_SIGNATURES = {b"\x89PNG": ".png", b"\xff\xd8\xff": ".jpg", b"GIF8": ".gif", b"%PDF": ".pdf"}


def is_media(text: str) -> bool:
    return len(text) >= SMALLEST and _BASE64.fullmatch(text) is not None


def names_in(recording: bytes) -> set[str]:
    return {found[0] for found in _NAME.finditer(recording.decode(errors="replace"))}


def is_ours(name: str) -> bool:
    return bool(_NAME.fullmatch(f"media/{name.removesuffix(age_files.SUFFIX)}"))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _encode(content: bytes, url_safe: bool) -> str:
    return base64.b64encode(content, b"-_" if url_safe else None).decode()


def _decoded(value: str) -> tuple[bytes, str, JsonObject] | None:
    """Return a media text's content, its file's suffix and how to spell it again, or else None."""
    if not is_media(value):
        return None
    label, comma, encoded = value.rpartition(",")
    url_safe = "-" in encoded or "_" in encoded
    try:
        content = base64.urlsafe_b64decode(encoded)
    except binascii.Error:
        return None
    if _encode(content, url_safe) != encoded:
        return None
    suffix = next((s for start, s in _SIGNATURES.items() if content.startswith(start)), ".bin")
    marks = {"prefix": label + comma, "url_safe": url_safe}
    return content, suffix, {key: mark for key, mark in marks.items() if mark}


def _with_each_text(value: Json, change: Callable[[str], Json]) -> Json:
    """Return `value` with each text changed that is long enough to be media."""
    if isinstance(value, str):
        return change(value) if len(value) >= SMALLEST else value
    if isinstance(value, dict):
        return {key: _with_each_text(child, change) for key, child in value.items()}
    if isinstance(value, list):
        return [_with_each_text(child, change) for child in value]
    return value


def take_out(value: Json, files: dict[str, bytes]) -> Json:
    """Return `value` with its media moved into `files`."""

    def moved(text: str) -> Json:
        if not (found := _decoded(text)):
            return text
        content, suffix, marks = found
        files[name := f"media/{_digest(content)}{suffix}"] = content
        return {"$file": name, **marks}

    return _with_each_text(value, moved)


def bundled(answer: Json, files: dict[str, bytes]) -> Json:
    """Return an answer with its vectors or pieces of sound in one file, if it has more than one."""
    bundle, references = bytearray(), list[JsonObject]()

    def moved(text: str) -> Json:
        if not (found := _decoded(text)) or found[1] != ".bin":
            return text
        references.append({"$file": "", "at": len(bundle), "size": len(found[0]), **found[2]})
        bundle.extend(found[0])
        return references[-1]

    result = _with_each_text(answer, moved)
    if len(references) < 2:
        return answer
    files[name := f"media/{_digest(bytes(bundle))}.bin"] = bytes(bundle)
    for reference in references:
        reference["$file"] = name
    return result


def drop_unused(folder: Path) -> None:
    """Delete the media that no file in `folder` refers to. The caller holds the folder's lock."""
    own = folder / "media"
    if own.is_symlink() or not own.is_dir():  # What a link leads to may serve other folders too.
        return
    used: set[str] = set()
    for file in folder.iterdir():
        if file.is_file() and not file.name.endswith(_OF_A_DATABASE):
            try:
                used |= names_in(age_files.opened(file.read_bytes(), file))
            except (OSError, TracerError):
                return
    for file in own.iterdir():
        if is_ours(file.name) and f"media/{age_files.plain_name(file).name}" not in used:
            file.unlink()
    with suppress(OSError):
        own.rmdir()


def put_back(value: Json, folder: Path | None, known: dict[str, bytes]) -> Json:
    if isinstance(value, list):
        return [put_back(child, folder, known) for child in value]
    if not isinstance(value, dict):
        return value
    if "$file" not in value:
        return {key: put_back(child, folder, known) for key, child in value.items()}
    if (name := str(value["$file"])) not in known:
        known[name] = _read(folder, name) if folder else name.encode(errors="replace")
    content = known[name]
    if "at" in value:
        start, size = value["at"], value.get("size")
        is_a_range = type(start) is type(size) is int
        if not (is_a_range and (not folder or 0 <= start <= start + size <= len(content))):
            raise FormatError(f"`at` and `size` name no part of its media file {name}")
        content = content[start : start + size] if folder else b"%b %d" % (content, start)
    return str(value.get("prefix", "")) + _encode(content, bool(value.get("url_safe")))


def _read(folder: Path, name: str) -> bytes:
    if not (match := _NAME.fullmatch(name)):
        raise FormatError(f"{name[:80]!r} is not the name of a media file, which is media/HASH.EXT")
    path = age_files.on_disk(folder / name)
    if not path.is_file():
        raise FormatError(f"its media file {path} is missing. Was it committed with the recording?")
    if path.stat().st_size > MAX_BODY_BYTES:
        raise LimitError(f"{path}: {TOO_LARGE}")
    with at(f"its media file {path}"):
        content = age_files.read(path)
    if _digest(content) == match[1]:
        return content
    # Git converts the line endings of a file that looks like text.
    bare = content.replace(b"\r\n", b"\n")
    for original in (bare, bare.replace(b"\n", b"\r\n")):
        if _digest(original) == match[1]:
            return original
    raise FormatError(
        f"its media file {path} no longer has the hash in its name. "
        "If git changed its line endings, add `**/media/* binary` to .gitattributes"
    )
