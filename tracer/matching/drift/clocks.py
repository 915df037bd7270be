"""Dates and times in text, and whether one is a reading of the clock."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    r"|Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)\.?"
)
_WEEKDAY = r"(?:(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day|Mon|Tue|Wed|Thu|Fri|Sat|Sun)"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_ZONE = r"(?:Z| ?[+-]\d\d:?\d\d| (?:UTC|GMT|[A-Z]{1,2}[SDE]T)\b(?:[+-]\d\d:?\d\d)?)?"
_TIME_OF_DAY = r"\d\d?:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?:[ \u202f]?[AaPp][Mm]\b)?"
_TIME = _TIME_OF_DAY + _ZONE
_DATES = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?(?:[T_]\d\d-\d\d-\d\d)?",
    r"\d\d?[-/.]\d\d?[-/.]\d{4}",
    r"\d\d?/\d\d?/\d\d",
    r"\d{4}年\d\d?月\d\d?日(?: ?星期.)?",
    r"(?<![A-Za-z.])20\d\d[01]\d[0-3]\d(?:[T_-]\d{6}Z?)?(?![A-Za-z])",
    rf"{_MONTH} +{_DAY},? (?:{_TIME} )?\d{{4}}",
    rf"{_DAY}(?: of)?[ -]{_MONTH},?[ -]\d{{4}}",
)
CLOCK = (
    rf"(?<!\d)(?:(?:{_WEEKDAY},? )?(?:{'|'.join(_DATES)})(?:(?:T|,? | at ){_TIME})?"
    rf"(?:,? \({_WEEKDAY}\)|(?:,|\. (?:It|Today) is)? {_WEEKDAY}\b)?"
    # With no year, only the weekday tells today's date from one that is just mentioned.
    rf"|{_WEEKDAY},? (?:{_MONTH} {_DAY}|{_DAY} {_MONTH})"
    rf"|{_TIME_OF_DAY}|(?<![\w.])[12]\d{{9}}(?:\d{{3}}|\.\d{{1,9}})?(?!\w))(?!\d)"
)

_TIME_ONLY = re.compile(rf"(?<!\d){_TIME}")
_TWO_DAYS = 2 * 86400
_QUARTER_HOUR = 900
_SLACK = 300


def _seconds_of_day(text: str) -> int:
    hour, minute = map(int, re.findall(r"\d+", text)[:2])
    if half := re.search(r"([ap])m\b", text, re.IGNORECASE):
        hour = hour % 12 + 12 * (half[1].lower() == "p")
    return hour * 3600 + minute * 60


@lru_cache(maxsize=1024)
def _spans(text: str, year: int) -> list[tuple[float, float]]:
    """When `text` may mean. A date is a whole day, and 03/04 may be either way round."""
    if re.fullmatch(r"\d{10}(\.\d+)?|\d{13}", text):
        return [(float(text[:10]), float(text[:10]))]
    text = re.sub(r"^(\d{4})(\d\d)(\d\d).*", r"\1-\2-\3", text)
    time = _TIME_ONLY.search(text)
    text = _TIME_ONLY.sub(" ", text)
    numbers = [int(number) for number in re.findall(r"\d+", text)]
    if named := re.search(_MONTH, text):
        years = numbers[1:] or [year - 1, year, year + 1]
        dates = [(given, _MONTHS.index(named[0][:3].lower()) + 1, numbers[0]) for given in years]
    else:
        a, b, c = [*numbers, 0, 0, 0][:3]
        dates = [(a, b, c), (c % 2000 + 2000, a, b), (c % 2000 + 2000, b, a)]
    spans = []
    for date in dates:
        with suppress(ValueError):
            start = datetime(*date, tzinfo=UTC).timestamp()
            start += _seconds_of_day(time[0]) if time else 0
            spans.append((start, start + (0 if time else 86400)))
    return spans


def _is_near(text: str, moment: float) -> bool:
    return any(
        start - _TWO_DAYS <= moment <= end + _TWO_DAYS
        for start, end in _spans(text, datetime.fromtimestamp(moment, UTC).year)
    )


def _apart(first: float, second: float, period: int) -> float:
    return abs((first - second + period / 2) % period - period / 2)


def are_readings(old: str, recorded_at: float, new: str, now: float) -> bool:
    """Whether `old` told the time when it was recorded, and `new` tells it now."""
    if not (_TIME_ONLY.fullmatch(old) and _TIME_ONLY.fullmatch(new)):
        return _is_near(old, recorded_at) and _is_near(new, now)
    # Every time of day is within two days of now, so "at 15:00" must not pass for "at 16:00".
    # The new time must be the time here or in UTC. The recording's zone is unknown.
    then, here = _seconds_of_day(old) - recorded_at, _seconds_of_day(new) - now
    local = datetime.fromtimestamp(now).astimezone().utcoffset()
    zones = (0, local.total_seconds() if local else 0)
    return _apart(then, 0, _QUARTER_HOUR) <= _SLACK and any(
        _apart(here, zone, 86400) <= _SLACK for zone in zones
    )
