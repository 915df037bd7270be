"""What is recorded, what passes through, and through whom."""

import base64
import socket
import socketserver
import ssl
import threading
from contextlib import suppress

import httpx
import trustme

from tests.support.provider import Provider
from tests.support.traffic import ask, user


def test_a_tools_own_calls_are_recorded_only_when_included_and_can_be_blocked(tracer):
    with Provider() as wanted, Provider() as other:
        server = tracer.serve("record", "--include-host", f"127.0.0.1:{wanted.port}")
        with httpx.Client(proxy=server.url, verify=False) as client:
            client.post(f"{wanted.url}/upload", files={"file": ("a.txt", b"words")})
            assert client.get(f"{other.url}/page").json() == {"path": "/page"}
        server.stop()
        assert [row["url"] for row in tracer.exported()] == [f"{wanted.url}/upload"]
        assert f"127.0.0.1:{other.port} (see --include-host)" in server.output

        server = tracer.serve("replay", "last", "--block-network", "--repeat")
        with httpx.Client(proxy=server.url, verify=False) as client:

            def upload(url, content):
                return client.post(f"{url}/upload", files={"file": ("a.txt", content)})

            assert upload(wanted.url, b"words").headers["x-tracer-replay"] == "exact"
            assert upload(wanted.url, b"other words").headers["x-tracer-replay"] == "miss"
            assert "the network is blocked" in upload(other.url, b"words").text
        assert server.stop() == 1
        assert (len(wanted.requests), len(other.requests)) == (1, 1)


class CompanyProxy(socketserver.ThreadingTCPServer):
    """Knows that every host under .test is one of two local ports."""

    daemon_threads = True

    def __init__(self, plain, secure):
        super().__init__(("127.0.0.1", 0), None)
        self.ports, self.heads = {False: plain, True: secure}, []

    def finish_request(self, client, address):
        first = client.recv(65536)
        self.heads.append(first.partition(b"\r\n\r\n")[0].decode())
        tunnel = first.startswith(b"CONNECT")
        with socket.create_connection(("127.0.0.1", self.ports[tunnel])) as upstream:
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n") if tunnel else upstream.sendall(first)
            threading.Thread(target=pipe, args=(upstream, client), daemon=True).start()
            pipe(client, upstream)


def pipe(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


def test_a_corporate_proxy_and_its_bundle_are_used_upstream(tracer, provider):
    authority = trustme.CA()
    roots = tracer.write("company.pem", authority.cert_pem.bytes())
    with (
        Provider(authority.issue_cert("*.llm.test")) as secure,
        CompanyProxy(provider.port, secure.port) as company,
    ):
        threading.Thread(target=company.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://ann:pass%20word@127.0.0.1:{company.server_address[1]}"
        tracer.env = {"HTTPS_PROXY": address, "HTTP_PROXY": address, "SSL_CERT_FILE": str(roots)}
        upstreams = [
            "secure=https://api.llm.test",
            "plain=http://api.llm.test",
            f"local={provider.url}",
        ]
        server = tracer.serve(
            "record", "--ignore-host", "pinned.llm.test", *(f"--upstream={u}" for u in upstreams)
        )

        def answer(url, **options):
            return httpx.post(f"{url}/v1/chat/completions", json=ask(user("Hi")), **options).text

        for name in ("secure", "plain", "local"):
            assert "You said: Hi" in answer(f"{server.url}/{name}")
        assert "You said: Hi" in answer("https://api.llm.test", proxy=server.url, verify=False)
        pinned = ssl.create_default_context(cafile=roots)
        assert "You said: Hi" in answer("https://pinned.llm.test", proxy=server.url, verify=pinned)
        company.shutdown()
    assert [head.split(" HTTP")[0] for head in company.heads] == [
        "CONNECT api.llm.test:443",
        "POST http://api.llm.test/v1/chat/completions",
        "CONNECT api.llm.test:443",
        "CONNECT pinned.llm.test:443",
    ]
    assert all(base64.b64encode(b"ann:pass word").decode() in head for head in company.heads)
    assert "proxy-authorization" not in provider.requests[-1].headers
    assert len(tracer.exported()) == 4
