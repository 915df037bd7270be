"""Every host outside this machine, as one proxy on loopback that answers for them all."""

import base64
import itertools
import json
import socket
import ssl
import threading
import time
import uuid
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import httpx
import trustme

from tests.support.provider import Seen

STS = """<AssumeRoleResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><AssumeRoleResult>
<Credentials><AccessKeyId>ASIACANARYCANARY{n:04}</AccessKeyId><SecretAccessKey>{secret}
</SecretAccessKey><SessionToken>{token}</SessionToken><Expiration>{until}</Expiration></Credentials>
</AssumeRoleResult></AssumeRoleResponse>"""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    origin = ""

    def log_message(self, *args):
        pass

    def do_CONNECT(self):
        host = self.path.rpartition(":")[0]
        self.send_response(200)
        self.end_headers()
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.server.world.authority.issue_cert(host).configure_cert(context)
        self.request, self.origin = context.wrap_socket(self.connection, server_side=True), host
        self.close_connection = False
        self.setup()

    def _body(self):
        if "chunked" not in self.headers.get("transfer-encoding", ""):
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        sizes = iter(lambda: int(self.rfile.readline(), 16), 0)
        return b"".join(self.rfile.read(size + 2)[:-2] for size in sizes) + self.rfile.read(2)[:0]

    def do_POST(self):
        url = urlsplit(f"https://{self.origin}{self.path}" if self.origin else self.path)
        place = url.netloc + url.path
        seen = Seen(self.command, place, self.headers, self._body())
        self.server.world.calls.append(seen)
        status, body, headers = self.server.world.answer(seen)
        if not isinstance(body, bytes):
            body = json.dumps(body).encode()
        self.send_response(status)
        usual = {"content-type": "application/json", "content-length": len(body)}
        for name, value in (usual | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    do_GET = do_HEAD = do_PUT = do_PATCH = do_DELETE = do_POST


class _Server(ThreadingHTTPServer):
    def handle_error(self, request, address):
        """Clients hang up in many of the tests."""


class World:
    """`llm.test` is the provider. It and `/private` want a token that a login here has issued."""

    def __init__(self, folder, provider):
        self.calls, self.tokens, self.answers = [], set(), {}
        self.authority, self._provider = trustme.CA(), provider
        self.numbers = itertools.count(1)
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.world = self
        self.authority.cert_pem.write_to_path(roots := folder / "world.pem")
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.env = {"HTTP_PROXY": self.url, "HTTPS_PROXY": self.url, "NO_PROXY": "127.0.0.1"}
        self.env |= dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"), str(roots))

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()

    def take(self):
        taken, self.calls = [f"{call.method} {call.path}" for call in self.calls], []
        return taken

    def _token(self):
        self.tokens.add(token := f"canary{uuid.uuid4().hex}")
        return token

    def _login(self, seen):
        host, _, path = seen.path.partition("/")
        if path.endswith("openid-configuration"):
            base = f"https://{host}/{path.split('/')[0]}"
            ends = {f"{n}_endpoint": f"{base}/oauth2/v2.0/{n}" for n in ("authorization", "token")}
            return {"issuer": f"{base}/v2.0", **ends}
        if path.endswith(("token", "login")):
            expiry = {"expires_in": 3600, "expires_at": int(time.time()) + 3600}
            return {"access_token": self._token(), "token_type": "Bearer", **expiry}
        if b"Action=AssumeRole" in seen.body:
            until = f"{datetime.now(UTC) + timedelta(hours=1):%Y-%m-%dT%H:%M:%SZ}"
            secret = f"canary{base64.b64encode(uuid.uuid4().bytes).decode()[:20]}"
            given = {"n": next(self.numbers), "secret": secret, "token": self._token()}
            return STS.format(**given, until=until).replace("\n", "").encode()
        if "GetSecretValue" in seen.headers.get("x-amz-target", ""):
            held = {"host": "db.test", "word": self._token()}
            return {"Name": json.loads(seen.body)["SecretId"], "SecretString": json.dumps(held)}
        return None

    def answer(self, seen):
        if scripted := self.answers.get(seen.path):
            return scripted(seen)
        if (login := self._login(seen)) is not None:
            return 200, login, {}
        is_known = any(token in str(seen.headers) for token in self.tokens)
        if seen.path.startswith("llm.test") or "/private" in seen.path:
            if not is_known:
                return 401, {"error": {"message": "Who are you?"}}, {}
            if seen.path.startswith("llm.test"):
                url = self._provider.url + seen.path.removeprefix("llm.test")
                return 200, httpx.post(url, content=seen.body, verify=False).content, {}
        return 200, {"number": next(self.numbers)}, {}


class Listener:
    """A port that counts its connections, and hangs up on each."""

    def __init__(self):
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.port, self.connections = self._socket.getsockname()[1], 0

    def _accept(self):
        while True:
            try:
                self._socket.accept()[0].close()
            except OSError:
                return
            self.connections += 1

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *error):
        self._socket.close()
