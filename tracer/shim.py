"""`tracer mcp` stands where an MCP server's command was, and passes its lines through Tracer.

It decides nothing, and imports little, since each server's start waits for it. The messages are
described in `server/tools/stdio.py`.
"""

import json
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from typing import NoReturn

from tracer.programs import exit_code, startable

_VARIABLE = "TRACER_URL"
_HANDSHAKE = (
    "GET {path}/_tracer/tools/stdio HTTP/1.1\r\nHost: {host}\r\nUpgrade: websocket\r\n"
    "Connection: Upgrade\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
    "Sec-WebSocket-Version: 13\r\n\r\n"
)
# Of these only the names go to Tracer, which needs to know no more than that they are set.
_TOLD_BY_NAME = ("KEY", "TOKEN", "SECRET", "PASSWORD", "URL", "ENDPOINT", "HOST", "BASE")
_TOLD_WHOLE = ("HOME", "_OPTIONS", "PYTHONPATH", "_CERT_FILE", "_CERT_DIR", "_CA_BUNDLE", "_CERTS")


def _environments_above() -> Iterator[dict[str, str]]:
    """Yield each ancestor's environment, as MCP clients strip the session from a server's."""
    if sys.platform != "linux":
        import psutil

        for parent in psutil.Process().parents():
            with suppress(psutil.Error):
                yield parent.environ()
        return
    pid = os.getppid()
    with suppress(OSError):
        while pid:
            with suppress(PermissionError), open(f"/proc/{pid}/environ", "rb") as file:
                pairs = (os.fsdecode(pair).partition("=") for pair in file.read().split(b"\0"))
                yield {name: value for name, _, value in pairs}
            with open(f"/proc/{pid}/stat", "rb") as file:
                pid = int(file.read().rpartition(b")")[2].split()[1])


class _Socket:
    """This class is as much of a WebSocket client as the shim needs."""

    def __init__(self, url: str) -> None:
        host, _, path = url.removeprefix("http://").partition("/")
        name, _, port = host.rpartition(":")
        self._socket = socket.create_connection((name.strip("[]").encode(), int(port)))  # type: ignore[arg-type]
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.sendall(_HANDSHAKE.format(path=f"/{path}".rstrip("/"), host=host).encode())
        self._reader, self._sending = self._socket.makefile("rb"), threading.Lock()
        if self._reader.readline().split()[1:2] != [b"101"]:
            raise ConnectionError("its session is not open")
        while self._reader.readline().strip():
            pass

    def send(self, data: bytes) -> None:
        size = len(data)
        if size < 126:
            length = [size]
        elif size < 65536:
            length = [126, *size.to_bytes(2)]
        else:
            length = [127, *size.to_bytes(8)]
        # A mask of zeros leaves the data as it is.
        head = bytes([0x82, 0x80 | length[0], *length[1:], 0, 0, 0, 0])
        with self._sending, suppress(OSError):
            self._socket.sendall(head + data)

    def __iter__(self) -> Iterator[bytes]:
        with suppress(OSError):
            while len(head := self._reader.read(2)) == 2 and head[0] != 0x88:
                more = {126: 2, 127: 8}.get(head[1], 0)
                size = int.from_bytes(self._reader.read(more)) if more else head[1]
                yield self._reader.read(size)


class _Server:
    def __init__(self, command: list[str], variables: dict[str, str], tracer: _Socket) -> None:
        import queue
        import subprocess

        self.lines: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self.process = subprocess.Popen(
            startable(command),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **variables},
        )
        _in_background(self._read, tracer)
        # A server that does not read must not keep its own output from the client.
        _in_background(self._write)

    def _read(self, tracer: _Socket) -> None:
        for line in self.process.stdout or ():
            tracer.send(b"S" + line.removesuffix(b"\n"))
        tracer.send(b"X%d" % self.process.wait())

    def _write(self) -> None:
        assert self.process.stdin
        with suppress(OSError), self.process.stdin as pipe:
            while (line := self.lines.get()) is not None:
                pipe.write(line + b"\n")
                pipe.flush()


def _in_background(work: Callable[..., None], *args: object) -> None:
    threading.Thread(target=work, args=args, daemon=True).start()


def _pass_input(tracer: _Socket) -> None:
    with suppress(OSError), open(0, "rb", closefd=False) as lines:
        for line in lines:
            tracer.send(b"C" + line.removesuffix(b"\n"))
    tracer.send(b"E")


def _cannot_run(command: list[str], error: OSError) -> int:
    print(f"tracer mcp: cannot run {command[0]}: {error.strerror}.", file=sys.stderr)
    return 127 if isinstance(error, FileNotFoundError) else 126


def _relay(tracer: _Socket, command: list[str]) -> int:
    server = None

    def stop(number: int, frame: object) -> None:
        if server is None:
            os._exit(128 + number)
        if sys.platform != "win32":  # There the console has told the server too.
            server.process.send_signal(number)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    _in_background(_pass_input, tracer)
    try:
        for message in tracer:
            kind, rest = message[:1], message[1:]
            if kind == b"C":
                sys.stdout.buffer.write(rest + b"\n")
                sys.stdout.buffer.flush()
            elif kind == b"B":
                try:
                    server = _Server(command, json.loads(rest), tracer)
                except OSError as error:
                    tracer.send(b"X%d" % _cannot_run(command, error))
            elif kind == b"X":
                return int(rest)
            elif server:
                server.lines.put(rest if kind == b"S" else None)
        print("tracer mcp: Tracer has gone.", file=sys.stderr)
    except BrokenPipeError:
        pass
    finally:
        if server:
            server.process.terminate()
    return 1


def run(name: str | None, command: list[str]) -> NoReturn:
    found = (each.get(_VARIABLE) for each in chain([dict(os.environ)], _environments_above()))
    if not (url := next(filter(None, found), None)):
        try:
            if sys.platform == "win32":
                import subprocess

                sys.exit(exit_code(subprocess.call(startable(command))))
            os.execvp(command[0], command)
        except OSError as error:
            sys.exit(_cannot_run(command, error))
    try:
        tracer = _Socket(url)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        sys.exit(f"tracer mcp: {command[0]} was not started, as Tracer cannot be reached: {cause}.")
    given = (name for name, value in os.environ.items() if value)
    wanted = (name for name in given if name.endswith(_TOLD_WHOLE + _TOLD_BY_NAME))
    told = {name: os.environ[name] if name.endswith(_TOLD_WHOLE) else "set" for name in wanted}
    tracer.send(b"H" + json.dumps({"name": name, "command": command, "env": told}).encode())
    code = _relay(tracer, command)
    if sys.platform == "win32":
        os._exit(exit_code(code))
    if code < 0:
        with suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code % 256)
