"""The value under a secret's name may be a secret, or may only stand for one or talk about one."""

import re

from tracer.model.secret_names import secrecy, words_of
from tracer.redaction.shapes import reads_as_words

_REFERENCE = re.compile(
    r"\$(?:[A-Z_][A-Z\d_]*|[a-z_]+|env:\w+|\d|\(.*)|.*(?:\$\{|\{\{|<%|#\{).*|(?:\W?%(?:\(\w+\))?[sr])+"
    r"|%\w+%|.*\{[\w.!()\[\]'\"]*\}.*|<[^<>]*>|\[[A-Za-z _-]*\]|[\W_]*|.*(?:\*{3}|\.{3}|…|•).*"
    r"|(?i:(?:[a-z]+[-_])*x{3,}|(?:your|insert|enter|replace)[-_ ].*|.*[-_ ]here)"
    r"|.*REDACTED.*|(?:os\.environ|process\.env|env|var|secrets|op|urn|vault)[.:/].*"
    r"|(?:~|\.{1,2})?(?:/[a-z_.][\w.-]*){2,}|[A-Za-z]:\\.*",
    re.DOTALL,
)
_WORDS_OF_CODE = frozenset(
    """
    any array basic bearer bool boolean buffer bytes char dict digest disabled empty enabled false
    float hidden int integer list masked missing n/a nil no none null number object off on optional
    required self set str string text this true undefined unknown unset varchar yes
    """.split()  # noqa: SIM905
)
_WORDS_OF_PROSE = frozenset(
    """
    a an and are argument as at be by can cannot flag for from has if in incorrect invalid is it
    may must not of option or should that the then this to too used was when which will with you
    your
    """.split()  # noqa: SIM905
)
# People really use these, but a text is full of them for other reasons.
_EVERYDAY = frozenset(
    """
    administrator changeme database default development docker example localhost minioadmin mongodb
    oracle password postgres postgresql production rabbitmq secret testing ubuntu
    """.split()  # noqa: SIM905
)
_RANDOM = re.compile(
    r"(?=.*[\d-])[\w+/=.~:%|!$@#*-]{12,}|(?!(?:[A-Za-z][a-z]{2,14}+)++\Z)[A-Za-z]{20,}"
)
_COOKIE = re.compile(r"(?:^|; ?)[\w.-]+=([^;]+)")
_NO_NAME = re.compile(r"[:=]|\d{3}")
_ADDRESS = re.compile(r"\w+://|arn:")
_VARIABLE = re.compile(r"[A-Z]+(?:_[A-Z]+)+")
_SHORTEST_DISTINCT, _SURELY_DISTINCT = 6, 16


def looks_random(value: str) -> bool:
    return bool(_RANDOM.fullmatch(value)) and not (reads_as_words(value) or _ADDRESS.match(value))


def is_distinct(value: str) -> bool:
    """Say whether a secret is unlike ordinary words, so that any repeat must be the secret."""
    if len(value) >= _SURELY_DISTINCT:
        return True
    return len(value) >= _SHORTEST_DISTINCT and not re.fullmatch(r"[A-Za-z _-]+|[\d.]+", value)


def is_rare(password: str) -> bool:
    """Say whether a password is worth masking wherever it turns up, though it may be a word."""
    return len(password) >= _SHORTEST_DISTINCT and password.lower() not in _EVERYDAY


def is_prose(value: str) -> bool:
    words = value.lower().rstrip(".:!?").split()
    return any(word in _WORDS_OF_PROSE or (words[1:] and secrecy(word)) for word in words)


def is_reference(value: str) -> bool:
    """Say whether a value is a stand-in, as `${DB_PASSWORD}`, `<your key>`, `****` or a mask is."""
    return bool(_REFERENCE.fullmatch(value[:200]))


def _repeats(name: str, value: str) -> bool:
    """Say whether a label or constant repeats its name, as in `ACCESS_TOKEN = "access_token"`."""
    words = [] if any(map(str.isdigit, value)) else words_of(value[:100])
    is_a_label = len(words) > 1 or value.istitle()
    return is_a_label and bool(words) and words == words_of(name)[-len(words) :]


def is_secret(name: str, value: str) -> bool:
    if not (kind := secrecy(name)) or is_reference(value) or value.lower() in _WORDS_OF_CODE:
        return False
    if (_VARIABLE.fullmatch(value) and secrecy(value)) or (" " in value and is_prose(value)):
        return False
    if _repeats(name, value):
        return False
    if kind == "doubtful":
        cookies = _COOKIE.findall(value) if "cookie" in name.lower() else []
        return any(map(is_distinct, cookies)) if cookies else looks_random(value)
    if kind == "login":
        return looks_random(value) or (is_distinct(value) and bool(_NO_NAME.search(value)))
    return kind == "password" or len(value) > 2
