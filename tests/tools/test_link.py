"""A link takes an answer to a request of Tracer's own, even when no call waits for it any more."""

import asyncio

from tracer.protocols.json_rpc import packed
from tracer.server.tools.link import Link


def test_a_reply_that_comes_after_its_call_was_cancelled_is_dropped():
    async def reply_late():
        link = Link("http://127.0.0.1/mcp", session=None)
        name, awaited = link._awaiting()
        awaited.cancel()  # The client has closed the stream on which it was asked.
        reply = {"id": name, "result": {"action": "decline"}}
        await link.from_client(reply, packed(**reply), way=None)
        assert not link._awaited

    asyncio.run(reply_late())
