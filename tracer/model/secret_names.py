"""A name may show that its value is a secret. Every rule about the names of secrets is here."""

import re
from functools import lru_cache
from typing import Literal

type Secrecy = Literal["password", "key", "login", "doubtful"]
"""A person chooses a `password`, and a service issues a `key`. Under a `login` name there may also
be a setting, such as `credentials: "include"`, and under a `doubtful` one any data."""

STEMS = (
    *("pass", "pwd", "secret", "token", "key", "auth", "credential"),
    *("bearer", "jwt", "cookie", "connection"),
)
"""Every secret's name holds one of these, so a search for them finds all the candidates."""


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# These follow the word that matters, as in `API_KEY_PROD` and `password_confirmation`.
_TRAILING = _set(
    "again b base confirm confirmation dev hex live local new old plain plaintext primary prod "
    "production raw repeat secondary staging str string test text v value"
)
_LAST_WORDS: dict[str, Secrecy] = {
    **dict.fromkeys(_set("passcode passphrase passwd password passwords pwd secret"), "password"),
    **dict.fromkeys(_set("auth authorization bearer credential credentials jwt"), "login"),
    **dict.fromkeys(_set("cookie cookies key keys pass token"), "doubtful"),
}
# Some names run their words together, as `PGPASSWORD` and `apikey` do.
_RUN_TOGETHER = re.compile(r"(.+?)(password|passwd|secret|token|key)")
_ISSUED = _set("access api auth authorization bearer private secret")
_SURE_AFTER: dict[str, tuple[frozenset[str], Secrecy]] = {
    "key": (_ISSUED | _set("account encryption master signing subscription"), "key"),
    "keys": (_ISSUED, "key"),
    "token": (_ISSUED | _set("bot id oauth refresh security session"), "key"),
    "pass": (
        _set("admin auth database db email ftp mail mysql pg proxy redis root smtp ssh user"),
        "password",
    ),
}
_DATA_AFTER = {
    "key": _set(
        "cache config dedup dedupe file foreign group hash host idempotency issue item lookup "
        "object output partition primary project pub public publishable range record routing row "
        "s shard site sort storage unique"
    ),
    "token": _set(
        "bos cancellation change cls client continuation continue cursor delta end eos idempotency "
        "mask next pad page pagination paging prev previous progress resume resumption sep start "
        "stop sync unk"
    ),
    "pwd": _set("old"),
}
_FLAGS = _set("allow has is needs no require requires use")
_IN_A_QUERY = _set("hmac key sig signature")


def words_of(name: str) -> list[str]:
    """Split a name into words, alike for `awsSecretKey`, `AWS_SECRET_KEY` and `aws-secret-key`."""
    return [word.lower() for word in _WORD.findall(name)]


@lru_cache(maxsize=4096)
def secrecy(name: str) -> Secrecy | None:
    """Judge a name by its last word. The word before that tells `api_key` from `cache_key`."""
    words = words_of(name)
    if words[-2:] == ["connection", "string"]:
        return "login"
    while words and words[-1] in _TRAILING:
        words.pop()
    if not words or words[0] in _FLAGS or name == "PWD":
        return None
    last, before = words[-1], words[-2] if words[1:] else ""
    joined = last not in _LAST_WORDS and _RUN_TOGETHER.fullmatch(last)
    if joined:
        before, last = joined.groups()
    if last in _SURE_AFTER and before in _SURE_AFTER[last][0]:
        return _SURE_AFTER[last][1]
    if before in _DATA_AFTER.get(last, ()) or (last in ("key", "keys") and (joined or not before)):
        return None
    return "key" if last == "secret" and before else _LAST_WORDS.get(last)


def opens_access(name: str) -> bool:
    """Say whether a header or query field may hold a credential, as a bare `key` or `sig` does."""
    words = words_of(name)
    return bool(secrecy(name)) or (bool(words) and words[-1] in _IN_A_QUERY and not _is_data(words))


def _is_data(words: list[str]) -> bool:
    return len(words) > 1 and words[-2] in _DATA_AFTER.get(words[-1], ())
