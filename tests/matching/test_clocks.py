"""A date or time is a clock reading if it moved as far as the clock did."""

from datetime import UTC, datetime, timedelta
from urllib.parse import quote
from zoneinfo import ZoneInfo

import pytest

from tests.support.replays import outcome, player_of
from tests.support.traffic import chat, said, system, user
from tracer import decode
from tracer.model.exchange import Surroundings

TOKYO, NEW_YORK, BERLIN = map(ZoneInfo, ("Asia/Tokyo", "America/New_York", "Europe/Berlin"))
DAY, HOUR = timedelta(days=1), timedelta(hours=1)


def at(text, zone=UTC):
    return datetime.fromisoformat(text).replace(tzinfo=zone)


def asked(text, moment, stored=True):
    around = Surroundings(zone=str(moment.tzinfo)) if stored else None
    messages = text if isinstance(text, list) else [user(text)]
    return chat(messages, "ok", started_at=moment.timestamp(), surroundings=around)


def replay(old, then, new, now, settings=None, stored=True):
    return outcome(asked(old, then, stored), asked(new, now), settings)


JOURNEYS = {
    "across midnight": (at("2026-03-10 23:58:30"), at("2026-03-11 00:01:10")),
    "across a month's end": (at("2026-01-31 10:00:01"), at("2026-03-01 09:10:11")),
    "across a year's end": (at("2025-12-30 20:00:01"), at("2026-01-02 03:00:02")),
    "into summer time": (at("2026-03-01 22:30:01", NEW_YORK), at("2026-03-20 23:40", NEW_YORK)),
    "out of summer time": (at("2026-10-01 00:30:01", BERLIN), at("2026-11-05 00:10", BERLIN)),
    "from Tokyo to UTC": (at("2026-03-11 05:00:01", TOKYO), at("2026-03-20 20:00:09")),
    "back in time": (at("2026-03-11 05:00:01"), at("2026-02-02 20:00:09")),
}
FORMS = [
    "%F", "%F %T", "%FT%T.%f%z", "%FT%T.%f123", "%A, %B %d, %Y", "%d %b %Y", "%B %d", "%d %B",
    "%m/%d/%Y at %I:%M %p", "%d.%m.%Y", "%d/%m/%Y", "%Y年%m月%d日 %H時%M分", "%Y%m%d%H%M%S",
    "%d/%b/%Y:%T %z", "%a %b %d %Y %T GMT%z", "%c", "%H:%M", "%H:%M on %A, %B %d", "%F %H:%M",
    "%F_%H%M%S", "%Y_%m_%d", "%Y_%m_%d_%H_%M_%S", "%d-%b-%y", "%d.%m.%y", "%FT%H%%3A%M%%3A%S",
    "%F+%H%%3A%M", "%H%%3A%M%%3A%S",
]  # fmt: skip
SPELLINGS = [
    *(lambda moment, form=form: moment.strftime(form) for form in FORMS),
    datetime.isoformat,
    lambda moment: repr(moment.replace(tzinfo=None)),
    lambda moment: repr(moment.astimezone(UTC)),
    lambda moment: repr(moment.date()),
    lambda moment: repr(moment.time().replace(microsecond=5)),
    lambda moment: quote(moment.isoformat()),
    lambda moment: str(moment.timestamp() * 1000 + 0.25),
    lambda moment: str(int(moment.timestamp() * 1000)),
    lambda moment: str(int(moment.timestamp()) * 10**9 + 123),
    lambda moment: f"{moment.astimezone(UTC):%F %T}.123456789 +0000 UTC m=+0.0{moment.day}",
]


@pytest.mark.parametrize("journey", JOURNEYS)
@pytest.mark.parametrize("ago", [0, 30, -1])
@pytest.mark.slow
def test_what_moved_with_the_clock_is_tolerated_and_a_day_more_is_not(journey, ago):
    then, now = JOURNEYS[journey]
    for spelt in SPELLINGS:
        old, new = (f"It is {spelt(moment - ago * DAY)}. Go." for moment in (then, now))
        assert replay(old, then, new, now)[0] == "tolerated", (old, new)
        further = f"It is {spelt(now + (2 - ago) * DAY + 2 * HOUR)}. Go."
        assert replay(old, then, further, now)[0] == "miss", (old, further)


