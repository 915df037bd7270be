"""This module knows the spellings of dates and times, and what each may mean."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote_plus

DAY = 86400
EPOCH = date(1970, 1, 1).toordinal()

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_WEEKDAYS = "mon tue wed thu fri sat sun".split()  # noqa: SIM905
_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    r"|Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)\b"
)
WEEKDAY = r"(?:(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day|Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b"
TODAY = r"ay(?:(?<=oday) is|(?<=[Ww]eekday)|.?[Oo]f.?[Ww]eek)"
"""This pattern matches the end of the words after which a weekday is today's."""
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_TIME = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?P<second>:\d\d(?:[.,]\d{1,9})?)?"
    r"(?:[ \u202f]?(?P<half>[AaPp])(?:[Mm]\b|\.[Mm]\.))?"
    # After minutes alone, a dash starts the end of a range.
    r"(?P<offset>Z\b|(?: UTC| GMT| )?(?:\+|(?<=:\d\d:\d\d)-|(?<=\d{3})-|(?<=[ CT])-)"
    r"\d\d(?::?\d\d)?(?![\d:]))?"
    r"(?: (?P<zone>UTC|GMT|[A-Z]{1,3}[SDE]T|\([A-Z][A-Za-z ]{3,40} Time\))(?!\w))?"
    r"(?: m=[+-]\d{1,12}\.\d{1,9})?"
)
_ANY_TIME = re.sub(r"\?P<\w+>", "?:", _TIME)
_IN_URL = (
    r"\d\d%3A\d\d(?:%3A\d\d(?:\.\d{1,9})?)?(?:Z\b|%2B\d\d%3A\d\d|(?<=%3A..%3A..)-\d\d%3A\d\d)?"
)
_WHOLE_HOUR = r"(?<![\d:.])(1[0-2]|0?[1-9]) ?([AaPp])(?:[Mm]\b|\.[Mm]\.)"
_NO_COLON = r"[T_]([01]\d|2[0-3])-?([0-5]\d)(?![-_]?\d)"
_ANY_HOUR, _ANY_NO_COLON = (re.sub(r"\((?!\?)", "(?:", each) for each in (_WHOLE_HOUR, _NO_COLON))
_DATES = (
    r"\d{4}(?:[-/.]\d\d?[-/.]\d\d?|_\d\d_\d\d)"
    rf"(?:[T_]\d\d[-_]?\d\d[-_]?\d\d|{_ANY_NO_COLON}|(?:T|%20|\+){_IN_URL})?",
    r"\d\d?[-/.]\d\d?[-/.]\d{4}",
    r"\d\d?/\d\d?/\d\d|(?<![\w.])\d\d\.\d\d\.\d\d(?!\.\d)",
    r"\d{4}[年년] ?\d\d?[月월] ?\d\d?[日일](?: ?星期.)?(?: ?\d\d?[時时]\d\d?分(?:\d\d?秒)?)?",
    r"(?<![A-Za-z.])20\d\d[01]\d[0-3]\d"
    rf"(?:[T_-]?[0-2]\d[0-5]\d[0-5]\dZ?|{_ANY_NO_COLON})?(?![A-Za-z])",
    rf"{_MONTH}\.? +{_DAY},? (?:{_ANY_TIME} )?\d{{4}}",
    rf"{_DAY}(?: of)?[ /-]{_MONTH}\.?,?[ /-]\d{{4}}",
    rf"\d\d?-{_MONTH}-\d\d",
    rf"{_MONTH}\.? +{_DAY}\b|{_DAY}(?: of)? {_MONTH}",
)
CLOCK = (
    rf"(?<!\d)(?:(?:{WEEKDAY},? )?(?:{'|'.join(_DATES)})"
    rf"(?:(?:[T:]|,? | at )(?:{_ANY_TIME}|{_ANY_HOUR}))?"
    rf"(?:,? \({WEEKDAY}\)|(?:,|\. (?:It|Today) is)? {WEEKDAY})?"
    rf"|{_ANY_TIME}|{_MONTH},? \d{{4}}|(?:(?<=year is )|(?<=year: ))\d{{4}}"
    r"|(?:(?<=date\()|(?<=datetime\())\d{4}(?:, \d{1,6}){2,6}"
    rf"|(?<=datetime\.time\()\d\d?(?:, \d{{1,6}}){{1,3}}|{_IN_URL}|{_ANY_HOUR}"
    r"|(?<![\w.-])20\d\d-(?:0[1-9]|1[0-2])(?![\w-])"
    r"|(?<![\w.])[12]\d{9}(?:\d{3}){0,3}(?:\.\d{1,9})?(?!\w))(?!\d)"
)
_FRACTION = re.compile(r"(?<=[T ]\d\d:\d\d:\d\d\.)\d{3,9}(?=(?:Z|[+-]\d\d:\d\d)?\Z)")
_AS_USUAL = (
    (r"^(\d{4}), (\d+), (\d+), (\d+), (\d+).*", "{}-{}-{} {}:{:0>2}"),
    (
        r"^(\d{4})[-_]?(\d\d)[-_]?(\d\d)[T_-]?(\d\d)[-_]?(\d\d)[-_]?(\d\d)(Z?)",
        "{}-{}-{} {}:{}:{}{}",
    ),
    (r"^(\d\d?), (\d\d?), (\d\d?)(?:, \d+)?$", "{}:{:0>2}:{:0>2}"),
    (r"^(\d\d?), (\d\d?)$", "{}:{:0>2}"),
    (r"^(\d{4})(\d\d)(\d\d)", "{}-{}-{}"),
    (r"(\d+)[時时](\d+)分(?:\d+秒)?", " {}:{:0>2}"),
)


