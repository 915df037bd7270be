"""A file may be encrypted with age. `NAME` and `NAME.age` are one file to the rest of Tracer."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tracer import keys
from tracer.errors import FormatError, LockedError, NotStoredError, TracerError
from tracer.formats.atomic import replace_file
from tracer.settings import Settings

SUFFIX = ".age"
_OPENINGS = (b"age-encryption.org/", b"-----BEGIN AGE ENCRYPTED FILE")


def plain_name(path: Path) -> Path:
    return path.with_suffix("") if path.suffix == SUFFIX else path


def sealed_name(path: Path) -> Path:
    return path.with_name(plain_name(path).name + SUFFIX)


def on_disk(path: Path) -> Path:
    """Return whichever of the plain and the encrypted name exists, or else `path`."""
    names = (sealed_name(path), path, plain_name(path)) if path.name else ()
    return next((name for name in names if name.is_file()), path)


def existing(name: str) -> Path | None:
    """Return the file or folder that the user means, if there is one."""
    return next((Path(each) for each in (name, name + SUFFIX) if os.path.exists(each)), None)


@contextmanager
def or_missing_file(name: str) -> Iterator[None]:
    """Turn a failed look-up of a path-like name, which may name a session, into a missing file."""
    try:
        yield
    except NotStoredError:
        if Path(name).suffix or Path(name).parts[1:]:
            raise FormatError(f"{name}: No such file or directory") from None
        raise


def _opened(path: Path) -> bytes:
    return opened(path.read_bytes(), path)


def opened(content: bytes, path: Path) -> bytes:
    """Decrypt what is encrypted by name or by content, as git gives a `textconv` any name."""
    if path.suffix != SUFFIX and not content.startswith(_OPENINGS):
        return content
    identities, age = keys.identities(f"{path} is encrypted"), keys.library("pyrage")
    try:
        return bytes(age.decrypt(content, identities))
    except age.DecryptError as error:
        if "No matching keys" in str(error):
            raise keys.wrong_key(path) from None
        raise FormatError(_why_not(content)) from None


def _why_not(content: bytes) -> str:
    if not content:
        return "it is empty."
    if content.startswith(b"version https://git-lfs"):
        return "it is a pointer of Git LFS. Fetch the file with `git lfs pull`."
    if content.startswith(b"{"):
        return f"it is not encrypted. Take {SUFFIX} off its name."
    damaged = "it is damaged, and does not decrypt."
    if b"\r\n" in content[:30]:
        return (
            f"{damaged} Git may have changed its line endings: add `*.age binary` to .gitattributes"
        )
    if content.endswith(b"\n"):
        return f"{damaged} An editor or a hook may have changed its white space."
    return damaged


def read(path: Path) -> bytes:
    content, plain = _opened(found := on_disk(path)), plain_name(path)
    # A conversion that was killed leaves both, alike.
    if found != plain and plain.is_file() and _opened(plain) != content:
        raise TracerError(f"{plain} and {found} differ. Delete the one that is out of date.")
    return content


def recipients(settings: Settings) -> list[Any]:
    own, age = keys.identities("Tracer is to encrypt")[0].to_public(), keys.library("pyrage")
    others = []
    for text in dict.fromkeys(settings.recipients):
        try:
            others.append((age.ssh if text[:4] == "ssh-" else age.x25519).Recipient.from_str(text))
        except age.RecipientError:
            raise LockedError(f"recipients: {text[:20]}… is not a valid public key.") from None
    return [own, *others]


def encrypted(content: bytes, settings: Settings) -> bytes:
    readers = recipients(settings)
    return bytes(keys.library("pyrage").encrypt(content, readers))


def seal(path: Path, content: bytes, settings: Settings, **how: Any) -> None:
    _replace_twin(plain_name(path), sealed_name, encrypted(content, settings), **how)


def unseal(path: Path, content: bytes) -> None:
    _replace_twin(sealed_name(path), plain_name, content, private=True)


def _replace_twin(old: Path, renamed: Callable[[Path], Path], content: bytes, **how: Any) -> None:
    """Write a file under its other name, and remove the old one. A link's target goes along."""
    new, target = renamed(old), old.resolve()
    if old.is_symlink():
        replace_file(renamed(target), content, **how)
        new.unlink(missing_ok=True)
        is_absolute, folder = old.readlink().is_absolute(), old.parent.resolve()
        new.symlink_to(renamed(target) if is_absolute else os.path.relpath(renamed(target), folder))
        if renamed(target) != target:
            target.unlink(missing_ok=True)
    else:
        replace_file(new, content, **how)
    old.unlink(missing_ok=True)


def is_to_be_sealed(path: Path, settings: Settings) -> bool:
    """Say whether to encrypt a file. One that is encrypted stays so, whatever the setting says."""
    return settings.encrypt or on_disk(path).suffix == SUFFIX


def write(path: Path, content: bytes, sealed: bool, settings: Settings, **how: Any) -> bool:
    """Write a file and say whether it changed. Plain text is compared, as encrypted bytes vary."""
    if not sealed:
        return replace_file(path, content, **how)
    with suppress(FileNotFoundError, FormatError):
        if _opened(sealed_name(path)) == content and not plain_name(path).exists():
            return False
    seal(path, content, settings, **how)
    return True
