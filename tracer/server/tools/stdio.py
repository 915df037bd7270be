"""This module is Tracer's end of `tracer mcp`, which sends it each line of client and server.

Each message on the socket starts with a letter. From the shim: H hello, C a line of the client's,
S one of the server's, E the client's end, X the server's exit code. To the shim: B begin the server
with these variables, C a line for the client, S one for the server, E end its input, X exit.
"""

import asyncio
import re
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from itertools import dropwhile, takewhile
from pathlib import PureWindowsPath

from tracer.errors import NoSessionError
from tracer.model import jsonio
from tracer.model.messages import Typed
from tracer.model.secret_names import opens_access
from tracer.model.tools import STDIO, url_of
from tracer.protocols import json_rpc
from tracer.protocols.wire.sockets import SocketMessage
from tracer.redaction.shapes import reads_as_words
from tracer.replay.sockets.peers import Connect, Peer
from tracer.server.tools.link import Call, Link
from tracer.sessions.session import Session

type Variables = Callable[[Session, Mapping[str, str]], dict[str, str]]
"""Such a function takes a server's environment, and gives what leads its calls into the session."""

_SCRIPT = re.compile(r"[^=]+\.(py|[cm]?[jt]s|rb|sh|jar|dll)")
_RUNS_A_PACKAGE = ("bunx", "npx", "pnpx", "uvx")
_OF_WINDOWS = re.compile(r"(?i)\.(exe|cmd|bat|ps1)\Z")
_LINGER_SECONDS = 1


class _Hello(Typed):
    name: str | None = None
    command: list[str]
    env: dict[str, str] = {}


def _as_elsewhere(command: list[str]) -> list[str]:
    """Return a command less what only Windows needs: its shell, its suffixes and its `py`."""
    program, *words = command
    name = _OF_WINDOWS.sub("", PureWindowsPath(program).name)
    switches = [*takewhile(re.compile(r"/[A-Za-z](:\w+)?").fullmatch, words)]
    if name.lower() == "cmd" and switches and (line := words[len(switches) :]):
        if len(line) == 1:  # The whole command is one word, perhaps in a second pair of quotes.
            bare = re.sub(r'\A"(".*|[^"]*)"\Z', r"\1", line[0])
            line = [word.strip('"') for word in re.findall(r'"[^"]*"|\S+', bare)]
        return _as_elsewhere(line) if line else command
    if name.lower() == "py":
        return ["python", *dropwhile(re.compile(r"-3[\d.-]*|-V:.+").fullmatch, words)]
    return [name, *words]


def name_of(command: list[str]) -> str:
    """Return a server's name, which is the same on every system."""
    return _name_as_typed(_as_elsewhere(command))


def _name_as_typed(command: list[str]) -> str:
    """Name the script, module or package, and the plain words after it. The rest may differ between
    machines, or be secret."""
    program, at = PureWindowsPath(command[0]).stem, 0
    for position, word in enumerate(command[1:], 1):
        before = command[position - 1]
        package = program in _RUNS_A_PACKAGE and (position == 1 or before in ("-y", "--yes"))
        if (script := _SCRIPT.fullmatch(word)) or before == "-m" or (package and word[:1] != "-"):
            program = PureWindowsPath(word).stem if script else re.sub(r"(?<=.)[@=].*", "", word)
            at = position
            break
    words = [
        word
        for before, word in zip(command[at:], command[at + 1 :], strict=False)
        if re.fullmatch(r"[a-z]+(-[a-z]+)*", word) and reads_as_words(word, 1)
        if not (re.fullmatch(r"-\w", before) or opens_access(before))
    ]
    return " ".join([program.replace(" ", "-"), *words[:4]])


class Shim:
    subprotocol: str | None = None

    def __init__(self, session: Callable[[], Session], variables: Variables) -> None:
        self._session, self._variables = session, variables

    async def play(self, client: Peer, connect: Connect | None) -> None:
        with suppress(NoSessionError, ValueError):
            hello = _Hello.model_validate_json((await client.receive()).data[1:])
            redactor = self._session().tools.redactor
            redactor.note_secrets(hello.command)
            # Older recordings name a server on Windows after its shell.
            names = (
                hello.name or it(hello.command or ["server"]) for it in (name_of, _name_as_typed)
            )
            url, former = (url_of(STDIO, redactor.text(name)) for name in names)
            link = Link(url, self._session, former)
            await _Lines(client, link, lambda: self._variables(self._session(), hello.env)).serve()


class _Lines:
    def __init__(self, shim: Peer, link: Link, variables: Callable[[], dict[str, str]]) -> None:
        self._shim, self._link, self._variables = shim, link, variables
        self._started = self._ending = False
        self._tasks: set[asyncio.Task[None]] = set()

    async def serve(self) -> None:
        try:
            while (message := await self._shim.receive()).kind != "c":
                await self._take(message.data[:1], message.data[1:])
        finally:
            self._link.close()
            for task in self._tasks:
                task.cancel()

    async def _take(self, kind: bytes, raw: bytes) -> None:
        if kind == b"C":
            batch = json_rpc.parse(raw)
            for message in batch:
                own = jsonio.dump_bytes(message) if raw.lstrip()[:1] == b"[" else raw
                self._start(self._link.from_client(message, own, self))
            if self._started and not batch:
                await self._say(b"S", raw)
        elif kind == b"S" and await self._link.from_server(raw):
            await self._say(b"C", raw)
        elif kind == b"E":
            self._start(self._end(set(self._tasks)))
        elif kind == b"X":
            if not self._ending:
                self._link.server_ended(int(raw))
            await self._say(b"X", raw)

    def _start(self, work: Coroutine[None, None, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def _end(self, unfinished: set[asyncio.Task[None]]) -> None:
        """End the input, but first let what was asked just before the end get its answer."""
        if unfinished:
            await asyncio.wait(unfinished, timeout=_LINGER_SECONDS)
        self._ending = not self._link.is_busy
        await self._say(*((b"E", b"") if self._started else (b"X", b"0")))

    async def _say(self, kind: bytes, raw: bytes) -> None:
        await self._shim.send(SocketMessage(False, "b", kind + raw))

    async def answer(self, raw: bytes, status: int | None = None) -> None:
        await self._say(b"C", raw)

    follow = answer

    async def decline(self, call: Call, status: int, raw: bytes, location: str | None) -> None:
        await self.answer(json_rpc.refusal(call.request, raw.decode(errors="replace")))

    async def forward(self, raw: bytes, call: Call | None = None) -> None:
        if not self._started:
            self._started = True
            await self._say(b"B", jsonio.dump_bytes(self._variables()))
        await self._say(b"S", raw)

    tell = forward

    async def crash(self, code: int) -> None:
        await self._say(b"X", b"%d" % code)
