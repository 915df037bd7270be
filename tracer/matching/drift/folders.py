"""This module finds the working, home and temporary folders, whose names differ in each run."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from tracer.matching.drift.jumbles import are_jumbles
from tracer.model.exchange import Surroundings
from tracer.model.prefixes import common_ends
from tracer.redaction.shapes import reads_as_words

_SLASH = r"(?:/|\\\\?)"
_TEMPORARY = (
    r"/(?:tmp|var/tmp|private/tmp|(?:private/)?var/folders/[\w+-]+/[\w+-]+/T)",
    rf"C:{_SLASH}Users{_SLASH}[\w.~-]+{_SLASH}AppData{_SLASH}Local{_SLASH}Temp",
)
_OF_PYTEST = (
    rf"pytest-of-[\w.@-]+{_SLASH}pytest-\d+(?:{_SLASH}popen-gw\d+)?(?:{_SLASH}[\w-]*\d(?![\w-]))?"
)
_OF_PYTHON = r"tmp[a-z0-9_]{8}"
_NAME = r"tmp\.\w{6,10}|\.?[\w-]+"
_END = r"(?![\w-])"
_STARTS_A_PATH = re.compile(r"(?:^|[^\w.~/-]|:///?|\s-[IL]|\\[nrt]|\[[\d;]*m)\Z")
_BY_CHANCE = re.compile(r"\d[A-Za-z]|[a-z][A-Z].?[A-Z\d]|[A-Z]{2}[a-z]|[b-df-hj-np-tv-xz]{4}|\d{9}")
_OF_TOOLS = rf"{_OF_PYTHON}|tmp\.\w{{6,10}}|\.tmp\w{{6}}|tmp-\d+-[A-Za-z0-9]{{12}}"
_SHORTEST_RANDOM = 6
_ONSET = r"(?:[bcfgp][lr]|[dt]r|[cpstw]h|thr|s[cmnpt]|s[cpt]r|s[klw]|sch|[b-df-hj-np-tvw])"
_CODA = r"(?:[lmnr]?(?:[cgpst]h|ck|gth|[bcdfgklmnps])?t?s?|[wx]t?)"
_WORD = rf"{_ONSET}?[aeiouy]{{1,2}}(?:(?>{_CODA}{_ONSET}?[aeiouy]{{1,2}}))*{_CODA}"
# Such as `reports`, `q1sales`, `7b` and `fp16`.
_MEANT = re.compile(rf"(?:[qv]\d)?{_WORD}\d{{0,2}}|\d{{1,3}}[bkm]?|(?:fp|[qv])\d\d?")


def _spelt(folder: str) -> str:
    """Return a pattern for a folder's path, whose backslashes may be doubled, as in JSON."""
    return _SLASH.join(map(re.escape, folder.split("\\")))


def _plain(text: str) -> str:
    return text.replace("\\\\", "\\")


class Folders:
    """This class finds in a text the folders of the `recorded` steps and of this run, `here`."""

    def __init__(self, recorded: Iterable[Surroundings], here: Surroundings) -> None:
        self._here = here.folders
        self._roles: dict[str, set[str]] = defaultdict(set)
        for surroundings in recorded:
            for role, folder in surroundings.folders.items():
                self._roles[folder].add(role)
        self._known = {*self._roles, *self._here.values()}
        named = sorted(self._known, key=lambda name: (-len(name), name))
        temporary = {each for each, roles in self._roles.items() if "temporary" in roles}
        own = [each for each in named if each in temporary or each == self._here.get("temporary")]
        roots = "|".join([*map(_spelt, own), *_TEMPORARY])
        self._temporary = rf"(?:{roots})(?:{_SLASH}(?:({_OF_PYTEST})|({_NAME})))?{_END}"
        self._named = rf"(?:{'|'.join(map(_spelt, named))}){_END}(?!\.\w)" if named else None

    def find(self, text: str) -> Iterator[tuple[int, int]]:
        if "/" not in text and ":\\" not in text:
            return
        for pattern in filter(None, (self._named, self._temporary)):
            for found in re.finditer(pattern, text):
                if _STARTS_A_PATH.search(text[max(0, found.start() - 12) : found.start()]):
                    yield found.span()
        for found in re.finditer(f"/{_OF_PYTHON}{_END}", text):
            yield found.start() + 1, found.end()

    def is_named(self, text: str) -> bool:
        return _plain(text) in self._known

    def have_one_role(self, old: str, new: str) -> bool:
        return any(self._here.get(role) == _plain(new) for role in self._roles.get(_plain(old), ()))

    def differ_by_chance(self, old: str, new: str) -> bool:
        """Say whether one call that makes a temporary folder or file could have given both."""
        was, now = (re.fullmatch(self._temporary, text) for text in (old, new))
        if not (was and now):
            return all(re.fullmatch(_OF_PYTHON, n) for n in (old, new)) and _are_random(old, new)
        if was[1] or now[1]:
            return bool(was[1] and now[1])
        return was[2] == now[2] or bool(was[2] and now[2] and _are_random(was[2], now[2]))


def _are_words(old: str, new: str) -> bool:
    """Say whether all that two names do not share reads as if someone chose it."""
    was, now = (set(re.split("[_-]", name)) for name in (old, new))
    return all(map(_MEANT.fullmatch, was ^ now))


def _are_random(old: str, new: str) -> bool:
    if len(old) < _SHORTEST_RANDOM or _are_words(old, new):
        return False
    if all(re.fullmatch(_OF_TOOLS, name) for name in (old, new)):
        return True
    head, tail = common_ends(old, new)
    parts = [name[head : len(name) - tail] for name in (old, new)]
    if are_jumbles(*parts):
        return True
    if all(re.fullmatch(r"[a-z_-]+", name) and reads_as_words(name, 1) for name in (old, new)):
        return False
    same_length = len(old) == len(new) or all(part.isdigit() for part in parts)
    # Two random names may well share a character at either end.
    wider = (name[max(0, head - 2) : len(name) - tail + 2] for name in (old, new))
    return same_length and 4 <= len(parts[0]) <= 40 and any(map(_BY_CHANCE.search, wider))
