import json
import select
import shutil
import socket
import socketserver
import threading
from contextlib import suppress
from pathlib import Path

import pytest
import trustme

from tests.support.commands import ROOT, TRACER

HERE = Path(__file__).parent
HOSTS = ("xai.test", "vertex.test", "studio.test", "shop.test")


@pytest.fixture(scope="session")
def python(tool):
    """The interpreter that has the SDKs of gRPC, which `make test-slow` installs."""
    return tool(str(ROOT / ".tools/grpc-sdks/bin/python"))


class _Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        while self.rfile.readline().strip():
            pass
        with socket.create_connection(("127.0.0.1", self.server.target)) as far, suppress(OSError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.request, self.request: far}
            while data := (ready := select.select([*other], [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


@pytest.fixture
def stand_in(tracer, python):
    """The stand-in, behind a company's proxy that takes every host to it."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(roots := tracer.folder / "roots.pem")
    chain = authority.issue_cert(*HOSTS).private_key_and_cert_chain_pem
    chain.write_to_path(tracer.folder / "server.pem")
    server = tracer.start(python, HERE / "stand_in.py", "server.pem", ready=r"ports (\S+)")
    secure, server.plain = map(int, server.url.removeprefix("http://").split(","))
    server.calls = lambda: [*map(json.loads, (tracer.folder / "calls.jsonl").open())]
    for name in ("agents.py", "shop.py"):
        shutil.copy(HERE / name, tracer.folder)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Tunnel) as proxy:
        proxy.target, proxy.daemon_threads = secure, True
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        tracer.env |= {"HTTPS_PROXY": f"http://127.0.0.1:{proxy.server_address[1]}"}
        tracer.env |= {"SSL_CERT_FILE": str(roots), "TRACER_COMMAND": TRACER}
        yield server
        proxy.shutdown()
