"""Deciding what each request gets."""

from tracer.protocols.step import Step
from tracer.redaction.redactor import Mask, Redactor
from tracer.replay import diagnosis
from tracer.replay.history import History
from tracer.replay.keys import Key, model_call_key, plain_key
from tracer.replay.library import Entry, Library, Source, host_of
from tracer.replay.reply import MARK, Reply, recorded_reply, refusal
from tracer.settings import Settings


class Player:
    def __init__(self, sources: list[Source], settings: Settings, repeat: bool = False) -> None:
        self.library = Library(sources)
        self.misses: list[str] = []
        self.served = 0
        self._repeat = repeat
        self._redactor = Redactor(settings)
        self._history = History(self.library.history)
        self._nearest = diagnosis.Nearest(self.library)
        self._last = -1

    def answer(self, incoming: Step, by_proxy: bool) -> Reply:
        step = Mask(self._redactor).request(incoming)
        request = step.request
        if step.codec and request:
            request = self._history.expand(step.codec, request)
            key = model_call_key(step, step.codec, request)
        else:
            key = plain_key(step)
        equal = [
            entry
            for entry in self.library.by_key.get(key.digest, [])
            if not (by_proxy and self.library.is_a_tools_own(entry))
            or host_of(entry.step) == host_of(step)
        ]
        if self._repeat and all(entry.used for entry in equal):
            for entry in equal:
                entry.used = False
        found = next((entry for entry in equal if not entry.used), None)
        if found is None:
            return self._miss(step, key, equal)
        found.used, self._last, self.served = True, found.order, self.served + 1
        if request:
            self._history.add(request, lambda: found.step.response)
        reply = recorded_reply(found.step)
        reply.headers.append((MARK, "exact"))
        return reply

    def _miss(self, step: Step, key: Key, equal: list[Entry]) -> Reply:
        if equal:
            lines = [
                f"{equal[-1]} of {equal[-1].source} is used up: this request was already answered",
                "To serve it again: tracer replay --repeat",
            ]
        elif nearest := self._nearest.to(key, self._last):
            found = list(diagnosis.differences(nearest.key.items, key.items))
            lines = [f"{nearest} differs from {nearest.source}"]
            lines += [f"  {line}" for line in diagnosis.explain(found)]
            lines.append("To record it anew: tracer record -- COMMAND")
        else:
            lines = [f"nothing is recorded in {', '.join(self.library.names)}"]
        self.misses.append("\n".join(lines))
        reply = refusal(step.codec, 400, self.misses[-1], "replay_miss")
        reply.headers.append((MARK, "miss"))
        return reply
