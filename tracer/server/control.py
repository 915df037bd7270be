"""The HTTP API under /_tracer/, through which a suite in any language drives a replay."""

import os
from collections.abc import Callable
from pathlib import Path

from pydantic import ValidationError

from tracer.errors import TracerError, explain
from tracer.matching.options import Options
from tracer.model import jsonio
from tracer.model.jsonio import JsonObject
from tracer.protocols.parts.fields import Fields, kind_of
from tracer.replay.deck import Deck
from tracer.replay.player import Player
from tracer.replay.reply import Reply
from tracer.replay.stepper import Command, Stepper

PREFIX = "/_tracer/"


class Load(Options):
    recording: str


class _Refused(TracerError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def json_reply(status: int, value: JsonObject) -> Reply:
    return Reply(status, [("content-type", "application/json")], [(0, jsonio.dump_bytes(value))])


class Control:
    def __init__(self, deck: Deck) -> None:
        self._deck = deck
        self._next_run = 0
        self._routes: dict[str, Callable[[JsonObject], JsonObject | Reply]] = {
            "GET ": self._index,
            "POST load": self._load,
            "POST reset": self._reset,
            "GET verdict": self._verdict,
            "GET step": self._pause,
            "POST step": self._decide,
            "POST ag-ui": self._ag_ui,
        }

    def handle(self, method: str, path: str, body: bytes) -> Reply:
        try:
            if not (route := self._routes.get(f"{method} {path[len(PREFIX) :]}")):
                raise _Refused(404, f"There is no such route. GET {PREFIX} lists them.")
            answer = route(jsonio.loads(body) if body else {})
            return answer if isinstance(answer, Reply) else json_reply(200, answer)
        except ValidationError as error:
            return json_reply(400, {"error": {"message": explain(error)}})
        except TracerError as error:
            return json_reply(getattr(error, "status", 400), {"error": {"message": str(error)}})

    def _index(self, body: JsonObject) -> JsonObject:
        return {"routes": [route.replace(" ", f" {PREFIX}") for route in self._routes]}

    def _find(self, name: str) -> Path:
        if "\0" in name:
            raise _Refused(400, "A recording's name cannot hold a NUL.")
        for served in self._deck.served_paths:
            for path in (served / name, Path(name)):
                if path.resolve().is_relative_to(served.resolve()) and os.path.isfile(path):
                    return path
        folders = ", ".join(map(str, self._deck.served_paths)) or "none"
        raise _Refused(404, f"There is no recording {name!r} in the served folders ({folders}).")

    def _load(self, body: JsonObject) -> JsonObject:
        load = Load.model_validate(body)
        self._deck.load(
            self._find(load.recording), load.model_dump(exclude={"recording"}, exclude_unset=True)
        )
        return self._verdict({})

    def _reset(self, body: JsonObject) -> JsonObject:
        self._deck.reset()
        return self._verdict({})

    @property
    def _player(self) -> Player:
        if self._deck.player is None:
            raise _Refused(409, "Nothing is being replayed.")
        return self._deck.player

    @property
    def _stepper(self) -> Stepper:
        if self._player.stepper is None:
            raise _Refused(409, "This replay does not stop at its steps. Start it with --step.")
        return self._player.stepper

    def _pause(self, body: JsonObject) -> JsonObject:
        if (pause := self._stepper.current) is None:
            return {"paused": False}
        return {
            "paused": True,
            "step": pause.number,
            "added": [message.model_dump() for message in pause.added],
            "answer": pause.answer.model_dump(exclude_none=True),
            "miss": pause.miss,
        }

    def _decide(self, body: JsonObject) -> JsonObject:
        self._stepper.decide(Command.model_validate(body))
        return self._pause({})

    def _ag_ui(self, body: JsonObject) -> Reply:
        """The run that began with the user's last message, or else each run in turn."""
        # Imported here, since a replay starts sooner without them.
        from tracer.formats import ag_ui
        from tracer.store.store import runs_in

        if not (runs := runs_in([entry.step for entry in self._player.library.entries], "replay")):
            raise _Refused(404, "The source holds no run.")
        said = [kind_of(item, "content") for item in Fields(body).items("messages")][-1:]
        asked = (
            n for n, run in enumerate(runs) if [m.text for m in run.steps[0].added[-1:]] == said
        )
        number = next(asked, self._next_run % len(runs))
        self._next_run, run, speed = number + 1, runs[number], self._player.options.speed
        frames = ag_ui.stream(run, kind_of(body, "threadId"), kind_of(body, "runId"))
        pace = (run.duration_ms or 0) / 1000 / speed / len(frames) if speed else 0
        return Reply(
            200,
            [("content-type", "text/event-stream")],
            [(n * pace, f) for n, f in enumerate(frames)],
        )

    def _verdict(self, body: JsonObject) -> JsonObject:
        player = self._player
        unused = [f"{entry} of {entry.source}" for entry in player.unused()]
        verdict = player.verdict
        return {
            "ok": not (verdict.misses or unused),
            "served": verdict.served,
            "live": verdict.live,
            "misses": list(verdict.misses),
            "unused": unused,
            "notes": list(verdict.notes),
        }
