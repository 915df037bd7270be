"""These routes steer what one session is playing."""

import os
from collections.abc import Iterable
from pathlib import Path

from tracer.errors import TracerError
from tracer.formats.age_files import on_disk
from tracer.model.jsonio import JsonObject
from tracer.options import Options
from tracer.protocols.parts.fields import Fields, kind_of
from tracer.redaction.redactor import Redactor
from tracer.replay.player import Player
from tracer.replay.reply import Reply
from tracer.replay.sources import file_source
from tracer.replay.stepper import Command, Pause, Stepper
from tracer.server.control import ControlRequest, Handler, RefusedError
from tracer.settings import Settings

_CHANGED_BY_LOAD = {"repeat", "exact", "portable", "speed", "fault"}


class Load(Options):
    recording: str


def _player(request: ControlRequest) -> Player:
    if (session := request.session()).player is None or not session.policy.rules.plays:
        raise RefusedError(409, "Nothing is being replayed.")
    return session.player


def _stepper(request: ControlRequest) -> Stepper:
    _player(request)
    if (stepper := request.session().stepper) is None:
        raise RefusedError(409, "This replay does not stop at its steps. Start it with --step.")
    return stepper


def _described(pause: Pause) -> JsonObject:
    return {
        "id": pause.id,
        "step": pause.number,
        "added": [message.model_dump() for message in pause.added],
        "answer": pause.answer.model_dump(exclude_none=True),
        "miss": pause.miss.message if pause.miss else None,
        "difference": pause.miss.as_json() if pause.miss else None,
        "abandoned": pause.abandoned,
    }


class ReplayRoutes:
    def __init__(self, settings: Settings, served: Iterable[Path]) -> None:
        self._settings, self._served = settings, list(served)
        self._next_run = 0
        self.routes: dict[str, Handler] = {
            "POST load": self._load,
            "POST reset": self._reset,
            "GET verdict": self._verdict,
            "GET step": self._pause,
            "POST step": self._decide,
            "POST ag-ui": self._ag_ui,
        }

    def _find(self, name: str) -> Path:
        if "\0" in name:
            raise TracerError("A recording's name cannot hold a NUL.")
        for served in self._served:
            for path in map(on_disk, (served / name, Path(name))):
                if path.resolve().is_relative_to(served.resolve()) and os.path.isfile(path):
                    return path
        folders = ", ".join(map(str, self._served)) or "none"
        raise RefusedError(
            404, f"There is no recording {name!r} in the served folders ({folders})."
        )

    async def _load(self, request: ControlRequest) -> JsonObject:
        load, session = Load.model_validate(body := request.body), request.session()
        if others := sorted(body.keys() - _CHANGED_BY_LOAD - {"recording"}):
            raise TracerError(f"{others[0]} is not a known key")
        source = file_source(self._find(load.recording), Redactor(self._settings))
        changes = load.model_dump(include=_CHANGED_BY_LOAD, exclude_unset=True)
        session.play([source], session.policy.options.replace(**changes))
        return await self._verdict(request)

    async def _reset(self, request: ControlRequest) -> JsonObject:
        player = _player(request)
        request.session().play(player.library.sources, player.options)
        return await self._verdict(request)

    async def _verdict(self, request: ControlRequest) -> JsonObject:
        _player(request)
        return request.session().verdict().as_json()

    async def _pause(self, request: ControlRequest) -> JsonObject:
        waiting = [*map(_described, _stepper(request).waiting)]
        return {"paused": True, **waiting[0], "waiting": waiting} if waiting else {"paused": False}

    async def _decide(self, request: ControlRequest) -> JsonObject:
        _stepper(request).decide(Command.model_validate(request.body))
        return await self._pause(request)

    async def _ag_ui(self, request: ControlRequest) -> Reply:
        """Stream the run that began with the user's last message, or else each run in turn."""
        from tracer.formats import ag_ui
        from tracer.store.store import runs_in

        player, body = _player(request), request.body
        steps = [entry.step for entry in player.library.entries]
        if not (runs := runs_in(steps, "replay", self._settings)):
            raise RefusedError(404, "The source holds no run.")
        said = [kind_of(item, "content") for item in Fields(body).items("messages")][-1:]
        inputs = [[message.text for message in run.steps[0].added[-1:]] for run in runs]
        number = inputs.index(said) if said in inputs else self._next_run % len(runs)
        self._next_run, run, speed = number + 1, runs[number], player.options.speed
        frames = ag_ui.stream(run, kind_of(body, "threadId"), kind_of(body, "runId"))
        pace = (run.duration_ms or 0) / 1000 / speed / len(frames) if speed else 0
        pieces = [(n * pace, frame) for n, frame in enumerate(frames)]
        return Reply(200, [("content-type", "text/event-stream")], pieces)
