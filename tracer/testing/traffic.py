"""The calls that one test makes, replayed and live."""

from collections.abc import Callable

from tracer.protocols.decoding.step import Step
from tracer.redaction.redactor import Redactor
from tracer.replay.player import Served

type Item = Step | Served


class Traffic:
    def __init__(self, redactor: Redactor, settle: Callable[[], None]) -> None:
        """`settle` waits for the calls that are just ending."""
        self.items: dict[str, Item] = {}
        self.tearing_down = False
        self.late: set[str] = set()
        """The exchanges that began while the test was torn down."""
        self.redactor, self._settle = redactor, settle

    def keep(self, item: Item) -> None:
        uid = _step(item).exchange.uid
        if self.tearing_down and uid not in self.items:
            self.late.add(uid)
        self.items[uid] = item

    def in_order(self) -> list[Item]:
        self._settle()
        return sorted(self.items.values(), key=lambda item: _step(item).exchange.started_at)

    def redacted(self, item: Item) -> Step:
        return self.redactor.redact(item.step) if isinstance(item, Served) else item


def _step(item: Item) -> Step:
    return item.step if isinstance(item, Served) else item