@pytest.mark.parametrize("journey", JOURNEYS)
def test_a_vague_form_is_tolerated_only_as_the_present(journey):
    then, now = JOURNEYS[journey]
    for form in ("%Y%m%d_%H%M", "%F_%H-%M", "%I %p", "%I%p", '"day_of_week": "%A"'):
        assert replay(f"{then:{form}}", then, f"{now:{form}}", now)[0] != "miss", form
        old, new = (f"{moment + 2 * DAY + 2 * HOUR:{form}}" for moment in (then, now))
        assert old == new or replay(old, then, new, now)[0] == "miss", (old, new)


def test_a_slight_change_needs_the_present_of_some_zone():
    then, now = at("2026-03-10 12:00:50"), at("2026-03-10 12:01:10")
    assert replay("It is 17:45", then, "It is 17:46", now)[0] == "tolerated"
    assert replay("John 3:16", then, "John 3:17", now)[0] == "miss"


THEN, SOON, LATER = at("2026-03-10 12:00"), at("2026-03-10 12:00:30"), at("2026-04-19 12:30")


@pytest.mark.parametrize(
    ("old", "new", "now"),
    [
        ("Meet on 2026-03-10", "Meet on 2026-03-11", SOON),
        ("Meet on 2026-03-10", "Meet on 2026-04-20", LATER),
        ("From 2026-03-10 to 2026-03-11", "From 2026-03-11 to 2026-03-10", SOON),
        ("From 2026-03-10 to 2026-03-20", "From 2026-04-19 to 2026-03-20", LATER),
        ("From 2026-03-10 to 2026-04-19", "From 2026-04-19 to 2026-04-19", LATER),
        ("From 11:10 to 11:50", "From 11:50 to 11:10", SOON),
        ("2026-03-10 11:10 to 2026-03-10 11:50", "2026-04-19 12:20 to 2026-04-19 11:40", LATER),
        ("At 09:00", "At 17:30", SOON),
        ("At 15:00", "At 15:05", SOON),
        ("John 3:16", "John 3:17", SOON),
        ("John 3:16", "John 3:17", THEN + DAY),
        ("Meet at 3 PM", "Meet at 4 PM", THEN + HOUR),
        ("Order 20260310_0001", "Order 20260310_0002", SOON),
        ("Version 10.03.26", "Version 10.03.27", SOON),
        ("Bill for 2026-02", "Bill for 2026-04", LATER),
        ("https://a.test/f?sp=r&sig=a", "https://a.test/f?sp=rw&sig=b", SOON),
        ("https://a.test/f?sr=b&sig=a", "https://a.test/f?sr=c&sig=b", SOON),
        ("On 2026-03-10 at 09:00", "On 2026-04-19 at 17:30", LATER),
        ("On 2026-03-10 10:00-11:00", "On 2026-03-10 09:00-12:00", SOON),
        ("At 2026-03-12T09:00:00+01:00", "At 2026-03-12T09:00:00+02:00", SOON),
        ("At 08:00 EDT", "At 05:00 PDT", SOON),
        ("On 03/04/2026", "On 04/03/2026", SOON),
        ("On 2026-03-10", "On March 10, 2026", SOON),
        ("Tuesday, 2026-03-10", "Tuesday, 2026-04-19", LATER),
        ("Call 2025550123", "Call 2025550124", SOON),
        ("Today is Tuesday.", "Today is Friday.", LATER),
        ("Sales in March 2026", "Sales in May 2026", LATER),
    ],
)
def test_a_change_that_the_clock_does_not_explain_misses(old, new, now):
    assert replay(old, THEN, new, now)[0] == "miss"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("From 2026-02-08 to 2026-03-10", "From 2026-03-20 to 2026-04-19"),
        ("From 2026-01-01 to 2026-03-10", "From 2026-01-01 to 2026-04-19"),
        ("Today is 2026-03-10. Fly on 2026-03-20", "Today is 2026-04-19. Fly on 2026-03-20"),
        ("Tomorrow is 2026-03-11 09:00", "Tomorrow is 2026-04-20 09:00"),
        ("Due at 14:00", "Due at 14:31"),
        ("Bill for 2026-02", "Bill for 2026-03"),
        ("March 11 at 3 PM", "April 20 at 3 PM"),
        ("Order 20260310_0001", "Order 20260419_0001"),
        ("Ran from 11:58 to 12:00", "Ran from 12:30 to 12:30"),
        ("Started at 11:10:00", "Started at 12:29:58"),
        ("Today is Tuesday.", "Today is Sunday."),
        ("The month is March 2026.", "The month is April 2026."),
    ],
)
def test_what_the_clock_explains_is_tolerated(old, new):
    assert replay(old, THEN, new, LATER)[0] == "tolerated"


