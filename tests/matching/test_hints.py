"""A long text is searched in pieces, and a value may lie across any of their edges."""

import pytest

from tracer.matching.drift.datetimes import readings
from tracer.matching.drift.tolerance import Tolerance
from tracer.redaction.shapes import may_hold_key

PROSE = "Answer briefly. " * 300


@pytest.mark.parametrize(
    ("said", "value"),
    [
        ("It is {}", "2026-03-04T05:06:07.123456+00:00"),
        ("Due {}", "March 4"),
        ("datetime.time({})", "9, 5"),
        ("Trace {}", "abcdefab-cdef-4bcd-abc1-abcdefabcdef"),
        ("Today is {}", "Wednesday"),
        ("You have been invoked in the following environment\n - Shell: {}\n", "zsh"),
    ],
)
def test_a_value_is_found_wherever_it_stands_in_a_long_text(said, value):
    tolerance = Tolerance([])
    for at in [0, *range(1960, 2130), len(PROSE)]:
        text = f"{PROSE[:at]} {said.format(value)} {PROSE[at:]}"
        assert [text[start:end] for start, end, _ in tolerance.find(text)] == [value], at


def test_times_within_one_second_read_alike_and_others_do_not():
    def read(end):
        [reading] = readings(f"2026-03-04T05:06:{end}", 20_516).values()
        return reading.time % 60, reading.offset

    assert read("07.123456+02:00") == read("07.999+02:00") == (7, 7200)
    assert read("08.123456-02:00") == (8, -7200)
    assert read("07.123456") == (7, None)


@pytest.mark.parametrize(
    "around", [b"%b", b"%b x", b"x %b", b"%b " + b"a" * 30, b"a" * 30 + b" %b"]
)
def test_the_shortest_key_is_suspected_at_either_end_and_beside_other_long_words(around):
    assert may_hold_key(around % (b"AKIA" + b"A" * 16))
    assert not may_hold_key(around % (b"AKIA" + b"A" * 15))
