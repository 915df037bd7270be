"""This module reads the value in `NAME = value` and `name: value`, where it is data, not code."""

import re

from tracer.model.secret_names import STEMS, secrecy
from tracer.redaction.escapes import Span

_ASSIGNS = re.compile(
    r"(?P<quote>[\"'`]?)[\]*]{0,2}(?::[ \t]*[\w\[\]|. ]{1,40}?(?= = [\"']))?[ \t]*+"
    r"(?P<sign>:=|=>|=|:)(?![=:])(?:\*\*(?= ))?[ \t]*"
)
# Kubernetes, cloud APIs and HTML forms give a name and its value as two fields.
_HAS_A_VALUE = re.compile(
    r"(?:[\"'],\s{0,40}|[\"']?\s{1,40})[\"']?[Vv]alue(?P<quote>[\"']?)\s?(?P<sign>[:=])[ \t]*"
)
_SCHEMES = "Bearer|Basic|Token|ApiKey|Key|Bot"
# In `Token expired` and `Basic authentication is off`, no secret follows.
_SCHEME = re.compile(
    rf"(?i)(?:{_SCHEMES}) +(?=[a-z]*[\d_=+/-]|[a-z]{{16}})|Bearer (?=\w+(?:[\"']|\Z))"
)
_AFTER_A_SCHEME = re.compile(rf"(?i)\b(?:{_SCHEMES}) \Z")
# A text may be cut short, as a stream is.
_QUOTED = re.compile(r"[bru]?([\"'`])((?:(?!\1)[^\\\n]|\\.){1,8192}+)(?:\1|\\?\Z)")
_BARE = re.compile(r"(?:[^\s\"'`\\]|\\(?![\\\"nrtu])|(?<=\w\w)['\"](?=\w\w)){1,8192}+")
_STARTS_A_LINE = re.compile(r"(?:^\"*|\n|: ?\")[\s\d→|:>+#-]*(?:(?:export|set|ENV) +)?\Z")
_ENDS_A_LINE = re.compile(r"[ \t\r]*(?:\n|\Z|\"[,}\]])|[ \t]+#")
_PHRASE = re.compile(r"[a-z]+(?: [a-z]+){2,8}(?=[ \t\r]*(?:\n|\Z))")
_COOKIES = re.compile(r"[\w.-]+=[^\r\n\"'\\]+")
_NEXT_FIELD = re.compile(r"[&;,][\w .-]{1,40}=|</")
_EXPRESSION = re.compile(
    r"[(\[{<|>]|[!&*@-]{1,2}[A-Za-z_.]+\Z|\$?[A-Za-z_][\w.]*(?:[(\[<]|\?\.|::|->|\)[.(\[])"
    r"|![01]\b|/\^|\w+://|[\w.]+(?:\|\||&&|\?\?)|\w+Array\Z"
    r"|[A-Za-z_]+\d{0,2}(?:\.[A-Za-z_]+\d{0,2})+!?\Z"
)
_VARIABLE = re.compile(r"[^\W\d]+\d?|\d{1,3}")
_COMPOUND = re.compile(r"[A-Za-z][a-z]+(?:[A-Z][a-z]+)+|[A-Za-z]*_[A-Za-z_]*")
_TYPE_OR_CONSTANT = re.compile(
    r"(?:\w+\.)*[a-z]*(?:[A-Z]+[a-z]+\d*|[A-Z]+\d+){2,8}(?:\$\d)?|[A-Z]+(?:_[A-Z\d]+)+"
)
_WORDS = re.compile(r"[A-Za-z]+(?:[-/][A-Za-z]+)+")
_GOES_ON = re.compile(r",? [a-z(]")
_PUNCTUATION = ".,;:)]}>?&"


def past_scheme(text: str, at: int) -> int:
    """Return where the secret itself starts, after any word such as `Bearer`."""
    scheme = _SCHEME.match(text, at)
    return scheme.end() if scheme else at