def test_the_dates_of_a_request_move_together():
    # A day has passed in Tokyo, and none in UTC.
    then, now = at("2026-03-10 23:00", TOKYO), at("2026-03-11 02:00", TOKYO)
    old = "From 2026-03-10 to 2026-03-11"
    assert replay(old, then, "From 2026-03-11 to 2026-03-12", now)[0] == "tolerated"
    how, message = replay(old, then, "From 2026-03-11 to 2026-03-11", now)
    assert how == "miss" and "must move together" in message
    apart = "From 2026-03-12 to 2026-03-12"
    assert replay(old, then, apart, now + DAY)[0] == "miss"


def test_a_zones_name_changes_only_with_daylight_saving():
    then, now = JOURNEYS["into summer time"]
    for form in ("%F %T %Z", "%a %b %d %T %Z %Y", "%I:%M %p %Z"):
        old, new = then.strftime(form), now.strftime(form)
        assert replay(old, then.astimezone(UTC), new, now.astimezone(UTC))[0] == "tolerated"
    then, now = JOURNEYS["from Tokyo to UTC"]
    how, message = replay(f"{then:%T %Z}", then, f"{now:%T %Z}", now)
    assert how == "miss" and "names another zone" in message


def test_another_zone_is_named_by_the_text_or_the_setting():
    then, now = at("2026-03-10 10:00"), at("2026-03-20 20:00")
    old, new = "Today is 2026-03-10", "Today is 2026-03-21"
    for name in (" in Asia/Tokyo", " (JST)", " (UTC+9)"):
        assert replay(old + name, then, new + name, now)[0] == "tolerated"
    how, message = replay(old, then, new, now)
    assert how == "miss" and "moved by 11 days, but the clock by 10.4 days" in message
    assert "`timezone`" in message
    for settings in ({"timezone": "Asia/Tokyo"}, {"volatile": [r"is \d+-\d+-\d+"]}):
        assert replay(old, then, new, now, settings)[0] == "tolerated"


def test_a_recording_with_no_zone_allows_the_days_that_passed_in_any_one():
    then, now = at("2026-03-10 10:00"), at("2026-03-20 20:00")
    found = [
        replay("On 2026-03-10", then, f"On 2026-03-{day}", now, stored=False)[0]
        for day in (19, 20, 21, 22)
    ]
    assert found == ["miss", "tolerated", "tolerated", "miss"]
    in_tokyo = f"{then.astimezone(TOKYO):%F %T}"
    assert replay(in_tokyo, then, f"{now:%F %T}", now, stored=False)[0] == "tolerated"
    assert replay("At 15:00", then, "At 15:45", then, stored=False)[0] == "miss"


def test_a_reading_stays_one_for_as_long_as_the_history_is_resent():
    def conversation(began, pause):
        first = [system(f"Began at {began:%F %T}"), user("Hi")]
        return [asked(first, began), asked([*first, said("ok"), user("More")], began + pause)]

    player = player_of(conversation(THEN, 5 * HOUR))
    replies = [player.answer(decode(live), False) for live in conversation(LATER, HOUR / 60)]
    assert [reply.status for reply in replies] == [200, 200]


def test_a_bad_timezone_is_an_error(tracer):
    tracer.write("tracer.toml", 'timezone = "Tokyo"')
    assert "not a time zone" in tracer("replay", "last", code=1).output
