"""What "Try it again" and `rerun` send must be a request that the provider's SDK could make."""

import json
from functools import partial

import pytest

from tests.support.rewrites import DOWN, LOOKING, REQUESTS, SYSTEM, changes_to, recorded, rewritten
from tests.support.sdk_types import CHECKS, blanks
from tests.support.traffic import RESPONSES, WRITABLE, ask, calls, result, step, user
from tracer.errors import TracerError
from tracer.rerun.editables import editables, edited
from tracer.rerun.variant import Changes


def sent(original, **changes):
    [(_, variant)] = rewritten(original, [("", Changes(**changes))])
    return variant


def test_every_protocol_that_is_sent_over_http_is_checked():
    assert CHECKS.keys() == REQUESTS.keys() == {c.name for c in WRITABLE if not c.over_http}


@pytest.mark.parametrize("protocol", REQUESTS)
def test_the_checks_pass_a_real_request_and_fail_a_wrong_one(protocol):
    body = REQUESTS[protocol][1]
    assert CHECKS[protocol](body) + blanks(body) == []
    wrong = json.loads(json.dumps(body).replace('"user"', "7"))
    with pytest.raises((AssertionError, ValueError)):
        assert not CHECKS[protocol](wrong)


@pytest.mark.parametrize("target", REQUESTS)
@pytest.mark.parametrize("source", REQUESTS)
def test_each_rewrite_fits_the_types_of_the_sdk(source, target):
    original = recorded(source)
    changes = changes_to(original.request)
    for name, variant in rewritten(original, changes, protocol=target, upstream="https://llm.test"):
        assert CHECKS[target](variant.body) + blanks(variant.body) == [], name


def test_an_emptied_system_block_is_left_out():
    original = recorded("anthropic")
    rest = {key: value for key, value in REQUESTS["anthropic"][1].items() if key != "system"}
    assert sent(original, edit=partial(edited, texts={"message.0.0": ""})).body == rest
    assert sent(original, replace=[(SYSTEM, "")]).body == rest


def test_an_answer_that_loses_its_id_keeps_its_phase():
    said = sent(recorded("openai-responses"), system="Be kind.").body["input"][3]
    assert (said["content"], said["phase"], "id" in said) == (LOOKING, "commentary", False)


def test_a_request_with_nothing_left_to_ask_is_refused():
    with pytest.raises(TracerError, match="leaves no message"):
        sent(step(ask(user("Hi"))), replace=[("Hi", "")])


def failed_items():
    outcome = {"stdout": DOWN, "stderr": "", "outcome": {"type": "exit", "exit_code": 2}}
    for item in (
        {"type": "shell_call_output", "output": [outcome]},
        {"type": "apply_patch_call_output", "status": "failed", "output": DOWN},
    ):
        yield step({"model": "m", "input": [{"call_id": "call_1", **item}]}, url=RESPONSES)


@pytest.mark.parametrize(
    "original", [*map(recorded, ("anthropic", "gemini", "bedrock-converse")), *failed_items()]
)
@pytest.mark.parametrize("clear", [False, True])
def test_a_result_is_repaired_with_or_without_its_flag(original, clear):
    [text] = [each for each in editables(original.request) if each.error_flag]
    edit = partial(edited, texts={text.name: "Sunny"}, cleared=[text.error_flag] * clear)
    variant = sent(original, edit=edit)
    [outcome] = variant.to_send().request.messages[-1].tool_results
    assert (outcome.text, outcome.is_error) == ("Sunny", not clear)
    assert CHECKS[original.protocol](variant.body) == []


@pytest.mark.parametrize("target", sorted(REQUESTS.keys() - {"openai-chat"}))
def test_blanks_that_one_provider_takes_do_not_reach_another(target):
    used = calls(("call_1", "look", "")) | {"content": "\n\n"}
    original = step(ask(user("Hi"), used, result("call_1", "")))
    variant = sent(original, protocol=target, upstream="https://llm.test")
    assert CHECKS[target](variant.body) + blanks(variant.body) == []
    assert "\\n" not in json.dumps(variant.body)
