"""Wrapped functions and MCP servers in a pytest project."""

import json
import shutil
import socket
import sys

import pytest

from tests.support.commands import ROOT, TRACER, eventually
from tests.support.projects import THIN
from tests.support.provider import closed_port
from tracer import Text, ToolCall

pytestmark = pytest.mark.slow

FUNCTIONS = """
import asyncio, dataclasses, datetime, decimal, enum, inspect, os, uuid
import pytest
from agent import ask

class Kind(enum.Enum):
    FULL = "full"

@dataclasses.dataclass
class Receipt:
    id: uuid.UUID
    amount: decimal.Decimal
    kind: Kind
    lines: tuple

class Refused(Exception):
    def __init__(self, order, why):
        super().__init__(f"Order {order} is {why}")
        self.order = order

def effect():
    with open("effects.log", "a") as log:
        print("ran", file=log)

def refund(order: int, amount=20, db=None) -> list[Receipt]:
    "Gives the money back."
    effect()
    if order < 0:
        raise Refused(order, "unknown")
    if order == 0:
        open("/no/such/file")
    ask("A note from inside the tool")
    return [Receipt(uuid.uuid1(), decimal.Decimal(amount), Kind.FULL, (b"\\xff", {1: {2}}))]

async def look_up(name):
    effect()
    await asyncio.sleep(60 if name == "slow" else 0)
    return {"ticket": os.urandom(4).hex(), "$type": datetime.date(2026, 1, 2)}

def test_values(tracer_recording):
    twin = tracer_recording.tool(refund, ignore=["db"])
    assert (inspect.signature(twin), twin.__doc__) == (inspect.signature(refund), refund.__doc__)
    [receipt] = twin(int(os.environ["ORDER"]), db=object())
    assert (receipt.amount, receipt.kind, receipt.lines) == (20, Kind.FULL, (b"\\xff", {1: {2}}))
    assert isinstance(receipt.id, uuid.UUID)
    with pytest.raises(Refused, match="^Order -1 is unknown$") as caught:
        twin(order=-1)
    assert caught.value.order == -1
    with pytest.raises(FileNotFoundError, match="/no/such/file"):
        twin(0)

def test_awaited(tracer_recording):
    twin = tracer_recording.tool(look_up)
    found = asyncio.run(twin("Ann"))
    assert inspect.iscoroutinefunction(twin) and found["$type"] == datetime.date(2026, 1, 2)
    ask(found["ticket"])
    with pytest.raises(asyncio.TimeoutError):
        asyncio.run(asyncio.wait_for(twin("slow"), 0.05))

@pytest.mark.tracer(fault="tool:look_up:error")
def test_fault(tracer_recording):
    twin = tracer_recording.tool(look_up)
    with pytest.raises(RuntimeError, match="injected"):
        asyncio.run(twin("Ann"))
    assert asyncio.run(twin("Ann"))["ticket"]

def test_unstorable(tracer_recording):
    with pytest.raises(TypeError):
        tracer_recording.tool(lambda: iter([]), name="rows")()
"""


def test_functions_run_once_and_are_then_stood_in_for(project, provider):
    project.write("test_a.py", FUNCTIONS)
    project.env["ORDER"] = "7"
    said = project.pytest("--tracer-mode=update", code=1)
    assert "1 failed, 3 passed" in said
    assert (
        "The result of rows cannot be stored: it holds a value of type builtins.list_iter" in said
    )
    effects = project.folder / "effects.log"
    assert effects.read_text().count("ran") == 6
    [first, *_] = json.loads(project.files()["test_values.json"])["tools"]
    assert (first["name"], first["arguments"]) == ("refund", {"order": 7})

    provider.stop()
    assert "3 passed" in project.pytest("-k", "not unstorable")
    project.env["ORDER"] = "8"
    said = project.pytest("-k", "values", code=1)
    assert "the call of refund differs" in said and '+ {"order":8}' in said
    assert effects.read_text().count("ran") == 6


