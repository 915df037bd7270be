"""Random temporary names are told from chosen ones."""

import random
import string

import pytest

from tracer.matching.drift.folders import Folders
from tracer.model.exchange import Surroundings

by_chance = Folders([], Surroundings()).differ_by_chance


def test_hardly_any_random_pair_is_taken_for_chosen():
    draw, letters = random.Random(1).choices, string.ascii_lowercase + string.digits + "_"
    pairs = ([f"/tmp/job-{''.join(draw(letters, k=8))}" for _ in "ab"] for _ in range(5000))
    assert sum(not by_chance(*pair) for pair in pairs) <= 8


@pytest.mark.parametrize("pair", ["aws_logs gcp_data", "postgres mysql_db", "jan2024 feb2025"])
def test_abbreviations_are_chosen(pair):
    assert not by_chance(*(f"/tmp/job-{name}" for name in pair.split()))
