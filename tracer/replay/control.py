"""The HTTP API under /_tracer/, through which a suite in any language drives a replay."""

import os
from pathlib import Path

from pydantic import ValidationError

from tracer.errors import TracerError, explain
from tracer.model import jsonio
from tracer.model.jsonio import JsonObject
from tracer.replay.deck import Deck
from tracer.replay.player import Options
from tracer.replay.reply import Reply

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
        self._routes = {
            "GET ": self._index,
            "POST load": self._load,
            "POST reset": self._reset,
            "GET verdict": self._verdict,
        }

    def handle(self, method: str, path: str, body: bytes) -> Reply:
        try:
            if not (route := self._routes.get(f"{method} {path[len(PREFIX) :]}")):
                raise _Refused(404, f"There is no such route. GET {PREFIX} lists them.")
            return json_reply(200, route(jsonio.loads(body) if body else {}))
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

    def _verdict(self, body: JsonObject) -> JsonObject:
        player = self._deck.player
        if player is None:
            raise _Refused(409, "Nothing is being replayed.")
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