AGENTS = """
import asyncio, os, sys, uuid
import pytest

STDIO = {"command": os.environ["SHIM"], "args": ["mcp", "--", sys.executable, "shop.py"]}

def notify(customer: str) -> str:
    "Sends a letter."
    with open("effects.log", "a") as log:
        print("notify", file=log)
    return f"Letter {uuid.uuid4().hex[:8]}"

def check(recording, output):
    uses = recording.tool_calls
    assert [use.name for use in uses] == ["refund", "fail", "notify"]
    assert [use.is_error for use in uses if use.exchange] == [False, True, False]
    assert [bool(use.server) for use in uses] == [True, True, False]
    assert output == uses[-1].result and len(recording.exchanges) == 4

def test_pydantic_ai(tracer_recording):
    from fastmcp.client.transports import StdioTransport
    from pydantic_ai import Agent
    from pydantic_ai.mcp import MCPToolset

    local = MCPToolset(StdioTransport(**STDIO, keep_alive=False), init_timeout=60)
    remote = MCPToolset(os.environ["SHOP_URL"], init_timeout=60)
    remote = remote.filtered(lambda _, tool: tool.name == "fail")
    local = local.filtered(lambda _, tool: tool.name == "refund")
    agent = Agent("openai:gpt-4o", toolsets=[local, remote], tools=[tracer_recording.tool(notify)])
    check(tracer_recording, agent.run_sync("Refund order 7").output)

def test_openai_agents(tracer_recording):
    from agents import Agent, Runner, function_tool
    from agents.mcp import MCPServerStdio, MCPServerStreamableHttp

    async def run():
        def only(name):
            wanted = {"allowed_tool_names": [name]}
            return {"tool_filter": wanted, "client_session_timeout_seconds": 60}

        async with (
            MCPServerStdio(STDIO, **only("refund")) as local,
            MCPServerStreamableHttp({"url": os.environ["SHOP_URL"]}, **only("fail")) as remote,
        ):
            tools = [function_tool(tracer_recording.tool(notify))]
            agent = Agent("shop", model="gpt-4o", mcp_servers=[local, remote], tools=tools)
            return (await Runner.run(agent, "Refund order 7")).final_output

    check(tracer_recording, asyncio.run(run()))
"""


def clerk(request):
    results = [result.text for message in request.messages for result in message.tool_results]
    plan = [("refund", '{"order":7}'), ("fail", "{}"), ("notify", '{"customer":"Ann"}')]
    if len(results) == len(plan):
        return [Text(text=results[-1])]
    name, arguments = plan[len(results)]
    return [ToolCall(id=f"call_{len(results)}", name=name, arguments=arguments)]


@pytest.mark.skipif(bool(THIN), reason="the frameworks are not installed there")
def test_an_agent_records_once_and_then_needs_no_model_server_or_function(project, provider):
    shop = shutil.copy(ROOT / "tests" / "support" / "shop.py", project.folder)
    server = project.start(
        sys.executable, shop, "streamable-http", port := closed_port(), ready="()"
    )
    test, provider.brain = project.write("test_a.py", AGENTS), clerk
    project.env |= {
        "SHIM": TRACER,
        "SHOP_URL": f"http://127.0.0.1:{port}/mcp",
        "OPENAI_API_KEY": "test",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "PYDANTIC_AI_NO_BANNER": "1",
        "FASTMCP_CHECK_FOR_UPDATES": "off",
    }
    eventually(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
    assert "2 passed" in project.pytest("--tracer-mode=update")
    effects = project.folder / "effects.log"
    assert effects.read_text().count("refund 7") == effects.read_text().count("notify") == 2

    provider.stop()
    server.process.kill()
    for gone in (effects, project.folder / "shop.py"):
        gone.unlink()
    test.write_text(
        AGENTS.replace('    with open("effects.log"', '    1 / 0\n    with open("effects.log"')
    )
    assert "2 passed" in project.pytest("--tracer-offline")
    assert not effects.exists()


IN_PLACE = """
import dataclasses, os
import pytest

@dataclasses.dataclass
class Line:
    name: str

@dataclasses.dataclass
class Cart:
    lines: list[Line]
    total: int = 0

def add(cart: Cart, log, fails=False):
    assert "RECORDING" in os.environ
    cart.lines.append(Line("tea"))
    cart.total += 3
    log["calls"] = log.get("calls", 0) + 1
    if fails:
        raise KeyError("late")

def test_it(tracer_recording):
    cart, log = Cart(lines := []), {}
    tracer_recording.tool(add)(cart, log)
    with pytest.raises(KeyError):
        tracer_recording.tool(add)(cart, log, fails=True)
    assert (cart, log) == (Cart([Line("tea")] * 2, 6), {"calls": 2}) and cart.lines is lines
"""


def test_what_a_function_does_to_its_arguments_happens_again(project):
    project.write("test_it.py", IN_PLACE)
    project.env["RECORDING"] = "1"
    project.pytest("--tracer-mode=update")
    del project.env["RECORDING"]
    assert "1 passed" in project.pytest()
