"""Changes that keep a line's JSON valid. Changes to bytes alone seldom get past the JSON parser."""

import copy
import json

from tracer.model import jsonio

_ODD = (
    None, True, False, 0, 1, 2, -1, 1.5, 2**31, 10**30, 10**400, 1e308, float("inf"), float("nan"),
    "", "0", "\ud800", "\0", "{", "$.a[9999999999]", [], {}, [None], [[]], [{}], [""], {"": {}},
)  # fmt: skip


def _places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


def _change(document, words, chance):
    places = list(_places(top := [document]))
    holder, key = chance.choice(places)
    other, its_key = chance.choice(places)
    word, odd = chance.choice(words), chance.choice(_ODD)
    choices = [odd, odd, word, word, other[its_key], [holder[key]], {word: holder[key]}]
    value = copy.deepcopy(chance.choice(choices))
    match chance.randrange(5):
        case 0 if holder is not top:
            del holder[key]
        case 1 | 2 if isinstance(holder, dict):
            holder[chance.choice(words)] = value
        case _:
            holder[key] = value
    return top[0]


def mutated(data, words, chance):
    """None where it is the turn of the fuzzer's own changes to bytes."""
    lines = data.split(b"\n")
    at, draw = chance.randrange(len(lines)), chance.random()
    if draw < 0.002:
        # Work that grows faster than its input shows only on a long one.
        start = chance.randrange(len(data) + 1)
        piece = data[start : start + chance.randint(1, 4)].replace(b"\n", b"")
        return data[:start] + piece * 10_000 + data[start:]
    name, tab, text = lines[at].rpartition(b"\t")
    if draw < 0.1:
        lines.insert(chance.randrange(len(lines)), lines[at] if draw < 0.05 else lines.pop(at))
    elif draw < 0.85 and (document := jsonio.loads_or_none(text)) is not None:
        lines[at] = name + tab + json.dumps(_change(document, words, chance)).encode()
    else:
        return None
    return b"\n".join(lines)
