"""The official Python SDK as client and server, on each transport and in both eras."""

import asyncio
import json
import socket
import sys
from contextlib import suppress

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CreateMessageResult, ElicitResult, Implementation, TextContent

from tests.support.commands import ROOT, TRACER, eventually
from tests.support.provider import closed_port

pytestmark = pytest.mark.slow

SHOP = [sys.executable, str(ROOT / "tests" / "support" / "shop.py")]
pytestmark = pytest.mark.filterwarnings("ignore")


class Shop:
    def __init__(self, tracer, transport):
        self.tracer, self.transport, self.port = tracer, transport, closed_port()
        self.log = tracer.write("effects.log", "")
        if transport != "stdio":
            self.server = tracer.start(*SHOP, transport, self.port, ready="()")
            eventually(lambda: socket.socket().connect_ex(("127.0.0.1", self.port)) == 0)

    def stop(self):
        if self.transport != "stdio":
            self.server.process.kill()
            self.port = closed_port()

    def effects(self):
        lines = self.log.read_text().splitlines()
        self.log.write_text("")
        return [line for line in lines if self.transport == "stdio" or "start" not in line]

    def client(self, session, mode, sure=True, version="1"):
        def http(**options):
            return httpx2.AsyncClient(**options, proxy=session.env["HTTP_PROXY"], verify=False)

        async def elicit(context, params):
            self.asked += 1
            return ElicitResult(action="accept", content={"sure": sure})

        async def sample(context, params):
            said = TextContent(type="text", text="Because.")
            return CreateMessageResult(role="assistant", content=said, model="m")

        url, self.asked = f"http://127.0.0.1:{self.port}", 0
        if self.transport == "stdio":
            started = {"env": {"TRACER_URL": session.url}, "cwd": self.tracer.folder}
            way = stdio_client(
                StdioServerParameters(command=TRACER, args=["mcp", "--", *SHOP], **started),
                sys.__stderr__,
            )
        elif self.transport == "sse":
            way = sse_client(f"{url}/sse", httpx_client_factory=http)
        else:
            way = streamable_http_client(f"{url}/mcp", http_client=http())
        return Client(
            way,
            mode=mode,
            elicitation_callback=elicit,
            sampling_callback=sample,
            client_info=Implementation(name="app", version=version),
            read_timeout_seconds=30,
        )


async def errands(client, orders, confirm):
    seen = {}

    async def progress(done, total, message):
        seen["progress"] = done, total

    async with client:
        seen["tools"] = [tool.name for tool in (await client.list_tools()).tools]
        for order in orders:
            called = client.call_tool("refund", {"order": order}, progress_callback=progress)
            try:
                seen[order] = (await called).content[0].text
            except MCPError as error:
                seen[order] = error.message
        seen["policy"] = (await client.read_resource("shop://policy")).contents[0].text
        seen["prompt"] = (await client.get_prompt("greeting", {"name": "Ann"})).messages
        seen["failed"] = (await client.call_tool("fail", {})).is_error
        if confirm:
            with suppress(MCPError):
                seen["confirmed"] = (await client.call_tool("confirm", {})).content[0].text
        else:
            async with client.listen(resource_subscriptions=["shop://policy"]) as changes:
                await client.call_tool("refund", {"order": 9})
                seen["changed"] = str(await asyncio.wait_for(anext(aiter(changes)), 30))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(client.call_tool("hang", {}), 0.3)
        await client.list_prompts()
    return seen


@pytest.mark.slow
@pytest.mark.parametrize(
    ("transport", "mode"),
    [
        ("stdio", "legacy"),
        ("stdio", "auto"),
        ("streamable-http", "legacy"),
        ("streamable-http", "auto"),
        ("sse", "legacy"),
    ],
)
def test_record_update_and_replay(served, transport, mode):
    shop, legacy = Shop(served.tracer, transport), mode == "legacy"

    def run(how, orders, **client):
        session = served.open("shop.json", how)
        seen = asyncio.run(errands(shop.client(session, mode, **client), orders, legacy))
        return seen, session.finish()

    live, verdict = run("update", [1, 2])
    assert verdict["saved"] and (verdict["live"], verdict["tools_live"]) == (0, 7)
    assert live["progress"] == (1, 2) and live["failed"]
    assert live["confirmed"] == "True Because." if legacy else "policy" in live["changed"]
    assert {"refund 1", "refund 2"} <= {*shop.effects()}

    # Only what is new reaches the server, which is told of the handshake first.
    updated, verdict = run("update", [1, 2, 3], sure=False)
    assert verdict["saved"] and updated[1] == live[1] and "of order 3" in updated[3]
    effects = [line for line in shop.effects() if "start" not in line]
    assert effects == ["refund 3", *["confirm"] * legacy] and shop.asked == legacy
    assert updated.get("confirmed", "False Because.") == "False Because."

    shop.stop()
    replayed, verdict = run("replay", [3, 2, 1], sure=False, version="2")
    assert replayed == updated and verdict["ok"] and not shop.effects()
    assert verdict["served"] == 0 and verdict["tools_served"] == 8

    missed, verdict = run("replay", [1, 2, 4])
    assert '- {"order":3}' in missed[4] and '+ {"order":4}' in missed[4] and not verdict["ok"]
    assert ("reply to elicitation/create" in verdict["failure"]) == legacy

    document = json.loads((served.folder / "shop.json").read_text())
    assert document["version"] == 3 and document["steps"] == []
    [call] = (tool for tool in document["tools"] if tool.get("arguments") == {"order": 1})
    assert call["name"] == "refund" and call["result"]["content"][0]["text"] == live[1]
