"""Changing one value in a request's JSON."""

import copy


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(child, (*path, key))
    elif value is not None:
        yield path, value


def with_value(body, path, value):
    holder = changed = copy.deepcopy(body)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    return changed


def other_than(value):
    if isinstance(value, bool):
        return not value
    return value + (" x" if isinstance(value, str) else 1)