def follows_a_scheme(text: str, at: int) -> bool:
    return bool(_AFTER_A_SCHEME.search(text, max(0, at - 8), at))


def quoted(text: str, at: int) -> Span | None:
    # In `input("Password: ") + "x"` the quote closes a string.
    if not (found := _QUOTED.match(text, at)) or found[2][0] in "),;}] \t":
        return None
    return min(past_scheme(text, found.start(2)), found.end(2)), found.end(2)


def word(text: str, at: int) -> Span | None:
    """Return the span of an unquoted value in the middle of a line, less what follows it there."""
    if not (found := _BARE.match(text, at)):
        return None
    value = _NEXT_FIELD.split(found[0], maxsplit=1)[0]
    is_a_prefix = len(value) < 3 and text[found.end() : found.end() + 1] in ("'", '"')
    if is_a_prefix or value.endswith("...") or _EXPRESSION.match(value.rstrip(_PUNCTUATION)):
        return None
    return at, at + len(value.rstrip(_PUNCTUATION))


def value_of(name: str, text: str, start: int, end: int) -> Span | None:
    """Return the span of the value assigned to the name that stands from `start` to `end`."""
    if not (sign := _HAS_A_VALUE.match(text, end) or _ASSIGNS.match(text, end)):
        return None
    at = sign.end()
    # What JSON has without quotes is no text, and a placeholder there would break it.
    if (span := quoted(text, at)) or (sign["quote"] == '"' and sign["sign"] == ":"):
        return span
    if "cookie" in name.lower() and (cookies := _COOKIES.match(text, at)):
        return cookies.span()
    if not (span := word(text, past_scheme(text, at))):
        return None
    is_plain = _VARIABLE.fullmatch(value := text[slice(*span)])
    if span[0] > at:
        return span
    is_shell = sign[0] == "=" and (name.isupper() or name.startswith("--"))
    is_a_password = secrecy(name) == "password"
    if not (is_shell or is_a_password) and _is_named_for_its_job(value, _TYPE_OR_CONSTANT):
        return None
    if sign.re is _HAS_A_VALUE or _STARTS_A_LINE.search(text[max(0, start - 40) : start]):
        whole = _BARE.match(text, at)
        if whole and _ENDS_A_LINE.match(text, whole.end()) and not _NEXT_FIELD.search(whole[0]):
            if is_plain and not is_shell and _is_code(name, sign["sign"], value, whole[0], text):
                return None
            return span if whole[0][-1] in ",;" else whole.span()
        if is_a_password and sign["sign"] == ":" and (phrase := _PHRASE.match(text, at)):
            return phrase.span()
    is_a_field = sign[0] == "=" and text[start - 1 : start] in ("?", "&", ";")
    ends_in_a_digit = value[-1:].isdigit() and not value.isdigit()
    if _WORDS.fullmatch(value) and sign["sign"] == ":" and _GOES_ON.match(text, span[1]):
        return None
    if is_plain and (secrecy(value) or not (is_shell or is_a_field or ends_in_a_digit)):
        return None
    return span


def _is_named_for_its_job(value: str, form: re.Pattern[str]) -> bool:
    has_a_stem = len(value) < 80 and any(stem in value.lower() for stem in STEMS)
    return has_a_stem and bool(form.fullmatch(value))


def _is_code(name: str, sign: str, value: str, whole: str, text: str) -> bool:
    """Say whether a word that ends its line is a variable or a type, and not a weak password."""
    if value != whole or value.isdigit() or name.startswith(("self.", "this.", "cls.")):
        return True
    if _is_named_for_its_job(value, _COMPOUND):
        return sign != ":" or value[0].isupper() or "_" not in value
    if sign == ":" or value[-1].isdigit():
        return False
    # A variable is also set or used somewhere else.
    return text.count(value) > text.count(f"= {value}") + text.count(f"={value}")
