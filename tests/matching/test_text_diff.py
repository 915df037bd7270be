import random

import pytest

from tracer.matching.text_diff import word_diff

chance = random.Random(1)
WORDS = {
    "prose": [f"w{chance.randrange(900)}" for _ in range(4000)],
    "one word": ["word"] * 4000,
    "one short phrase": ["be", "careful"] * 300,
}


def marks(pieces, kind):
    return [text for own, text in pieces if own == kind]


@pytest.mark.parametrize("gap", [" ", ",", "的"])
@pytest.mark.parametrize("words", WORDS.values(), ids=WORDS)
def test_small_changes_in_a_long_paragraph_are_marked_alone(words, gap):
    places = 11, len(words) // 2, len(words) - 11
    changed = [f"new{n}" if n in places else word for n, word in enumerate(words)]
    pieces = word_diff(gap.join(words), gap.join(changed))
    assert marks(pieces, "added") == [f"new{n}" for n in places]
    assert marks(pieces, "removed") == [words[n] for n in places]


def test_a_long_insertion_does_not_strike_out_its_paragraph():
    old = [f"Sentence {n} says this. " for n in range(900)]
    new = ["Start. ", *old[1:400], "More words. " * 400, *old[400:-1], "End."]
    assert marks(word_diff("".join(old), "".join(new)), "removed") == [old[0], old[-1]]


def test_the_pieces_add_up_to_both_texts():
    for _ in range(150):
        old = chance.choices(["a", "b", " ", "\n", ". "], k=chance.choice([0, 5, 900]))
        new = [word * chance.choices([1, 0, 2], [60, 1, 1])[0] for word in old]
        pieces = word_diff("".join(old), "".join(new))
        for words, other in ((old, "added"), (new, "removed")):
            assert "".join(text for kind, text in pieces if kind != other) == "".join(words)
