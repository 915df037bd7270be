"""Clients that call through a recorder until it dies, and the server that answers them.

Each client yields the name of a call as soon as it has seen the end of that call's answer.
"""

import asyncio
import json
import random

from aiohttp import WSMsgType, web

from tests.support.traffic import ask, chunk, completion, said, sse, user


def answer_to(name):
    return f"The answer to {name} is here."


def _tool_call(name):
    params = {"name": "echo", "arguments": {"name": name}}
    return {"jsonrpc": "2.0", "id": name, "method": "tools/call", "params": params}


def _tool_result(call):
    content = [{"type": "text", "text": answer_to(call["id"])}]
    return {"jsonrpc": "2.0", "id": call["id"], "result": {"content": content}}


async def http_whole(client, names):
    for name in names:
        async with client.post("/v1/chat/completions", json=ask(user(name))) as reply:
            assert await reply.json() == completion(answer_to(name))
            yield name


async def http_stream(client, names):
    for name in names:
        async with client.post("/v1/chat/completions", json=ask(user(name), stream=True)) as reply:
            async for line in reply.content:
                if b"[DONE]" in line:
                    yield name


async def socket_turns(client, names):
    async with client.ws_connect("/v1/responses") as socket:
        for name in names:
            await socket.send_json({"type": "response.create", "model": "m", "input": name})
            while (message := await socket.receive()).type == WSMsgType.TEXT:
                if message.json()["type"] == "response.completed":
                    break
            else:
                return
            yield name


async def mcp_http(client, names):
    for name in names:
        async with client.post("/mcp", json=_tool_call(name)) as reply:
            async for line in reply.content:
                if answer_to(name).encode() in line:
                    yield name


async def mcp_stdio(client, names):
    """Stands in for `tracer mcp` and its server, which would take longer to start than a kill."""
    async with client.ws_connect("/_tracer/tools/stdio") as socket:
        await socket.send_bytes(b'H{"command": ["echo"]}')
        for name in names:
            await socket.send_bytes(b"C" + json.dumps(_tool_call(name)).encode())
            while (message := await socket.receive()).type == WSMsgType.BINARY:
                kind, line = message.data[:1], message.data[1:]
                if kind == b"C":
                    break
                if kind == b"S":
                    result = _tool_result(json.loads(line))
                    await socket.send_bytes(b"S" + json.dumps(result).encode())
            else:
                return
            yield name


CLIENTS = ((http_whole, http_stream), (socket_turns,), (mcp_http, mcp_stdio))
"""One of each group calls during each kill."""


async def _stream(request, name, body):
    """Cut at random. One in ten pauses for long enough to be saved while it is open."""
    chance = random.Random(name)
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    cut = chance.randrange(1, len(body))
    await response.write(body[:cut])
    await asyncio.sleep(0.08 if chance.random() < 0.1 else 0.001)
    await response.write(body[cut:])
    # The last event must be safe by itself, without the end of the HTTP response.
    await asyncio.sleep(0.005)
    return response


async def _chat(request):
    body = await request.json()
    text = answer_to(name := body["messages"][0]["content"])
    if not body.get("stream"):
        return web.json_response(completion(text))
    pieces = [chunk(content=text[:10]), chunk(content=text[10:]), chunk("stop"), b"[DONE]"]
    return await _stream(request, name, sse(*pieces))


async def _responses(request):
    await (socket := web.WebSocketResponse()).prepare(request)
    async for message in socket:
        name = message.json()["input"]
        output = [said([{"type": "output_text", "text": answer_to(name)}])]
        done = {"id": f"resp_{name}", "status": "completed", "output": output}
        await socket.send_json({"type": "response.created", "response": {"id": done["id"]}})
        await asyncio.sleep(0.005)
        await socket.send_json({"type": "response.completed", "response": done})
    return socket


async def _mcp(request):
    result = _tool_result(await request.json())
    if random.Random(result["id"]).random() < 0.5:
        return web.json_response(result)
    return await _stream(request, result["id"], sse(result))


def serve(listener):
    app = web.Application()
    app.router.add_post("/v1/chat/completions", _chat)
    app.router.add_get("/v1/responses", _responses)
    app.router.add_post("/mcp", _mcp)
    web.run_app(app, sock=listener, print=None)
