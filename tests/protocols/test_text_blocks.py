"""Text that was sent as several blocks is several values, wherever it is read or compared."""

import pytest

from tests.support.replays import outcome
from tests.support.traffic import (
    MESSAGES,
    WRITABLE,
    ask,
    calls,
    chat,
    result,
    said,
    step,
    system,
    user,
)
from tests.support.traffic import exchange as sent
from tracer import decode

THREE = ("12", "7", "305")


def blocks(*texts):
    return [{"type": "text", "text": text} for text in texts]


def counted(content):
    return chat([user("Count"), calls(("call_1", "count", "{}")), result("call_1", content)], "Ok")


def counted_by_claude(content):
    use = {"type": "tool_use", "id": "toolu_1", "name": "count", "input": {}}
    outcome = {"type": "tool_result", "tool_use_id": "toolu_1", "content": content}
    return sent(ask(user("Count"), said([use]), user([outcome]), max_tokens=9), url=MESSAGES)


def test_blocks_stand_on_lines_of_their_own_but_an_answer_stays_whole():
    three = blocks(*THREE)
    request = step(ask(system(three), user(three), said(three), result("c", three))).request
    assert [message.text for message in request.messages[:3]] == [*["12\n7\n305"] * 2, "127305"]
    assert request.messages[3].tool_results[0].text == "12\n7\n305"


@pytest.mark.parametrize("live", [counted, counted_by_claude])
def test_a_result_is_not_taken_for_one_that_is_split_otherwise(live):
    recorded = counted(blocks(*THREE))
    assert outcome(recorded, live(blocks(*THREE)), portable=True)[0] != "miss"
    assert outcome(recorded, live("127305"), portable=True)[0] == "miss"
    assert outcome(recorded, live(blocks("1", "27305")), portable=True)[0] == "miss"


@pytest.mark.parametrize("codec", WRITABLE, ids=lambda codec: codec.name)
def test_no_encoder_glues_the_blocks_of_a_result(codec):
    request = decode(counted(blocks(*THREE))).request
    assert "127305" not in str(codec.encode_request(request))
