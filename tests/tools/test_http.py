"""What an MCP server on HTTP may do besides answering."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tests.redaction.test_canaries import everything_written


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.heard.append(self.path)
        moved = {"/slash": "/slash/", "/moved": "/new"}.get(self.path)
        status = 307 if moved else int(self.path[1:]) if self.path[1:].isdigit() else 200
        if self.path == "/login" and "authorization" not in self.headers:
            status = 401
        answer = {"jsonrpc": "2.0", "id": asked["id"], "result": {"id": uuid.uuid4().hex[:8]}}
        body = json.dumps(answer).encode() if status == 200 and self.path != "/200" else b""
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        self.send_header(*(("location", moved) if moved else ("content-type", "application/json")))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.heard = []
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield running
        running.shutdown()


def post(session, server, path, method="tools/call", **headers):
    asked = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"name": "refund"}}
    with httpx.Client(proxy=session.env["HTTP_PROXY"], verify=False, follow_redirects=True) as http:
        url = f"http://127.0.0.1:{server.server_port}{path}"
        reply = http.post(url, json=asked, headers=headers)
    return reply.status_code, reply.json() if reply.content[:1] == b"{" else None


def test_redirects_and_errors_with_no_body_replay(served, server):
    def run(mode):
        session = served.open("a.json", mode)
        paths = ("/slash", "/moved", "/500", "/404", "/200")
        return [post(session, server, path) for path in paths], session.finish()

    live, verdict = run("update")
    assert [status for status, _ in live] == [200, 200, 500, 404, 200] and verdict["saved"]
    server.heard.clear()
    replayed, verdict = run("replay")
    assert replayed == [*live[:4], (502, None)] and verdict["ok"] and not server.heard


def test_the_next_test_takes_no_stale_list_and_no_key_from_a_connection(served, server):
    def run(name, mode, *methods):
        session = served.open(name, mode, channel="one-channel-for-all")
        answers = [post(session, server, "/mcp?api_key=canary-7f3a9c1e5b", m) for m in methods]
        assert session.finish()["ok"]
        return answers

    run("a.json", "update", "server/discover", "tools/list")
    live = run("b.json", "update", "server/discover", "tools/list")
    run("c.json", "update", "tools/call")
    assert len(json.loads((served.folder / "b.json").read_text())["tools"]) == 2
    assert run("b.json", "replay", "server/discover", "tools/list") == live
    assert [name for name, data in everything_written(served.tracer) if b"canary" in data] == []


def test_a_key_in_the_path_is_not_stored_and_may_be_another(served, server):
    session = served.open("a.json", "update")
    live = post(session, server, path := "/s/canaryZjQ4NTk2YzEtOWE3Yi00ZDJl/mcp")
    assert session.finish()["saved"] and server.heard.pop() == path
    assert [name for name, data in everything_written(served.tracer) if b"canary" in data] == []
    session = served.open("a.json")
    assert post(session, server, "/s/otherXk29QaYzEtOWE3Yi00ZDJlp0ZZ/mcp") == live
    assert session.finish()["ok"] and not server.heard


def test_another_protocols_json_rpc_is_not_recorded(served, server):
    session = served.open("a.json", "update")
    assert [post(session, server, "/a2a", m)[0] for m in ("tasks/list", "eth_call")] == [200, 200]
    assert not session.finish()["saved"]


def test_a_refusal_is_kept_unless_a_login_overcame_it(served, server):
    session = served.open("a.json", "update")
    assert [post(session, server, path)[0] for path in ("/403", "/login")] == [403, 401]
    live = post(session, server, "/login", authorization="Bearer dummy")
    assert session.finish()["saved"]
    server.heard.clear()
    session = served.open("a.json")
    assert [post(session, server, path) for path in ("/403", "/login")] == [(403, None), live]
    assert session.finish()["ok"] and not server.heard
