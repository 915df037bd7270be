"""What a replay server is playing, which may change while it runs."""

from collections.abc import Callable, Iterable
from pathlib import Path

from tracer.matching.library import Source
from tracer.matching.options import Options
from tracer.model.jsonio import JsonObject
from tracer.redaction.redactor import Redactor
from tracer.replay.player import Player
from tracer.replay.sources import file_source
from tracer.replay.verdict import Verdict
from tracer.settings import Settings


class Deck:
    def __init__(
        self,
        settings: Settings,
        options: Options | None = None,
        served_paths: Iterable[Path] = (),
        make_player: Callable[[list[Source], Settings, Options], Player] = Player,
    ) -> None:
        self.player: Player | None = None
        self.served_paths = list(served_paths)
        self._settings = settings
        self._usual = self._options = options or Options()
        self._make_player = make_player
        self._sources: list[Source] = []
        self._earlier = Verdict()

    def play(self, sources: list[Source], options: Options | None = None) -> None:
        options = options or self._usual
        player = self._make_player(sources, self._settings, options)
        if self.player:
            self._earlier.add(self.player.verdict)
        self.player, self._sources, self._options = player, sources, options

    def load(self, path: Path, changes: JsonObject) -> None:
        source = file_source(path, Redactor(self._settings))
        self.play([source], self._usual.model_copy(update=changes))

    def reset(self) -> None:
        self.play(self._sources, self._options)

    def whole_verdict(self) -> Verdict:
        whole = Verdict()
        for verdict in (self._earlier, self.player.verdict if self.player else Verdict()):
            whole.add(verdict)
        return whole
