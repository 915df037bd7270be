"""An MCP server on the official SDK. Its arguments are its transport and its port."""

import os
import sys
import uuid
import warnings

import anyio
from mcp.server.mcpserver import Context, MCPServer
from mcp.types import SamplingMessage, TextContent
from pydantic import BaseModel

warnings.simplefilter("ignore")
shop = MCPServer("shop", log_level="CRITICAL")


def note(what):
    with open("effects.log", "a") as log:
        print(what, file=log)


class Sure(BaseModel):
    sure: bool


@shop.tool()
async def refund(order: int, context: Context) -> str:
    note(f"refund {order}")
    await context.report_progress(1, 2)
    await context.notify_resource_updated("shop://policy")
    return f"Refund {uuid.uuid4().hex[:8]} of order {order}"


@shop.tool()
async def confirm(context: Context) -> str:
    note("confirm")
    asked = await context.elicit("Sure?", Sure)
    question = SamplingMessage(role="user", content=TextContent(type="text", text="Why?"))
    sampled = await context.session.create_message(
        [question], max_tokens=9, related_request_id=context.request_id
    )
    return f"{asked.data.sure} {sampled.content.text}"


@shop.tool()
async def hang() -> str:
    await anyio.sleep(60)


@shop.tool()
def fail() -> str:
    raise ValueError("out of stock")


@shop.resource("shop://policy")
def policy() -> str:
    return f"Policy {uuid.uuid4().hex[:8]}"


@shop.prompt()
def greeting(name: str) -> str:
    return f"Greet {name}"


note(f"start {os.getpid()}")
shop.run(*sys.argv[1:2], **({"port": int(sys.argv[2])} if sys.argv[2:] else {}))
