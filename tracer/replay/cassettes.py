"""A migration gives a request that matches nothing what vcrpy would have given it."""

from tracer.matching.entries import Entry
from tracer.matching.library import Library
from tracer.matching.matcher import Asked
from tracer.replay.reply import unreached


def as_vcrpy_would(library: Library, asked: Asked) -> Entry:
    """Return the first unused step with this method and URL, or else with this path.

    Without one, return a new entry for a refused connection. vcrpy records no such failure, and an
    SDK takes vcrpy's own refusal for one too.
    """
    own = asked.step.call
    unused = (entry for entry in library.entries if not (entry.used or entry.step.is_tool))
    alike = [e for e in unused if (e.step.call.method, e.step.call.path) == (own.method, own.path)]

    def distance(entry: Entry) -> tuple[bool, bool]:
        return entry.address.host != asked.address.host, entry.step.call.query != own.query

    if alike:
        return min(alike, key=distance)
    reply = unreached("The connection was refused, since no cassette holds this call.")
    answer = {"http_status": reply.status, "response_headers": reply.headers[:1]}
    step = asked.step.replace(**answer, response_body=reply.body, ending="closed")
    return Entry(step, asked.request, asked.key, "its cassette", len(library.entries), None, 0)
