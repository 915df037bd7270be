"""Each call knows the lines of the program that made it, and nobody else learns of them."""

import sys

import pytest

from tests.support.commands import ROOT

PYTHON = """
import asyncio, json, os, urllib.request
import aiohttp, anyio, httpx, openai, requests

URL = os.environ["BASE"] + "/chat/completions"
def body(text): return {"model": "m", "messages": [{"role": "user", "content": text}]}
def client(kind): return kind(base_url=os.environ["BASE"], api_key="k", max_retries=0)

def by_sdk(): client(openai.OpenAI).chat.completions.create(**body("by_sdk"))
def by_requests(): requests.post(URL, json=body("by_requests"))
def by_urllib(): urllib.request.urlopen(URL, json.dumps(body("by_urllib")).encode()).read()
def by_httpx(): httpx.post(URL, json=body("by_httpx"))
def create(text): return client(openai.AsyncOpenAI).chat.completions.create(**body(text))
async def awaited(): await create("awaited")
async def gathered(): await asyncio.gather(create("gathered"))
async def waited(): await asyncio.wait([asyncio.ensure_future(create("waited"))])
async def by_aiohttp():
    async with aiohttp.ClientSession() as s: await s.post(URL, json=body("by_aiohttp"))
async def grouped():
    async with anyio.create_task_group() as group: group.start_soon(create, "grouped")

def main():
    for each in (by_sdk, by_requests, by_urllib, by_httpx):
        each()
    for each in (awaited, gathered, waited, by_aiohttp, grouped):
        asyncio.run(each())
"""

NODE = """
import Anthropic from "@anthropic-ai/sdk";
import { createOpenAI } from "@ai-sdk/openai";
import { ChatOpenAI } from "@langchain/openai";
import { generateText, streamText } from "ai";
import OpenAI from "openai";

const options = { baseURL: process.env.BASE, apiKey: "k", maxRetries: 0 };
const body = (content) => ({ model: "m", max_tokens: 9, messages: [{ role: "user", content }] });
const [openai, model] = [new OpenAI(options), createOpenAI(options).chat("m")];
const claude = new Anthropic({ ...options, baseURL: options.baseURL.slice(0, -3) });
const chain = new ChatOpenAI({ model: "m", apiKey: "k", configuration: options });

async function sdk() { await openai.chat.completions.create(body("sdk")); }
async function helper() { await openai.chat.completions.stream(body("helper")).finalContent(); }
async function anthropic() { await claude.messages.create(body("anthropic")); }
async function events() { await claude.messages.stream(body("events")).finalMessage(); }
async function whole() { await generateText({ model, prompt: "whole" }); }
async function streamed() { await streamText({ model, prompt: "streamed" }).text; }
async function langchain() { await chain.invoke("langchain"); }

export async function main() {
  for (const each of [sdk, helper, anthropic, events, whole, streamed, langchain]) await each();
}
"""


def assert_each_call_names_its_line(tracer, file, source, how_many):
    stored = tracer.sql("select input, code from runs join exchanges on run_id = runs.id")
    assert len(stored) == how_many
    for name, code in stored:
        [line] = [n for n, text in enumerate(source.split("\n"), 1) if f'"{name}"' in text]
        nearest = (code or "").split("\n")[0]
        assert nearest in (f"{file}:{line} in {name}", f"{file}:{line - 1} in {name}"), stored


@pytest.fixture
def upstream(tracer, world):
    world.tokens.add("llm.test")
    tracer.env["BASE"] = "https://llm.test/v1"
    return world


def assert_no_line_left(tracer, upstream, file):
    assert upstream.calls
    assert not [seen for seen in upstream.calls if "tracer" in str(seen.headers).lower()]
    for form in ("recording", "har"):
        assert file not in tracer("export", "last", "--format", form).stdout


@pytest.mark.slow
def test_python_under_record_and_in_a_test(project, upstream):
    project.write("shop/ledger.py", PYTHON)
    command = "--", sys.executable, "-c", "from shop.ledger import main; main()"
    project.run("record", *command)
    assert_each_call_names_its_line(project, "shop/ledger.py", PYTHON, 9)
    assert_no_line_left(project, upstream, "ledger")
    said = "shop/ledger.py:9 in by_sdk, from shop/ledger.py:24 in main"
    assert f"called at {said}" in project("show", "e1").stdout

    test = (
        "import pytest\nfrom shop import ledger\n@pytest.mark.tracer\ndef test_all(): ledger.main()"
    )
    project.write("test_ledger.py", test)
    project.pytest("--tracer-mode=update")
    files = project.files()
    project.write("shop/ledger.py", "\n" + PYTHON)
    project.pytest("--tracer-mode=update")
    assert project.files() == files and "shop/ledger" not in str(files)
    assert_no_line_left(project, upstream, "shop/ledger")
    project.write("shop/ledger.py", PYTHON.replace('body("by_sdk")', 'body("another")'))
    assert f"Called at {said}, from test_ledger.py:4 in test_all" in project.pytest(code=1)


@pytest.mark.slow
def test_an_ignored_host_is_told_nothing(tracer, provider):
    tracer.env["BASE"] = f"{provider.url}/v1"
    tracer.write("ledger.py", PYTHON)
    command = sys.executable, "-c", "from ledger import main; main()"
    tracer.run("record", "--ignore-host", f"127.0.0.1:{provider.port}", "--", *command)
    assert len(provider.requests) == 9
    assert not [seen for seen in provider.requests if "tracer" in str(seen.headers).lower()]


@pytest.fixture
def in_node(tracer, upstream, tool):
    (tracer.folder / "node_modules").symlink_to(ROOT / "clients/node/node_modules")
    tracer.write("ledger.mjs", NODE)
    return tool("node")


@pytest.mark.slow
def test_node_under_record(tracer, upstream, in_node):
    tracer.write("start.mjs", 'import { main } from "./ledger.mjs";\nawait main();')
    tracer.run("record", "--", in_node, "start.mjs")
    assert_each_call_names_its_line(tracer, "ledger.mjs", NODE, 7)
    assert_no_line_left(tracer, upstream, "ledger")
