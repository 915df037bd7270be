"""A provider that writes each event by itself and never pauses. The query string is its script."""

import asyncio
from functools import lru_cache
from urllib.parse import parse_qsl

from benchmarks import traffic
from tracer.replay.app import read_body
from tracer.replay.serving import serve_app

frames = lru_cache(maxsize=1024)(traffic.frames)


async def provider(scope, receive, send):
    script = dict(parse_qsl(scope["query_string"].decode()))
    await read_body(receive, [])
    await send(
        {
            "type": "http.response.start",
            "status": 200,
            "headers": [(b"content-type", b"text/event-stream")],
        }
    )
    *opening, last = frames(
        script.get("call") or script["seed"], int(script.get("events", 100)), script.get("call")
    )
    for frame in opening:
        await send({"type": "http.response.body", "body": frame, "more_body": True})
    if "hold" in script:
        await asyncio.sleep(float(script["hold"]))
    await send({"type": "http.response.body", "body": last})


async def main():
    async with serve_app(provider) as port:
        print(f"Listening on http://127.0.0.1:{port}")
        await asyncio.Event().wait()


asyncio.run(main())
