"""A message is decoded once, however often an agent resends it."""

import marshal
from collections.abc import Callable
from functools import wraps

from tracer.model.jsonio import Json

_MEMO_BYTES = 4 * 1024 * 1024
_ENTRY_OVERHEAD = 1500


def decoded_once[T](decode: Callable[[Json], T]) -> Callable[[Json], T]:
    """Remember recent results, so that only what is new in a resent history is decoded.

    Two generations bound the memory: what was not asked for during a whole generation goes.
    """
    young: dict[bytes, T] = {}
    old: dict[bytes, T] = {}
    size = 0

    @wraps(decode)
    def remembering(value: Json) -> T:
        nonlocal young, old, size
        # Version 2 writes equal values as equal bytes, whichever objects they share.
        key = marshal.dumps(value, 2)
        result = young.get(key)
        if result is None:
            result = old.get(key) or decode(value)
            if size > _MEMO_BYTES:
                young, old, size = {}, young, 0
            if len(key) < _MEMO_BYTES:
                young[key] = result
                size += len(key) + _ENTRY_OVERHEAD
        return result

    return remembering
