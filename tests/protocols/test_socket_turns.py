import pytest

from tests.support.sockets import got, sent, socket_of
from tests.support.traffic import said, user
from tracer.protocols.steps.turns import turns_of
from tracer.settings import Settings
from tracer.store.store import runs_in


def create(text, **more):
    return sent({"type": "response.create", "model": "m", "input": [user(text)], **more})


def completed(name, text=None, **more):
    output = [said([{"type": "output_text", "text": text}])] if text else []
    response = {"id": name, "status": "completed", "output": output, "usage": {"input_tokens": 5}}
    return got({"type": "response.completed", "response": response, **more})


def pairs(socket):
    return [(turn.request.messages[-1].text, turn.response.text) for turn in turns_of(socket)]


def test_each_lane_has_its_own_answers():
    messages = [
        create("Slow?", stream_id="a"),
        create("Quick?", stream_id="b"),
        create("Next?", stream_id="b"),
        create("Plain?"),
        completed("r2", "Quick.", stream_id="b"),
        completed("r4", "Plain."),
        completed("r3", "Next.", stream_id="b"),
        completed("r1", "Slow.", stream_id="a"),
    ]
    right = [(f"{word}?", f"{word}.") for word in ("Slow", "Quick", "Next", "Plain")]
    assert pairs(socket_of("/v1/responses", *messages)) == right
    assert pairs(socket_of("/v1/responses", *messages[:-1], ending="open")) == right[1:]


@pytest.mark.parametrize(("kept", "status"), [(2, "complete"), (3, "cancelled"), (0, "cancelled")])
def test_hanging_up_cancels_a_socket_only_if_it_was_not_between_turns(kept, status):
    messages = [create("One?"), completed("r1", "One."), create("Two?")][:kept]
    assert socket_of("/v1/responses", *messages, ending="cancelled").status == status


def test_a_warm_up_makes_no_run_and_passes_its_input_on():
    socket = socket_of(
        "/v1/responses",
        create("The rules.", generate=False),
        completed("r0"),
        create("One?", previous_response_id="r0"),
        completed("r1", "One."),
        create("Two?", previous_response_id="r1"),
        completed("r2", "Two."),
    )
    warm_up, first, _ = turns_of(socket)
    assert warm_up.usage.input_tokens == 5
    assert [message.text for message in first.request.messages] == ["The rules.", "One?"]
    assert first.request.previous_response_id is None
    runs = runs_in([socket], "test", Settings())
    assert [(run.input, len(run.steps)) for run in runs] == [("One?", 1), ("Two?", 1)]
    assert len({run.thread_id for run in runs}) == 1
