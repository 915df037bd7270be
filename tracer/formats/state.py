"""Files keep what Tracer itself knows of an exchange among the headers of its request."""

from tracer.model.exchange import Exchange, Headers

_TEST = "x-tracer-test"
_LACKS = "x-tracer-lacks"
_FLAGS = {
    ("x-tracer-inside-tool", "true"): "inside_tool",
    ("x-tracer-accepted", "true"): "accepted",
    ("x-tracer-phase", "teardown"): "in_teardown",
}
NAMES = frozenset({_TEST, _LACKS, *(name for name, _ in _FLAGS)})
"""A client's own headers of these names are dropped, or a file would read them as Tracer's."""


def request_headers(exchange: Exchange) -> Headers:
    flags = [pair for pair, field in _FLAGS.items() if getattr(exchange, field)]
    texts = [pair for pair in ((_TEST, exchange.test), (_LACKS, exchange.lacks)) if pair[1]]
    return [*exchange.request_headers, *flags, *texts]


def from_headers(exchange: Exchange) -> Exchange:
    """Turn Tracer's own headers into fields. Older databases and logs hold such headers too."""
    told = {n.lower(): value for n, value in exchange.request_headers if n.lower() in NAMES}
    if not told:
        return exchange
    sent = [pair for pair in exchange.request_headers if pair[0].lower() not in NAMES]
    flags = {field: told.get(name) == value for (name, value), field in _FLAGS.items()}
    lacks = told[_LACKS] if told.get(_LACKS) in ("selectors", "headers") else ""
    return exchange.replace(request_headers=sent, test=told.get(_TEST, ""), lacks=lacks, **flags)
