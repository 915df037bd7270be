"""This module finds the personal data that `redact_kinds` names. Libraries load on first use."""

import re
from collections.abc import Callable, Iterator
from functools import partial

from tracer.redaction.escapes import Span

# Chinese, Japanese and Korean put no space around an address, so their letters end it.
_LETTER = r"A-Za-z0-9\u00c0-\u052f"
_LOCAL = rf"[{_LETTER}_.%+-]"
_EMAIL = re.compile(
    rf"(?<!{_LOCAL}){_LOCAL}++(?:'{_LOCAL}++)?@(?!\dx\.)(?:[{_LETTER}-]{{1,63}}\.){{1,8}}"
    r"[A-Za-z\u00c0-\u052f]{2,24}"
)
_START, _END = r"(?<![A-Za-z0-9])(?<!\d[.-])", r"(?![A-Za-z0-9]|\.\d)"
_GAP = r"[ \u00a0-]"
_CARD = rf"[2-6]\d{{3}}(?:\d{{9,15}}|(?:{_GAP}\d{{3,6}}){{2,4}})"
_IBAN = r"[A-Za-z]{2}\d\d(?:[ \u00a0]?[A-Za-z0-9]{4}){2,7}(?:[ \u00a0]?[A-Za-z0-9]{1,4})?"
_PHONE = (
    r"\+[1-9](?:[ \u00a0().-]{0,2}\d){6,16}"
    r"|(?:1[ .-])?(?:\([2-9]\d\d\) ?|[2-9]\d\d[ .-])\d{3}[ .-]\d{4}"
)
_GROUP = re.compile(r"[A-Za-z0-9]+")


def _is_card(text: str) -> bool:
    from stdnum import luhn

    digits = re.sub(r"\D", "", text)
    return 13 <= len(digits) <= 19 and bool(luhn.is_valid(digits))


def _is_iban(text: str) -> bool:
    from stdnum import iban

    return len(text) >= 15 and bool(iban.is_valid("".join(text.split()), check_country=False))


def _is_phone(text: str) -> bool:
    import phonenumbers

    try:
        reason = phonenumbers.is_possible_number_with_reason(phonenumbers.parse(text, "US"))
    except phonenumbers.NumberParseException:
        return False
    return reason == phonenumbers.ValidationResult.IS_POSSIBLE


def _checked(shape: str, is_valid: Callable[[str], bool], text: str) -> Iterator[Span]:
    """Yield the valid numbers. A shape may take in too much, so its last groups go one by one."""
    for match in re.finditer(rf"{_START}(?=({shape}){_END})", text, re.ASCII):
        ends = [group.end() for group in _GROUP.finditer(match[1])]
        if length := next((end for end in reversed(ends) if is_valid(match[1][:end])), 0):
            yield match.start(), match.start() + length


def _emails(text: str) -> Iterator[Span]:
    return (match.span() for match in _EMAIL.finditer(text if "@" in text else ""))


KINDS: dict[str, Callable[[str], Iterator[Span]]] = {
    "email": _emails,
    "phone": partial(_checked, _PHONE, _is_phone),
    "card": partial(_checked, _CARD, _is_card),
    "iban": partial(_checked, _IBAN, _is_iban),
}
