"""This module finds the working, home and temporary folders, whose names differ in each run."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from tracer.model.exchange import Surroundings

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
_OF_TOOLS = rf"{_OF_PYTHON}|tmp\.\w{{6,10}}|\.tmp\w{{6}}|tmp-\d+-[A-Za-z0-9]{{12}}"
"""Python's `tempfile`, `mktemp`, Rust's `tempfile` and Node's `tmp` make names of these forms."""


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
        if all(re.search(r"tmp_[a-z]{7}\Z", name) for name in (old, new)):
            return False  # People write `tmp_invoice`, and chance hardly ever gives two such names.
        if not (was and now):
            return all(re.fullmatch(_OF_PYTHON, name) for name in (old, new))
        if was[1] or now[1]:
            return bool(was[1] and now[1])
        names = was[2] or "", now[2] or ""
        is_of_go = re.fullmatch(r"(Test\w*?)\d{7,10} \1\d{7,10}", " ".join(names))
        return bool(
            names[0] == names[1] or is_of_go or all(re.fullmatch(_OF_TOOLS, n) for n in names)
        )
