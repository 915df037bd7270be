"""This module decides whether a date or time moved as far as the clock did."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, tzinfo
from functools import cached_property
from itertools import product
from typing import NamedTuple

from tracer.matching.drift.datetimes import DAY, EPOCH, Reading, readings

_HOUR = 3600
_SLACK = 180
_QUARTER = 900
_JUST_READ = 30
_FAR_OFF = 3 * 10**10
"""Windows knows no moment past the year 3000."""
_MOST_DAYS_OFF = 5
"""No zones and no slack let a date's distance from the clock change by more than this."""
_OFFSETS = [
    *range(-12 * _HOUR, 15 * _HOUR, _HOUR),
    *(int(hours * _HOUR) for hours in (-3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 9.5, 10.5)),
]


class _Frame(NamedTuple):
    """A frame holds what the clock on one wall showed then, and what one shows now."""

    then: float
    now: float
    zones: tuple[tzinfo, tzinfo] | None = None

    @property
    def days(self) -> int:
        return int(self.now // DAY - self.then // DAY)

    def are_today(self, old: Reading, new: Reading) -> bool:
        """Say whether each reading is its own day's date, perhaps read just before midnight."""
        then, now = ((at // DAY, (at - _HOUR) // DAY) for at in (self.then, self.now))
        return old.day in then and new.day in now


def _offset(moment: float, zone: tzinfo) -> float:
    if zone is UTC:
        return 0
    ahead = datetime.fromtimestamp(min(max(0, moment), _FAR_OFF), zone).utcoffset()
    return ahead.total_seconds() if ahead else 0


def _name(moment: float, zone: tzinfo) -> str | None:
    return datetime.fromtimestamp(moment, zone).tzname()


def _seconds(reading: Reading) -> int:
    return (reading.day or 0) * DAY + (reading.time or 0)


def _length(first: Reading, last: Reading) -> float:
    """Return the seconds between two readings, the shorter way round for times of day."""
    seconds = _seconds(last) - (last.offset or 0) - _seconds(first) + (first.offset or 0)
    return (seconds + DAY / 2) % DAY - DAY / 2 if first.day is None else seconds


def _months(day: float | None) -> int:
    meant = date.fromordinal(EPOCH + int(day or 0))
    return meant.year * 12 + meant.month - 1


def leads(text: str, at: float, near: bool = False) -> Iterator[tuple[str, int | None]]:
    """Yield each form of a reading at a moment, with the days by which it lies ahead of the clock.

    If it moved with the clock, one of its old leads is among those that are `near` its new ones.
    """
    reach = _MOST_DAYS_OFF if near else 0
    for form, reading in readings(text, int(at // DAY)).items():
        if reading.day is None or form in ("month", "year"):
            yield form, None
        else:
            days = int((_seconds(reading) - (reading.offset or 0) - at) // DAY)
            yield from ((form, each) for each in range(days - reach, days + reach + 1))


class Clock:
    """A clock judges dates and times by the time between a recorded step and a request.

    `recorder` is the zone of the recording, if it stores one. `others` are the zones that the
    request and the settings name, and `assumed` may have been the recorder's.
    """

    def __init__(
        self,
        then: float,
        now: float,
        recorder: tzinfo | None,
        player: tzinfo,
        others: Iterable[tzinfo] = (),
        assumed: tzinfo | None = None,
    ) -> None:
        self._then, self._now, self._unzoned = then, now, recorder is None
        pairs = [(UTC, UTC), (recorder or player, player), *((zone, zone) for zone in others)]
        pairs += [(assumed, player)] if assumed and self._unzoned else []
        self._frames = [
            _Frame(then + _offset(then, old), now + _offset(now, new), (old, new))
            for old, new in dict.fromkeys(pairs)
        ]
        self._known: dict[tuple[str, str], set[int | None]] = {}

    @cached_property
    def _anywhere(self) -> list[_Frame]:
        """Return the frames, with one for every offset if the recording names no zone."""
        return self._frames + [self._at(offset, offset) for offset in _OFFSETS if self._unzoned]

    def _at(self, old: int, new: int) -> _Frame:
        return _Frame(self._then + old, self._now + new)

    def _meanings(self, old: str, new: str) -> list[tuple[str, Reading, Reading]]:
        before, after = readings(old, int(self._then // DAY)), readings(new, int(self._now // DAY))
        return [(form, before[form], after[form]) for form in before if form in after]

    def moves(self, old: str, new: str) -> set[int | None]:
        """Return each way `old` becomes `new` with the clock: by so many days, or (None) by the
        time that passed. It is empty if they are no readings of the clock."""
        if (old, new) in self._known:
            return self._known[old, new]
        found = self._known[old, new] = set()
        for form, was, value in self._meanings(old, new):
            if not self._in_one_zone(was, value):
                continue
            if form in ("month", "year"):
                unit = 1 if form == "month" else 12
                ends = (
                    (_months(then // DAY), _months(now // DAY)) for then, now, _ in self._frames
                )
                passed = {now // unit - then // unit for then, now in ends}
                if (_months(value.day) - _months(was.day)) // unit in passed:
                    found.add(None)
            elif form == "weekday" and not any(f.are_today(was, value) for f in self._anywhere):
                continue  # Any other weekday would seem to move with the clock on one day in seven.
            elif was.time is not None and self._moved_in_time(was, value):
                found.add(None)
            elif (days := self._moved_by_days(was, value)) is not None:
                found.add(days)
        return found

    def _in_one_zone(self, old: Reading, new: Reading) -> bool:
        """Say whether two readings share a zone, whose name only daylight saving may change."""
        if old.zone == new.zone:
            return (old.offset is None) == (new.offset is None)
        names = old.zone or "", new.zone or ""
        if names[0].startswith("("):
            return len({re.sub("Standard|Daylight|Summer", "", name) for name in names}) == 1
        zones = (frame.zones[0] for frame in self._frames if frame.zones)
        return any(names == (_name(self._then, zone), _name(self._now, zone)) for zone in zones)

    def _with_offsets(self, old: Reading, new: Reading) -> list[_Frame]:
        """Return the frames whose zones have the readings' offsets on the readings' dates."""
        return [
            frame
            for frame in self._frames
            if frame.zones and old.offset is not None and new.offset is not None
            if _offset(_seconds(old) - old.offset, frame.zones[0]) == old.offset
            if _offset(_seconds(new) - new.offset, frame.zones[1]) == new.offset
        ]

    def _moved_by_days(self, old: Reading, new: Reading) -> int | None:
        if old.day is None or new.day is None or old.time != new.time:
            return None
        days = new.day - old.day
        frames = [*self._anywhere, self._at(old.offset or 0, new.offset or 0)]
        today = days > 0 and old.time is None and any(f.are_today(old, new) for f in self._frames)
        fits = today or any(frame.days == days for frame in frames)
        return days if fits and (old.offset == new.offset or self._with_offsets(old, new)) else None

    def _ahead(self, old: Reading, new: Reading) -> Iterator[tuple[float, float]]:
        """Yield, for each frame, how far the old and the new reading lie ahead of the clock."""
        was, value = _seconds(old) - (old.offset or 0), _seconds(new) - (new.offset or 0)
        for then, now, zones in self._frames:
            if old.offset is None or zones is None:
                yield was - then, value - now
            elif old.day is None:
                yield was - self._then, value - self._now
            else:
                yield was + _offset(was, zones[0]) - then, value + _offset(value, zones[1]) - now

    def _moved_in_time(self, old: Reading, new: Reading) -> bool:
        slack = _SLACK + max(old.precision, new.precision)

        def short(seconds: float) -> float:
            return (seconds + DAY / 2) % DAY - DAY / 2 if old.day is None else seconds

        def just_read(*behind: float) -> bool:
            return all(-_JUST_READ <= each <= old.precision + _JUST_READ for each in behind)

        if old.vague or new.vague:
            pairs = self._ahead(old, new)
            return any(just_read(-short(was), -short(value)) for was, value in pairs)
        # The slack alone would explain 3:16 to 3:17. Zones differ by quarters of an hour.
        slight = old.day is None and old.precision > 1
        slight = slight and 0 < abs(short(_seconds(new) - _seconds(old))) <= 2 * slack
        for was, value in self._ahead(old, new):
            is_round = just_read(-was % _QUARTER, -value % _QUARTER)
            if abs(short(value - was)) <= slack and (is_round or not slight):
                return True
            if all(-_HOUR - slack <= short(each) <= slack for each in (was, value)):
                return True
            # It is now here, and it was now somewhere.
            if self._unzoned and old.offset is None and abs(short(value)) <= slack:
                gaps = (short(_seconds(old) - self._then - offset) for offset in _OFFSETS)
                if any(abs(gap) <= slack for gap in gaps):
                    return True
        return False

    def _ranges(self, old: tuple[str, str], new: tuple[str, str]) -> Iterator[tuple[Reading, ...]]:
        """For each form that all four share, yield the old start and end and the new ones."""
        starts, ends = (self._meanings(*texts) for texts in zip(old, new, strict=True))
        for (form, first, new_first), (same, last, new_last) in product(starts, ends):
            if form == same:
                yield first, last, new_first, new_last

    def keeps_order(self, old: tuple[str, str], new: tuple[str, str]) -> bool:
        """Say whether a range with one end moved has neither turned round nor shrunk to nothing."""
        dated = (map(_seconds, each) for each in self._ranges(old, new) if each[0].day is not None)
        lengths = [
            (last - first, new_last - new_first) for first, last, new_first, new_last in dated
        ]
        return not lengths or any(was == 0 or was * now > 0 for was, now in lengths)

    def turns_round(self, old: tuple[str, str], new: tuple[str, str]) -> bool:
        """Say whether two times changed places. They may well meet, as a replay takes no time."""
        timed = (each for each in self._ranges(old, new) if each[0].time is not None)
        lengths = [(_length(*each[:2]), _length(*each[2:])) for each in timed]
        return bool(lengths) and all(
            was * now < 0 and abs(was) >= 60 and abs(was - now) <= 3 * _HOUR for was, now in lengths
        )

    def near_miss(self, old: str, new: str) -> str | None:
        """Say how far off a date or time is, if another zone could account for that."""
        passed = self._now - self._then
        for form, was, value in self._meanings(old, new):
            moved = _seconds(value) - _seconds(was)
            recent = was.day is None or abs(was.day - self._then / DAY) < 400
            if recent and form not in ("month", "year"):
                if was.day is None:
                    moved, passed = moved % DAY, passed % DAY
                if was.zone != value.zone:
                    return f"{new} names another zone than {old} did"
                if abs(moved - passed) < 2 * DAY:
                    return f"{old} moved by {_span(moved)}, but the clock by {_span(passed)}"
        return None


def _span(seconds: float) -> str:
    units = (("day", DAY), ("hour", _HOUR), ("minute", 60))
    name, size = next((unit for unit in units if abs(seconds) >= unit[1]), units[-1])
    number = round(seconds / size, 1 if size > 60 else 0) or 0
    return f"{number:g} {name}{'' if abs(number) == 1 else 's'}"
