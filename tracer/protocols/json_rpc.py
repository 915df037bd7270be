"""This module turns MCP's JSON-RPC into the form that Tracer keeps, free of any one connection."""

from tracer.model import jsonio
from tracer.model.canonical import without
from tracer.model.jsonio import Json, JsonObject

CANCELLED = "notifications/cancelled"
SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"
INTERNAL_ERROR = -32603

_OF_THE_CONNECTION = frozenset(
    {"progressToken", "io.modelcontextprotocol/clientInfo", "traceparent", "tracestate", "baggage"}
)
_METHODS = (
    "completion/", "logging/", "notifications/", "prompts/", "resources/", "server/discover",
    "subscriptions/", "tasks/result", "tools/",
)  # fmt: skip


def parse(raw: bytes) -> list[JsonObject]:
    """Return the message or the batch as a list, which is empty if the bytes are not JSON-RPC."""
    value = jsonio.loads_or_none(raw)
    batch = value if isinstance(value, list) else [value]
    if not all(map(_is_message, batch)):
        return []
    # A struct that serves for every kind of message gives a response a null method.
    return [each if each.get("method") is not None else without(each, ["method"]) for each in batch]


def _is_message(value: Json) -> bool:
    is_rpc = isinstance(value, dict) and "jsonrpc" in value
    return is_rpc and isinstance(value.get("method"), str | None)


def is_mcp(message: JsonObject) -> bool:
    """Say whether a message is MCP's. Others use JSON-RPC, and LSP starts with `initialize` too."""
    if (method := str(message.get("method", ""))) == "initialize":
        return "protocolVersion" in params_of(message) and "capabilities" in params_of(message)
    return method.startswith(_METHODS)


def params_of(message: JsonObject) -> JsonObject:
    return params if isinstance(params := message.get("params"), dict) else {}


def meta_of(message: JsonObject) -> JsonObject:
    return meta if isinstance(meta := params_of(message).get("_meta"), dict) else {}


def id_of(value: Json) -> str:
    """Return an id as a key, in which the number 1 and the text "1" stay different."""
    return jsonio.dumps(value)


def kept_params(request: JsonObject) -> JsonObject:
    params = without(params_of(request), ["_meta", "clientInfo"])
    meta = {key: value for key, value in meta_of(request).items() if key not in _OF_THE_CONNECTION}
    return {**params, "_meta": meta} if meta else dict(params)


def outcome_of(response: JsonObject) -> JsonObject:
    key = "error" if response.get("error") is not None else "result"
    return {key: response.get(key)}


def as_line(message: JsonObject) -> JsonObject:
    """Turn what a server sends into a line of a call's log."""
    if "method" not in message:
        return outcome_of(message)
    params = without(params_of(message), ["progressToken"])
    if SUBSCRIPTION in meta_of(message):
        params = {**params, "_meta": {**meta_of(message), SUBSCRIPTION: 0}}
    kind = "request" if "id" in message else "notify"
    return {kind: message["method"], **({"params": params} if "params" in message else {})}


def packed(**fields: Json) -> bytes:
    return jsonio.dump_bytes({"jsonrpc": "2.0", **fields})


def notification(line: JsonObject, request: JsonObject) -> bytes | None:
    """Fit a recorded notification to its new request. Progress goes only to one that asked."""
    params = dict(params_of(line))
    if line["notify"] == "notifications/progress":
        if (token := meta_of(request).get("progressToken")) is None:
            return None
        params["progressToken"] = token
    if SUBSCRIPTION in meta_of(line):
        params["_meta"] = {**meta_of(line), SUBSCRIPTION: request["id"]}
    return packed(method=line["notify"], **({"params": params} if params else {}))


def response(line: JsonObject, request: JsonObject) -> bytes:
    outcome = outcome_of(line)
    meta = jsonio.dig(outcome, "result._meta")
    if isinstance(meta, dict) and SUBSCRIPTION in meta:
        outcome = {"result": {**outcome["result"], "_meta": {**meta, SUBSCRIPTION: request["id"]}}}
    return packed(id=request["id"], **outcome)


def refusal(request: JsonObject, message: str) -> bytes:
    return packed(id=request.get("id"), error={"code": INTERNAL_ERROR, "message": message})


def tool_error(request: JsonObject, message: str) -> bytes:
    result = {"content": [{"type": "text", "text": message}], "isError": True}
    if "io.modelcontextprotocol/protocolVersion" in meta_of(request):
        result["resultType"] = "complete"
    return packed(id=request["id"], result=result)
