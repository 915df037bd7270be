"""In a login, or a secret store's answer, the place alone shows what is secret.

Every text in a stored secret is masked, but for fields such as `host`, `port` and `username`.
"""

import base64
import re
from collections.abc import Callable
from contextlib import suppress

from tracer.model import jsonio
from tracer.model.jsonio import Json
from tracer.protocols.services import Service
from tracer.redaction.masks import is_mask
from tracer.redaction.values import looks_random

_NAMES = (
    r"(?i:\w*(?:token|assertion|secret)|secret_?(?:access_?key|id)|access_?key_?id"
    r"|code|code_verifier|role_id|jwt|session(?:_?id|_?key)?|sid|ticket)"
)
_IN_A_FORM = re.compile(rf"((?:^|&){_NAMES}=)([^&]+)".encode())
_IN_XML = re.compile(rf"(<{_NAMES}>\s*)([^<\s]+)".encode())
_BARE = re.compile(rb'\s*"?([\w.+/-]+=*)"?\s*')
_IN_BASE64 = ("SecretBinary", "data")
# A program needs these to reach the server that the secret is for.
_SETTINGS = re.compile(
    r"(?i)(\w*_)?(host|port|engine|dbname|database|region|user|username|created_time|deletion_time)"
)

type Mask = Callable[[str], str]


def masked(service: Service, body: bytes, mask: Mask) -> bytes:
    """Return a body with each secret replaced. Its form stays, so that a client can read it."""

    def once(text: str) -> str:
        return text if is_mask(text) or not text else mask(text)

    def in_place(found: re.Match[bytes]) -> bytes:
        is_an_error = found[1].lower().startswith(b"<code>")
        return found[0] if is_an_error else found[1] + once(found[2].decode("latin-1")).encode()

    if isinstance(value := jsonio.loads_or_none(body), dict | list):
        clean = _outside(value, "", service, once)
        return body if clean == value else jsonio.dump_bytes(clean)
    if bare := _BARE.fullmatch(body):
        token = bare[1].decode()
        # A probe also answers with the name of a role.
        if len(token) >= 32 or (looks_random(token) and not service.is_a_probe):
            return body.replace(bare[1], once(token).encode())
    return _IN_XML.sub(in_place, _IN_A_FORM.sub(in_place, body))


def _outside(value: Json, key: str, service: Service, mask: Mask) -> Json:
    if key in service.holds:
        return _inside(value, key, mask)
    if isinstance(value, list):
        return [_outside(child, key, service, mask) for child in value]
    if isinstance(value, dict):
        if value.get("Type") in ("String", "StringList"):  # A parameter that is not encrypted.
            return value
        return {name: _outside(child, name, service, mask) for name, child in value.items()}
    is_named = isinstance(value, str) and re.fullmatch(_NAMES, key) and key.lower() != "code"
    return mask(value) if is_named and key not in ("SecretId", "NextToken") else value


def _inside(value: Json, key: str, mask: Mask) -> Json:
    if isinstance(value, list):
        return [_inside(child, "", mask) for child in value]
    if isinstance(value, dict):
        return {name: _inside(child, name, mask) for name, child in value.items()}
    if not isinstance(value, str) or _SETTINGS.fullmatch(key):
        return value
    if key in _IN_BASE64:
        with suppress(ValueError):
            plain = base64.b64decode(value, validate=True).decode("latin-1")
            return base64.b64encode(_inside(plain, "", mask).encode("latin-1", "replace")).decode()
    nested = jsonio.loads_or_none(value)
    return jsonio.dumps(_inside(nested, "", mask)) if isinstance(nested, dict) else mask(value)
