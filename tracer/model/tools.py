"""A call to a tool, by MCP or as a function, has one form for every transport.

Its exchange has a method of its own, and the server or function for a URL. The request is the call
less its ids. The response has a line of JSON for each thing that happened, of which one is a
`result` or an `error`. Any other is one of these:

    {"notify": METHOD, "params": ...}    the server's notification
    {"request": METHOD, "params": ...}   the server's own request
    {"reply": {...}, "to": N}            the client's answer to the Nth of those
    {"cancelled": true}                  the client gave up
    {"line": TEXT}                       something that is no JSON-RPC
    {"redirect": URL}                    where an HTTP server sent the client
    {"promised": true}                   a JavaScript function gave its outcome as a promise
    {"changed": {NAME: VALUE}}           what a function made of the arguments that it changed
    {"exit": CODE}                       the server's process ended
"""

from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import quote, unquote

from tracer.model import jsonio
from tracer.model.exchange import Exchange
from tracer.model.jsonio import Json, JsonObject

MCP, FUNCTION = "MCP", "CALL"
STDIO, OF_FUNCTION = "stdio:", "function:"
CALLING = "tools/call"
LISTENING = "subscriptions/listen"
LOG_HEADERS = [("content-type", "application/x-ndjson")]
_DOING = frozenset({CALLING, "completion/complete", "prompts/get", "resources/read"})


@dataclass
class ToolExchange:
    url: str
    method: str
    """The method is MCP's. For a function it is `tools/call` too."""
    params: JsonObject
    log: list[JsonObject]

    @classmethod
    def of(cls, exchange: Exchange, body: JsonObject) -> "ToolExchange":
        lines = map(jsonio.loads_or_none, exchange.response_body.split(b"\n"))
        params = given if isinstance(given := body.get("params"), dict) else {}
        log = [line for line in lines if isinstance(line, dict)]
        return cls(exchange.url, str(body.get("method", "")), params, log)

    @property
    def server(self) -> str | None:
        """Return the server's name on stdio, its URL on HTTP, or None for a function."""
        if self.url.startswith(OF_FUNCTION):
            return None
        return unquote(self.url.removeprefix(STDIO)) if self.url.startswith(STDIO) else self.url

    @property
    def name(self) -> str | None:
        """Return the name of the tool that is called, if one is."""
        return str(self.params.get("name", "")) if self.method == CALLING else None

    @property
    def arguments(self) -> Json:
        return self.params.get("arguments") or {}

    @property
    def is_routine(self) -> bool:
        """Say whether it only connects, lists or subscribes, which clients do as they like."""
        return self.method not in _DOING and not self.method.startswith("tasks/")

    @property
    def outcome(self) -> JsonObject:
        return next((line for line in self.log if "result" in line or "error" in line), {})

    @property
    def text(self) -> str | None:
        """Return the result as a model would be told it, or None if there is none."""
        if "result" not in self.outcome:
            return None
        result = self.outcome["result"]
        content = result.get("content") if self.server and isinstance(result, dict) else None
        if isinstance(content, list) and all(jsonio.dig(c, "type") == "text" for c in content):
            result = "\n".join(str(part.get("text", "")) for part in content) or result
        return result if isinstance(result, str) else jsonio.dumps(result)

    @property
    def error(self) -> str | None:
        if "error" in self.outcome:
            kind, said = (jsonio.dig(self.outcome["error"], key) for key in ("type", "message"))
            return ": ".join(str(part) for part in (kind, said) if part) or "error"
        if self.server and jsonio.dig(self.outcome, "result.isError"):
            return self.text
        codes = (line["exit"] for line in self.log if "exit" in line and not self.outcome)
        return next((f"The server exited with {code}." for code in codes), None)

    def __str__(self) -> str:
        what = self.method if self.name is None else f"the call of {self.name}"
        return f"{what[:100]} on {self.server[:100]}" if self.server else what[:100]


def url_of(prefix: str, name: str) -> str:
    return prefix + quote(name, safe=" @[]:", errors="backslashreplace")


def request_of(url: str, method: str, params: JsonObject) -> Exchange:
    return Exchange(
        method=FUNCTION if url.startswith(OF_FUNCTION) else MCP,
        url=url,
        request_body=jsonio.dump_bytes({"method": method, "params": params}),
        http_status=200,
        response_headers=LOG_HEADERS,
    )


def log_bytes(log: Iterable[JsonObject]) -> bytes:
    return b"".join(jsonio.dump_bytes(line) + b"\n" for line in log)
