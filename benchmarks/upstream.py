"""A provider that writes each event by itself. The query string is its script."""

import asyncio
import json
import random
import sys
from functools import lru_cache
from urllib.parse import parse_qsl

import uvicorn

from benchmarks.protocols import PROTOCOLS
from tracer.model.compression import zstd
from tracer.server.asgi import read_body, response_body, response_start
from tracer.server.listeners import listen

FRAMES = {each.path: lru_cache(maxsize=1024)(each.frames) for each in PROTOCOLS.values()}


def embeddings(texts):
    """Floats of ten decimals, each on a line of its own, as OpenAI sends them."""
    vectors = (
        [round(c.gauss(0, 0.025), 10) for _ in range(1536)] for c in map(random.Random, texts)
    )
    data = [{"object": "embedding", "index": n, "embedding": v} for n, v in enumerate(vectors)]
    usage = {"prompt_tokens": 4 * len(texts), "total_tokens": 4 * len(texts)}
    answer = {"object": "list", "data": data, "model": "text-embedding-3-small", "usage": usage}
    return json.dumps(answer, indent=2).encode()


async def provider(scope, receive, send):
    script = dict(parse_qsl(scope["query_string"].decode()))
    body = await read_body(receive, [])
    if scope["path"] == "/v1/embeddings":
        await send(response_start(200, [("content-type", "application/json")]))
        return await send(response_body(embeddings(json.loads(body)["input"])))
    if "bomb" in script:
        headers = [("content-type", "application/json"), ("content-encoding", "zstd")]
        await send(response_start(200, headers))
        return await send(response_body(zstd.compress(b" " * 200_000_000)))
    await send(response_start(200, [("content-type", "text/event-stream")]))
    call = [script["call"]] if "call" in script else []
    seed = script.get("call") or script["seed"]
    *opening, last = FRAMES[scope["path"]](seed, int(script.get("events", 100)), *call)
    for frame in opening:
        await send(response_body(frame, more=True))
        if "pace" in script:
            await asyncio.sleep(float(script["pace"]))
    if "hold" in script:
        await asyncio.sleep(float(script["hold"]))
    return await send(response_body(last))


def main(certificate=None):
    """With a file that holds a key and its certificate, it speaks HTTPS."""
    config = uvicorn.Config(
        provider,
        lifespan="off",
        log_level="critical",
        timeout_keep_alive=3600,
        timeout_graceful_shutdown=0,
        ssl_certfile=certificate,
    )
    with listen("127.0.0.1", 0) as bound:
        print(f"Listening on http://127.0.0.1:{bound.getsockname()[1]}")
        asyncio.run(uvicorn.Server(config).serve([bound]))


main(*sys.argv[1:])
