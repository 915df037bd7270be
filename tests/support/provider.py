"""A fake provider on loopback. It plays a weather loop in any protocol, unless given a script."""

import socket
import ssl
import threading
import time
import uuid
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tracer import Choice, Exchange, Message, Response, Text, ToolCall, Usage, decode
from tracer.matching.history import History
from tracer.model.jsonio import dump_bytes
from tracer.protocols.codec import Call
from tracer.protocols.edits.responses import answered_with
from tracer.protocols.registry import codec_for

HANG_UP = object()


@dataclass
class Script:
    """A piece is a chunk, a tuple of chunks for one write, an Event to wait for, or HANG_UP.

    Bytes alone are a whole body.
    """

    pieces: list | bytes
    status: int = 200
    headers: dict = field(default_factory=dict)
    interim: bytes = b""
    trailer: bytes = b""


def weather(request):
    def call(name, arguments):
        return ToolCall(id=f"call_{uuid.uuid4().hex[:16]}", name=name, arguments=arguments)

    results = [result.text for message in request.messages for result in message.tool_results]
    if not request.tools:
        return [Text(text=f"You said: {request.messages[-1].text}")]
    if not results:
        return [call("get_city_code", '{"city":"Paris"}')]
    if len(results) == 1:
        return [call("get_weather", '{"code":"PAR"}')]
    return [Text(text=f"It is {results[-1]} in Paris.")]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def do_POST(self):
        provider = self.server.provider
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        provider.requests.append(Seen(self.command, self.path, self.headers, self.body))
        script = provider.scripts.popleft() if provider.scripts else provider.play(self)
        if script is HANG_UP:
            self.close_connection = True
            return
        whole = isinstance(script.pieces, bytes)
        usual = {"content-type": "application/json" if whole else "text/event-stream"}
        framing = (
            {"content-length": len(script.pieces)} if whole else {"transfer-encoding": "chunked"}
        )
        self.wfile.write(script.interim)
        self.send_response(script.status)
        for name, value in (usual | framing | script.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if whole:
            self.wfile.write(script.pieces)
            return
        for piece in script.pieces:
            if piece is HANG_UP:
                self.close_connection = True
                return
            if isinstance(piece, threading.Event):
                piece.wait(60)
            elif piece:
                chunks = piece if isinstance(piece, tuple) else [piece]
                self.wfile.write(b"".join(b"%x\r\n%s\r\n" % (len(c), c) for c in chunks))
        self.wfile.write(b"0\r\n%b\r\n" % script.trailer)

    do_GET = do_DELETE = do_POST


@dataclass
class Seen:
    method: str
    path: str
    headers: object
    body: bytes


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, request, address):
        """Clients hang up in many of the tests."""


class Provider:
    def __init__(self, certificate=None):
        self.requests = []
        self.exchanges = []
        self.scripts = deque()
        self.brain = weather
        self._history = History()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.port = self._server.server_port
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.port}"
        if certificate:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            certificate.configure_cert(context)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.stop()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def will(self, *args, **options):
        self.scripts.append(Script(*args, **options))

    def play(self, handler):
        call = Call.of(handler.command, handler.path, handler.body)
        if (codec := codec_for(call)) is None:
            return Script(dump_bytes({"path": handler.path}))
        request = self._history.expand(codec, codec.decode_request(call))
        message = Message(parts=self.brain(request))
        response = Response(
            id=f"resp_{uuid.uuid4().hex}",
            model=request.model,
            created=1_767_225_600,
            choices=[
                Choice(
                    message=message, finish_reason="tool_calls" if message.tool_calls else "stop"
                )
            ],
            usage=Usage(input_tokens=100, output_tokens=10, total_tokens=110),
        )
        asked = Exchange(
            url=self.url + handler.path, request_body=handler.body, started_at=time.time()
        )
        answered = answered_with(decode(asked), response)
        self._history.add(request, answered)
        self.exchanges.append(answered.exchange)
        pieces = (
            [frame.raw for frame in answered.frames]
            if request.stream
            else answered.exchange.response_body
        )
        return Script(pieces, headers=dict(answered.exchange.response_headers))


def closed_port():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        return unused.getsockname()[1]
