import pytest

from tracer.redaction.shapes import KEYS, may_hold_key

STARTS = """sk- sk-ant- sk_live_ rk_test_ ek_ AIza ya29. ABSK ghp_ ghr_ github_pat_ glpat- xoxb-
    gsk_ hf_ r8_ npm_ xai- pplx- csk- tvly- AGE-SECRET-KEY-1 eyJhbGciOiJI.eyJzdWIiOiIx."""


@pytest.mark.parametrize("start", STARTS.split())
def test_a_key_is_suspected_even_across_two_pieces_of_a_large_body(start):
    key = start + "A1B2" * 10
    assert KEYS.fullmatch(key)
    for before in (0, 2**20 - 2):
        assert may_hold_key(b" " * before + key.encode())
