"""This module holds ASGI's types, and the events that Tracer sends and waits for."""

import asyncio
from collections.abc import Awaitable, Callable, MutableMapping
from contextlib import suppress
from typing import Any

from tracer.model.compression import Decompressor
from tracer.model.exchange import Headers, header

type Event = MutableMapping[str, Any]
type Receive = Callable[[], Awaitable[Event]]
type Send = Callable[[Event], Awaitable[None]]
type App = Callable[[Event, Receive, Send], Awaitable[None]]


def response_start(status: int, headers: Headers) -> Event:
    fields = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]
    return {"type": "http.response.start", "status": status, "headers": fields}


def response_body(data: bytes, more: bool = False) -> Event:
    return {"type": "http.response.body", "body": data, "more_body": more}


def response_trailers(trailers: Headers) -> Event:
    return {"type": "http.response.trailers", "headers": response_start(0, trailers)["headers"]}


def adding_headers(send: Send, headers: Headers) -> Send:
    extra = response_start(0, headers)["headers"] if headers else []

    async def onward(event: Event) -> None:
        starts = event["type"] == "http.response.start"
        await send({**event, "headers": [*event["headers"], *extra]} if starts else event)

    return onward if headers else send


async def read_body(receive: Receive, headers: Headers) -> bytes:
    decompressor, pieces = Decompressor(header(headers, "content-encoding")), []
    while True:
        event = await receive()
        if event["type"] != "http.request":
            raise ConnectionAbortedError
        pieces.append(decompressor.feed(event["body"]))
        if not event.get("more_body"):
            return b"".join(pieces)


async def hangs_up_within(seconds: float | None, receive: Receive) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while (await receive())["type"] != "http.disconnect":
                pass
            return True
    return False
