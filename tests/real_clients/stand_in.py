"""All providers at once, behind a proxy, so that each client keeps its usual address."""

import json
import ssl

import trustme
from websockets.frames import Opcode
from websockets.server import ServerProtocol

from tests.support.provider import Provider, Script, _Handler

HOSTS = ("api.anthropic.com", "api.openai.com", "chatgpt.com", "generativelanguage.googleapis.com")


class _Proxying(_Handler):
    def do_CONNECT(self):
        if self.path.partition(":")[0] not in HOSTS:
            self.send_error(403)
            return
        self.send_response(200)
        self.end_headers()
        self.request = self.server.provider.tls.wrap_socket(self.connection, server_side=True)
        self.setup()
        self.close_connection = False

    def do_GET(self):
        if self.headers.get("upgrade", "").lower() != "websocket":
            self.do_POST()
            return
        socket, message = ServerProtocol(max_size=None), b""
        head = "".join(f"{name}: {value}\r\n" for name, value in self.headers.items())
        socket.receive_data(self.raw_requestline + head.encode() + b"\r\n")
        socket.send_response(socket.accept(*socket.events_received()))
        self.close_connection = True
        while True:
            self.wfile.write(b"".join(socket.data_to_send()))
            if not (data := self.rfile.read1()):
                return
            socket.receive_data(data)
            for frame in socket.events_received():
                message += frame.data if frame.opcode in (Opcode.TEXT, Opcode.CONT) else b""
                if frame.fin and message:
                    for event in self._turn(json.loads(message)):
                        socket.send_text(event)
                    message = b""

    def _turn(self, asked):
        del asked["type"]
        self.command, self.body = "POST", json.dumps(asked | {"stream": True}).encode()
        events = self.server.provider.play(self).pieces
        return [event.partition(b"data: ")[2].strip() for event in events]


class StandIn(Provider):
    def __init__(self, folder):
        super().__init__()
        self._server.RequestHandlerClass = _Proxying
        authority, roots = trustme.CA(), folder / "stand-in.pem"
        authority.cert_pem.write_to_path(roots)
        self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(*HOSTS).configure_cert(self.tls)
        self.variables = {"HTTPS_PROXY": self.url, "SSL_CERT_FILE": str(roots)}

    def play(self, handler):
        if handler.path.startswith("/backend-api/codex/models"):
            return Script(b'{"models": []}')
        if not handler.path.startswith(("/v1/", "/v1beta/")):
            return Script(b'{"error": {"message": "Not found"}}', 404)
        return super().play(handler)
