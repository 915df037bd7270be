"""This patch lets in hundreds of clients that connect at once.

asyncio lets a hundred connections wait, and the rest are reset. uvloop accepts only one in each
turn of its loop, and a turn is long while many streams are open.
"""

import asyncio
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from mitmproxy.addons import proxyserver
from mitmproxy.proxy.mode_servers import ServerInstance
from mitmproxy.utils.asyncio_utils import create_task

from tracer import open_files

_BACKLOG = 4096


def _accept_all(listening: socket.socket, instance: ServerInstance[Any]) -> None:
    def protocol() -> asyncio.Protocol:
        return asyncio.StreamReaderProtocol(asyncio.StreamReader(), instance.handle_stream)

    async def serve(client: socket.socket) -> None:
        await asyncio.get_running_loop().connect_accepted_socket(protocol, client)

    try:
        while True:
            create_task(serve(listening.accept()[0]), name="accepting", keep_ref=True)
    except OSError as error:  # As a rule, no more are waiting.
        open_files.notice(error)


@contextmanager
def in_crowds(server: proxyserver.Proxyserver) -> Iterator[None]:
    loop = asyncio.get_running_loop()
    with ExitStack() as stack:
        for instance in server.servers:
            for own in (each for one in vars(instance)["_servers"] for each in one.sockets):
                same = stack.enter_context(socket.fromfd(own.fileno(), own.family, own.type))
                same.listen(_BACKLOG)
                if sys.platform != "win32":  # Its loop has no readers, and is not uvloop.
                    same.setblocking(False)
                    loop.add_reader(same, _accept_all, same, instance)
                    stack.callback(loop.remove_reader, same)
        yield
