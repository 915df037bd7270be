"""Over real traffic: no meaningful change to a request is served, and every harmless one is."""

import json
import random
import re

import pytest

from tests.support import corpus
from tests.support.mutations import leaves, other_than, with_value
from tests.support.replays import player_of
from tracer import decode
from tracer.formats.files import read_file

pytestmark = corpus.needs_corpus

BOOKKEEPING = re.compile(
    r"stream|stream_options|user|metadata|store|safety_identifier|prompt_cache_\w+|cache_control"
    r"|cachePoint|keep_alive|id|\w+_id|toolUseId|index|logprobs|authorization\w*"
)
CALL_IDS = ("tool_call_id", "tool_use_id", "call_id", "toolUseId")


def meaningful(body, chance):
    found = [
        (path, value)
        for path, value in leaves(body)
        if not any(BOOKKEEPING.fullmatch(str(key)) for key in path)
    ]
    for path, value in chance.sample(found, min(len(found), 8)):
        yield path, with_value(body, path, other_than(value))
    yield "an unknown parameter", {**body, "novelty": 1}
    for key in ("messages", "input", "contents", "tools"):
        if isinstance(body.get(key), list) and body[key]:
            yield f"one more of {key}", {**body, key: body[key] + body[key][-1:]}
            yield f"one fewer of {key}", {**body, key: body[key][1:]}


def shuffled(value, chance, name=""):
    if isinstance(value, dict):
        ordered = name in ("properties", "parameter_definitions")
        keys = value if ordered else chance.sample(list(value), len(value))
        return {key: shuffled(value[key], chance, key) for key in keys}
    if isinstance(value, list):
        return [shuffled(item, chance) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def harmless(body, chance):
    yield "spelling", shuffled(body, chance)
    yield "null for absent", {"seed": None, **body}
    text = json.dumps(body)
    for call_id in {value for path, value in leaves(body) if path[-1] in CALL_IDS and value}:
        if text.count(json.dumps(call_id)) > 1:
            text = text.replace(json.dumps(call_id), json.dumps(f"renamed_{call_id[::-1]}"))
    yield "renamed ids", json.loads(text)


@pytest.mark.parametrize("group", corpus.GROUPS)
def test_mutations(group):
    chance, tried = random.Random(2026), 0
    for path in corpus.files(group):
        for recorded in read_file(path):
            if decode(recorded).request is None or not recorded.request_body:
                continue
            player, body = player_of([recorded], repeat=True), json.loads(recorded.request_body)

            def how(changed, player=player, recorded=recorded):
                live = recorded.model_copy(
                    update={"request_body": json.dumps(changed, indent=1).encode()}
                )
                return dict(player.answer(decode(live), False).headers)["x-tracer-replay"]

            for what, changed in meaningful(body, chance):
                is_a_batch = str(what).endswith("of input") and changed["input"]
                if is_a_batch and (step := decode(recorded)).protocol == "embeddings":
                    # Another batch of the recorded texts has their recorded vectors.
                    assert how(changed) == ("converted" if step.status == "complete" else "miss")
                    continue
                assert how(changed) == "miss", (path.name, what)
                tried += 1
            for what, changed in harmless(body, chance):
                assert how(changed) == "exact", (path.name, what)
    assert tried > 20
