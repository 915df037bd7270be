"""This module reads a provider's JSON without trusting its types and without losing any of it."""

from tracer.model.jsonio import Json, JsonObject


class Fields:
    """A decoder uses this to take typed fields out of a JSON object.

    A field that is never taken, or that has the wrong type, stays for `extra()`. So a decoder
    neither fails on odd input nor drops something that would tell two requests apart.
    """

    __slots__ = ("_children", "_rest")

    def __init__(self, value: Json) -> None:
        self._rest: JsonObject = dict(value) if isinstance(value, dict) else {"value": value}
        self._children: dict[str, Fields] = {}

    def __contains__(self, key: str) -> bool:
        return self._rest.get(key) is not None

    def peek(self, key: str) -> Json:
        return self._rest.get(key)

    def take(self, key: str) -> Json:
        return self._rest.pop(key, None)

    def drop(self, *keys: str) -> None:
        for key in keys:
            self._rest.pop(key, None)

    def take_if(self, key: str, value: Json) -> bool:
        """Take the field only where it has this value."""
        found = key in self._rest and self._rest[key] == value
        if found:
            del self._rest[key]
        return found

    def text(self, key: str) -> str | None:
        return self._rest.pop(key) if type(self._rest.get(key)) is str else None

    def flag(self, key: str) -> bool:
        return self._rest.pop(key) if type(self._rest.get(key)) is bool else False

    def number(self, path: str) -> int | None:
        """Take the whole number at a dotted path, if there is one."""
        key, _, below = path.partition(".")
        if below:
            return self.child(key).number(below)
        value = self._rest.get(key)
        if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 2**53:
            return int(self._rest.pop(key))
        return None

    def items(self, key: str) -> list[Json]:
        return self._rest.pop(key) if type(self._rest.get(key)) is list else []

    def object(self, key: str) -> JsonObject | None:
        return self._rest.pop(key) if type(self._rest.get(key)) is dict else None

    def child(self, key: str) -> "Fields":
        """Return the fields of a nested object. What is left of them stays under `key`."""
        if key not in self._children:
            self._children[key] = Fields(self.object(key) or {})
        return self._children[key]

    def extra(self) -> JsonObject:
        rest = {key: value for key, value in self._rest.items() if value is not None}
        for key, child in self._children.items():
            if left := child.extra():
                rest[key] = left
        return rest


def kind_of(value: Json, key: str = "type") -> str:
    """Return the text under a key of a JSON object, by default its tag, or the empty string."""
    kind = value.get(key) if isinstance(value, dict) else None
    return kind if isinstance(kind, str) else ""
