"""This module prepares a request to go upstream in the middle of a replay."""

from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlsplit

from tracer.matching.history import History
from tracer.matching.misses import Miss
from tracer.model import jsonio
from tracer.model.tools import LISTENING
from tracer.protocols.edits.rewrite import Finder, rewrite_payloads
from tracer.protocols.providers import provider_at
from tracer.protocols.steps.step import Step
from tracer.redaction.masks import PLACEHOLDER
from tracer.replay.reply import UNREACHED, Reply
from tracer.upstreams import NOWHERE

PLACEHOLDER_KEY = "tracer-replay"
_ANSWERS = (404, 409, 410, 412)
"""From an outside host, these say how things stand, and are no failure."""


@dataclass
class GoLive:
    body: bytes | None = None
    """This body, if there is one, is sent instead of the client's own."""
    fail: Callable[[Step], Reply | None] | None = None
    """Where a fault is due, this takes the redacted exchange and gives the client's reply."""


def go_live(incoming: Step, history: History, unmask: Finder | None) -> GoLive | Miss:
    """Ready a request to go live, or say why not. Replayed history, unseen upstream, goes along."""
    exchange, host = incoming.exchange, urlsplit(incoming.exchange.url).hostname
    if host == NOWHERE:
        return cannot(
            f"no upstream is known for {incoming.call.path[:200]}",
            "Name one with --upstream [NAME=]URL, or use a base URL such as /openai/v1.",
        )
    provider = provider_at(host)
    if provider and any(value.endswith(PLACEHOLDER_KEY) for _, value in exchange.request_headers):
        variable = provider.key_variable or "your API key"
        return cannot("it has only Tracer's placeholder for a key", f"Set {variable}.")
    if any(PLACEHOLDER.search(value) for _, value in exchange.request_headers):
        cause = "it carries a masked secret, which the program got from a replayed answer"
        return cannot(cause, "Record it all anew.")
    codec, request = incoming.codec, incoming.request
    if not (codec and request) or (whole := history.expand(codec, request)) is request:
        return GoLive()
    if whole.conversation_id or not codec.encodes:
        cause = "the provider never saw its earlier steps, and they cannot be sent along"
        return cannot(cause, "Record it all anew.")
    body = jsonio.dump_bytes(codec.encode_request(codec.standalone(whole))[1])
    return GoLive(rewrite_payloads([body], unmask)[0] if unmask else body)


def cannot(cause: str, advice: str) -> Miss:
    return Miss("cannot_go_live", causes=(cause,), advice=advice)


def was_answered(step: Step) -> bool:
    """Say whether a live call came to its end, with an answer that the upstream itself gave."""
    unreached = step.error is not None and step.error.code == UNREACHED
    return step.exchange.ending == "closed" and not unreached


def failure_of(step: Step) -> str | None:
    """Say how a step ended in failure, if it did, in words that quote nothing of it."""
    tool, status = step.tool, step.exchange.http_status
    if step.status == "complete" and not (tool and not tool.outcome and not tool.is_routine):
        return None
    if step.is_socket and step.status == "cancelled":
        return None
    if step.error and step.error.code == UNREACHED:
        return "could not be reached"
    if step.is_outside and status in _ANSWERS:
        return None
    if status and status >= 400:
        return f"got status {status}"
    if tool and tool.outcome:
        return "ended in an error"
    if tool:
        return None if tool.method == LISTENING else "got no answer"
    causes = {"failed": "ended in an error", "interrupted": "was cut short"}
    return causes.get(step.status, "was given up by the client")


def is_an_outage(step: Step) -> bool:
    """Say whether a step failed through no fault of its request, so that a retry may succeed."""
    if (status := step.exchange.http_status or 0) >= 400:
        return status == 429 or status >= 500
    is_answered = step.tool and step.tool.outcome
    return not (is_answered or step.status == "cancelled") and failure_of(step) is not None