class Reading(NamedTuple):
    day: int | None = None
    """The day is counted from 1970. A month or a year is given as its first day."""
    time: int | None = None
    """The time is counted in seconds from midnight."""
    precision: int = 1
    offset: int | None = None
    zone: str | None = None
    vague: bool = False
    """A vague reading may be an appointment or a serial number, so counts only as the present."""


def readings(text: str, today: int) -> dict[str, Reading]:
    """Return what a match of `CLOCK` may mean, by its form: 03/04/2026 may be either way round.

    `today` supplies a missing year, and the week of a weekday that stands alone.
    """
    # No reading is finer than a second, and a replay makes many requests in one.
    return _readings(_FRACTION.sub("000", text), today)


@lru_cache(maxsize=4096)
def _readings(text: str, today: int) -> dict[str, Reading]:
    if re.fullmatch(r"\d{10}(\d{3})*(\.\d+)?", text):
        day, time = divmod(int(text[:10]), DAY)
        # Far from the present, such a number is more likely someone's telephone.
        return {"epoch": Reading(day, time, offset=0)} if abs(day - today) < 400 else {}
    text = unquote_plus(text) if "%" in text else text
    text, hours = re.subn(_WHOLE_HOUR, r"\1:00 \2M", text)
    for pattern, usual in _AS_USUAL:
        if found := re.search(pattern, text):
            text = text.replace(found[0], usual.format(*found.groups()))
    text, stamps = re.subn(rf"(\d+\D\d+\D\d+){_NO_COLON}", r"\1 \2:\3", text)
    of_the_day = Reading()
    if found := re.search(rf"(?<!\d){_TIME}", text):
        of_the_day, text = _time_of_day(found), text.replace(found[0], " ")
        if hours or stamps:
            of_the_day = of_the_day._replace(precision=3600 if hours else 60, vague=True)
        if of_the_day.time is None or not text.strip():
            return {} if of_the_day.time is None else {"time": of_the_day}
    named = re.search(WEEKDAY, text)
    weekday = _WEEKDAYS.index(named[0][:3].lower()) if named else None
    meanings: dict[str, Reading] = {}
    for form, *numbers in _dates(text, date.fromordinal(EPOCH + today)):
        with suppress(ValueError):
            if weekday in (None, (meant := date(*numbers)).weekday()):
                reading = of_the_day._replace(day=meant.toordinal() - EPOCH)
                meanings.setdefault(f"{form} time" if found else form, reading)
    return meanings


def _time_of_day(found: re.Match[str]) -> Reading:
    hour, minute, second = int(found["hour"]), int(found["minute"]), found["second"]
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"] in "Pp")
    if hour > 24 or minute > 59:
        return Reading()
    offset = 0 if found["offset"] else None
    if signed := re.search(r"([+-])(\d\d):?(\d*)", found["offset"] or ""):
        offset = int(f"{signed[1]}1") * (int(signed[2]) * 3600 + int(signed[3] or 0) * 60)
    time = hour * 3600 + minute * 60 + (int(second[1:3]) if second else 0)
    return Reading(None, time, 1 if second else 60, offset, found["zone"])


def _dates(text: str, today: date) -> Iterator[tuple[str, int, int, int]]:
    numbers = [int(number) for number in re.findall(r"\d+", text)]
    named = re.search(_MONTH, text)
    month = _MONTHS.index(named[0][:3].lower()) + 1 if named else 0
    match numbers:
        case []:
            for step in range(-3, 4):
                near = date.fromordinal(today.toordinal() + step)
                yield "weekday", near.year, near.month, near.day
        case [year] if year > 99:
            yield "month" if month else "year", year, month or 1, 1
        case [day]:
            for years in sorted((-1, 0, 1), key=lambda n: abs(12 * n + month - today.month)):
                yield "no year", today.year + years, month, day
        case [year, number] if year > 99:
            yield "month", year, number, 1
        case [day, year]:
            yield "named", year if year > 99 else year + 2000, month, day
        case [year, second, third] if year > 99:
            yield "year first", year, second, third
        case [first, second, year]:
            yield "month first", year if year > 99 else year + 2000, first, second
            yield "day first", year if year > 99 else year + 2000, second, first
