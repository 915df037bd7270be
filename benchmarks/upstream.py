"""A provider that writes each event by itself. The query string is its script."""

import asyncio
from functools import lru_cache
from urllib.parse import parse_qsl

from benchmarks import traffic
from tracer.model.compression import zstd
from tracer.server.asgi import read_body, response_body, response_start
from tracer.server.serving import serve_app

frames = lru_cache(maxsize=1024)(traffic.frames)


async def provider(scope, receive, send):
    script = dict(parse_qsl(scope["query_string"].decode()))
    await read_body(receive, [])
    if "bomb" in script:
        headers = [("content-type", "application/json"), ("content-encoding", "zstd")]
        await send(response_start(200, headers))
        return await send(response_body(zstd.compress(b" " * 200_000_000)))
    await send(response_start(200, [("content-type", "text/event-stream")]))
    *opening, last = frames(
        script.get("call") or script["seed"], int(script.get("events", 100)), script.get("call")
    )
    for frame in opening:
        await send(response_body(frame, more=True))
        if "pace" in script:
            await asyncio.sleep(float(script["pace"]))
    if "hold" in script:
        await asyncio.sleep(float(script["hold"]))
    return await send(response_body(last))


async def main():
    async with serve_app(provider) as port:
        print(f"Listening on http://127.0.0.1:{port}")
        await asyncio.Event().wait()


asyncio.run(main())
