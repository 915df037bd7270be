"""This module repeats in a replay what a function did to its arguments."""

import dataclasses
from collections import deque
from collections.abc import Iterator
from typing import Any


def _attributes(value: Any) -> dict[str, Any]:
    """Return the attributes of a dataclass or a pydantic model. Any other value has none."""
    if dataclasses.is_dataclass(value):
        names = (field.name for field in dataclasses.fields(value))
        return {name: getattr(value, name) for name in names if hasattr(value, name)}
    return dict(vars(value)) if hasattr(value, "model_fields_set") else {}


def _is_frozen(value: Any) -> bool:
    if hasattr(value, "model_fields_set"):
        return bool(value.model_config.get("frozen"))
    return bool(getattr(getattr(value, "__dataclass_params__", None), "frozen", False))


def kinds_in(value: Any) -> Iterator[type]:
    """Yield the classes that a value is made of. The value must be storable, and so finite."""
    yield type(value)
    is_a_collection = isinstance(value, (list, tuple, set, frozenset, deque, dict))
    children = value.values() if isinstance(value, dict) else _attributes(value).values()
    for child in (*(value if is_a_collection else ()), *children):
        yield from kinds_in(child)


def become(old: Any, new: Any, *, is_a_part: bool = True) -> Any:
    """Make `old` equal to `new` and return it, or return `new` where `old` cannot be changed.

    The program may hold on to a part of an argument, so the parts keep their identity too. A
    frozen part that differs was replaced, and the old one may be a constant of the program.
    """
    if type(old) is not type(new):
        return new
    if isinstance(old, dict):
        pairs = {key: become(old.get(key), child) for key, child in new.items()}
        old.clear()
        old.update(pairs)
    elif isinstance(old, (list, deque)):
        items = _reused([*old], [*new])
        old.clear()
        old.extend(items)
    elif isinstance(old, set):
        old.clear()
        old.update(new)
    elif isinstance(old, tuple):
        for pair in zip(old, new, strict=False):
            become(*pair)
    elif is_a_part and _is_frozen(old):
        for name, child in _attributes(new).items():
            become(getattr(old, name, None), child)
    else:
        if hasattr(old, "model_extra"):
            become(old.model_extra, new.model_extra)
        before = _attributes(old)
        for name, child in _attributes(new).items():
            if name not in before or before[name] != child:
                object.__setattr__(old, name, become(before.get(name), child))
                getattr(old, "model_fields_set", set[str]()).add(name)
        return old if before else new
    return old if old == new else new


def _reused(old: list[Any], new: list[Any]) -> list[Any]:
    """Rebuild `new` from old items, matching a moved one by value and a changed one by place."""
    left = dict(enumerate(old))
    same = {}
    for position, item in enumerate(new):
        equal = (n for n, each in left.items() if type(each) is type(item) and each == item)
        if (found := next(equal, None)) is not None:
            same[position] = left.pop(found)
    return [same[n] if n in same else become(left.get(n), item) for n, item in enumerate(new)]
