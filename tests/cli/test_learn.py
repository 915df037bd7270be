"""`tracer learn`, on a program that makes up ids and on its tests."""

import json
import sys

import pytest

from tracer import Text, ToolCall

SHOP = """
import json, os, secrets, sys, urllib.request, uuid

def post(url, body):
    with urllib.request.urlopen(url, json.dumps(body).encode()) as reply:
        return json.load(reply)

def run():
    made = {"id": secrets.token_urlsafe(6), "cart": str(uuid.uuid4())}
    made["balance"] = int(os.environ["BALANCE"])
    messages = [{"role": "user", "content": f"Worker {os.getpid()} wants an order."}]
    while True:
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        said = post(url, {"model": "m", "messages": messages})["choices"][0]["message"]
        messages.append(said)
        if not said.get("tool_calls"):
            assert made["id"] in said["content"]
            return
        [call] = said["tool_calls"]
        result = json.dumps(made)
        if call["function"]["name"] == "ship":
            args = json.loads(call["function"]["arguments"])
            assert args == {"order": made["id"], "cart": made["cart"]}
            result = f"Shipped {made['id']}"
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})

if __name__ == "__main__":
    run()
"""
TEST = """
import pytest, shop

@pytest.mark.tracer
def test_order():
    shop.run()
"""


def brain(request):
    results = [result.text for message in request.messages for result in message.tool_results]
    if not results:
        return [ToolCall(id="call_1", name="create", arguments="{}")]
    made = json.loads(results[0])
    args = json.dumps({"order": made["id"], "cart": made["cart"]})
    if len(results) == 1:
        return [ToolCall(id="call_2", name="ship", arguments=args)]
    return [Text(text=f"Order {made['id']} is on its way.")]


@pytest.fixture
def shop(project, provider):
    provider.brain = brain
    project.write("shop.py", SHOP)
    project.write("test_shop.py", TEST)
    project.env["BALANCE"] = "10"
    return project


def test_a_program_is_learnt_and_a_real_change_stays_a_miss(shop, provider):
    command = "--", sys.executable, "shop.py"
    shop.run("replay", "shop.json", "--update", *command)
    assert "tracer learn" in shop.run("replay", "shop.json", *command, code=1).stderr
    shop.env["BALANCE"] = "12"
    said = shop.run("learn", "shop.json", *command, code=1).stderr
    learnt, changed = said.partition("Learnt in shop.json:")[2].split("Changed since")
    assert "result of create(), id" in learnt and "user message" in learnt
    assert "balance: 10, then 12" in changed and "balance" not in learnt
    assert "balance" in shop.run("replay", "shop.json", *command, code=1).stderr
    shop.env["BALANCE"] = "10"
    shop.run("replay", "shop.json", *command)
    assert len(provider.requests) == 3
    places = json.loads((shop.folder / "shop.json").read_text())["varies"]
    assert {"name": "id", "in": "result", "tool": "create", "path": "id", "form": "word"} in places


@pytest.mark.slow
def test_tests_are_learnt_with_no_live_call_and_an_update_keeps_the_places(shop, provider):
    shop.pytest("--tracer-mode=update")
    assert "tracer learn" in shop.pytest(code=1)
    said = shop.run("learn", "--", *shop.pytest_command, "--tracer-mode=record").stderr
    assert "Learnt in recordings/test_shop/test_order.json" in said
    shop.pytest()
    learnt = shop.files()
    shop.pytest("--tracer-mode=update")
    assert shop.files() == learnt and len(provider.requests) == 3
    shop.write("shop.py", SHOP.replace("Shipped {made['id']}", "Shipped {made['id']} by air"))
    shop.pytest("--tracer-mode=update")
    assert len(provider.requests) == 4
    shop.run("learn", "--", *shop.pytest_command)
    shop.pytest()


def test_a_program_with_no_file_calls_nobody(shop, provider):
    said = shop.run("learn", "--", sys.executable, "shop.py", code=1).stderr
    assert "Name the FILE" in said and not provider.requests
