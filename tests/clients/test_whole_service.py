"""A service with retrieval, a REST tool, a login, an MCP server and tracing replays with no call."""
# ruff: noqa: E501

import pytest

from tests.clients.test_node import VITEST, installed, project  # noqa: F401
from tests.support.commands import ROOT, TRACER
from tests.support.projects import as_project
from tracer import Text, ToolCall

pytestmark = pytest.mark.slow

SERVICE = """
import functools, os, sys, uuid
import agents, httpx, openai
from agents.mcp import MCPServerStdio
from fastapi import FastAPI

app = FastAPI()

@functools.cache
def token():
    form = {"grant_type": "client_credentials", "client_secret": os.environ.get("CLIENT_SECRET", "none")}
    return httpx.post("https://id.test/oauth/token", data=form).json()["access_token"]

def build_index():
    return httpx.post("https://vectors.test/upsert", json={"text": "Refunds are free"}).json()["number"]

@agents.function_tool
def pay_back(order: int) -> str:
    sent = {"order": order, "key": str(uuid.uuid4())}
    return httpx.post("https://pay.test/private", json=sent, headers={"x-key": token()}).text

@app.post("/ask")
async def ask(text: str, index: int):
    found = httpx.get(f"https://vectors.test/{index}/search", params={"q": text}).text
    client = openai.AsyncOpenAI(base_url="https://llm.test/v1", api_key=token())
    model = agents.OpenAIChatCompletionsModel("m", client)
    command = {"command": os.environ["TRACER"], "args": ["mcp", "--", sys.executable, "shop.py"]}
    async with MCPServerStdio(command, client_session_timeout_seconds=60) as shop:
        agent = agents.Agent("desk", instructions=found, model=model, tools=[pay_back], mcp_servers=[shop])
        return (await agents.Runner.run(agent, text)).final_output
"""
PYTHON = """
import pytest
from fastapi.testclient import TestClient
import service

@pytest.fixture(scope="session")
def index():
    return service.build_index()

@pytest.mark.tracer
@pytest.mark.parametrize("order", [7, 8])
def test_refund(index, order):
    said = TestClient(service.app).post("/ask", params={"text": order, "index": index}).json()
    assert "number" in said and "Refund" in said
"""
TYPESCRIPT = """
import { Agent, MCPServerStdio, OpenAIChatCompletionsModel, run, setTracingDisabled, tool } from "@openai/agents";
import { getGlobalTraceProvider } from "@openai/agents";
import OpenAI from "openai";
import { recorded } from "tracer-client";
import { afterAll, beforeAll, expect, test } from "vitest";
import { z } from "zod";

const post = async (url: string, body: string | URLSearchParams, headers = {}) =>
  (await fetch(url, { method: "POST", body, headers })).json();
let login: Promise<{ access_token: string }> | undefined, index: number;
const form = new URLSearchParams({ grant_type: "client_credentials", client_secret: process.env.CLIENT_SECRET ?? "none" });
const token = async () => (await (login ??= post("https://id.test/oauth/token", form))).access_token;
const payBack = tool({
  name: "pay_back",
  description: "",
  parameters: z.object({ order: z.number() }),
  execute: async ({ order }) =>
    post("https://pay.test/private", JSON.stringify({ order, key: crypto.randomUUID() }), { "x-key": await token() }),
});

setTracingDisabled(false);
beforeAll(async () => void (index = (await post("https://vectors.test/upsert", "Refunds are free")).number));
afterAll(() => getGlobalTraceProvider().forceFlush());

test.for([7, 8])("refund_%i", { timeout: 60_000 }, recorded(async (_, order) => {
  const instructions = await (await fetch(`https://vectors.test/${index}/search?q=${order}`)).text();
  const model = new OpenAIChatCompletionsModel(new OpenAI({ baseURL: "https://llm.test/v1", apiKey: await token() }), "m");
  const shop = new MCPServerStdio({ command: process.env.TRACER, args: ["mcp", "--", "node", "shop.mjs", "stdio"] });
  await shop.connect();
  const agent = new Agent({ name: "desk", instructions, model, tools: [payBack], mcpServers: [shop] });
  const { finalOutput } = await run(agent, `${order}`).finally(() => shop.close());
  expect(finalOutput).toMatch(/number.*Refund/s);
}));
"""
HOSTS = {"api.openai.com", "id.test", "llm.test", "pay.test", "vectors.test"}


def brain(request):
    if results := [result.text for message in request.messages for result in message.tool_results]:
        return [Text(text=" ".join(results))]
    arguments = f'{{"order":{request.messages[-1].text}}}'
    return [ToolCall(id=name, name=name, arguments=arguments) for name in ("pay_back", "refund")]


def check(tracer, world, record, replays):
    tracer.env |= {"TRACER": TRACER, "OPENAI_AGENTS_DISABLE_TRACING": "0"}
    without = tracer.env
    tracer.env = without | {"CLIENT_SECRET": "canary-5b1e9d77", "OPENAI_API_KEY": "test"}
    record()
    assert {call.split()[1].partition("/")[0] for call in world.take()} == HOSTS
    (effects := tracer.folder / "effects.log").unlink()
    files = [*tracer.folder.glob("recordings/*/*.json")]
    assert len(files) == 3 and not any("canary" in file.read_text() for file in files)
    tracer.env = without | {"OPENAI_API_KEY": "dummy"}
    for replay in replays:
        replay()
        assert not world.take() and not effects.exists()


def test_in_python(tracer, provider, request):
    as_project(tracer, provider, python=None)
    world, provider.brain = request.getfixturevalue("world"), brain
    del tracer.env["OPENAI_BASE_URL"]
    tracer.write("shop.py", (ROOT / "tests/support/shop.py").read_text())
    tracer.write("service.py", SERVICE)
    tracer.write("test_service.py", PYTHON)
    replays = [lambda k=k: tracer.pytest("-k", k) for k in ("refund", "7", "8")]
    check(tracer, world, lambda: tracer.pytest("--tracer-mode=update"), replays)


def test_in_typescript(project, world, provider):  # noqa: F811
    provider.brain, command = brain, [*VITEST, "--config=ts.config.mjs"]
    del project.tracer.env["OPENAI_BASE_URL"]
    project.tracer.write("ts.config.mjs", 'export default { test: { include: ["*.test.ts"] } }')
    project.tracer.write("service.test.ts", TYPESCRIPT)
    replays = [lambda t=t: project.run(*command, "-t", t, code=0) for t in ("refund", "7", "8")]
    check(
        project.tracer, world, lambda: project.run(*command, code=0, TRACER_MODE="update"), replays
    )
