"""This module finds the working, home and temporary folders, whose names differ in each run.

A folder has many spellings: with either slash, escaped any number of times, or in a URL. Its plain
form is the one in which its own system gives it.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, repeat
from urllib.parse import quote, unquote

from tracer.model.exchange import Surroundings, is_of_windows
from tracer.protocols.edits.rewrite import Edit

_SLASH = r"(?:/|\\{1,8})"
_COLON = "(?::|%3[Aa])"
_END = r"(?![\w-])"
_ESCAPE = r"\\u[0-9a-f]{4}"
_USER = rf"(?:[\w.~%'@-]|{_ESCAPE})++"
_TEMPORARY = r"/(?:private/)?(?:tmp|var/tmp|var/folders/[\w+-]+/[\w+-]+/T)"
_TEMPORARY_OF_WINDOWS = re.compile(
    rf"[A-Za-z]{_COLON}{_SLASH}(?:Users{_SLASH}{_USER}(?: {_USER}){{0,3}}{_SLASH}AppData"
    rf"{_SLASH}Local|Windows){_SLASH}Temp{_END}"
)
_OF_PYTEST = rf"pytest-of-{_USER}(?: {_USER}){{0,3}}/pytest-\d+(?:/popen-gw\d+)?(?:/[\w-]*\d)?"
_OF_PYTHON = r"tmp[a-z0-9_]{8}"
_NAME = r"tmp\.\w{6,10}|\.?[\w-]+"
_STARTS_A_PATH = re.compile(r"(?:^|[^\w.~/-]|:///?|\s-[IL]|\\[nrt]|\[[\d;]*m)\Z")
_OF_TOOLS = rf"{_OF_PYTHON}|tmp\.\w{{6,10}}|\.tmp\w{{6}}|tmp-\d+-[A-Za-z0-9]{{12}}"
"""Python's `tempfile`, `mktemp`, Rust's `tempfile` and Node's `tmp` make names of these forms."""
_LETTER = r"""(?:[^\s\\/:*?"<>|,;'`.]|(?<=\w)'(?=\w))"""
_WORD = rf"(?:{_LETTER}|\.)++"
_OPENS_A_LITERAL = re.compile(r"""(?:["'][:,]|[(\[]| =)(?:\s|\\n)*(\\*)["']\Z""")
_IS_JSON = re.compile(r'\s*(?:\{|\[\s*["{\[])')


def _twins(folder: str) -> set[str]:
    """Return a folder's paths. On macOS, `/tmp` and `/var` are links into `/private`."""
    short = folder.removeprefix("/private")
    return {short, f"/private{short}"} if short.startswith(("/tmp/", "/var/")) else {folder}


@lru_cache
def _spelt(folder: str) -> str:
    """Return a pattern for each spelling of a folder."""

    def letter(char: str) -> str:
        forms = sorted({char, quote(char, errors="replace"), json.dumps(char)[1:-1]})
        return f"(?:{'|'.join(map(re.escape, forms))})" if forms[1:] else re.escape(char)

    if not is_of_windows(folder):
        return "".join(map(letter, folder))
    first, *rest = (_SLASH if char in "/\\" else letter(char) for char in folder)
    # A search is quicker if its first letters are named.
    return f"(?:{first.upper()}|{first.lower()})(?i:{''.join(rest)})"


@lru_cache(maxsize=1024)
def _separator(path: str) -> str:
    """Return what parts the names in this spelling of a path."""
    runs = re.findall(r"(?<=[^\\])\\++(?!u[0-9a-f]{4})", path) if is_of_windows(path) else ()
    return str(runs[0]) if runs else "/"


@lru_cache
def _made_in_temporary(separator: str) -> re.Pattern[str]:
    slash = f"(?:/|{re.escape(separator)})"
    return re.compile(rf"(?:{slash}(?:({_OF_PYTEST.replace('/', slash)})|({_NAME})))?{_END}")


@lru_cache
def _below(separator: str) -> re.Pattern[str]:
    """Return a pattern for the names below a folder.

    A space ends the path, unless a separator follows within a few words. Prose has slashes of its
    own, so after one of those a file's suffix or a closing quote must follow too.
    """
    slash = f"(?:/|{re.escape(separator)})"
    spaced = rf"(?:{_LETTER}++ ){{1,5}}{_WORD}(?<=[\w)\]])"
    goes_on = rf"""/(?:{_LETTER}|[ /]){{0,200}}+(?:\.\w|\\*["'`])"""
    goes_on += "" if separator == "/" else f"|{re.escape(separator)}"
    return re.compile(rf"(?:{slash}(?:{spaced}(?={goes_on})|{_WORD})?)*+")


def _backslash_at(text: str, start: int) -> str:
    """Return a backslash as it must be written at this place: plain, in JSON, or in a literal."""
    if literal := _OPENS_A_LITERAL.search(text[max(0, start - 40) : start]):
        is_inner = _IS_JSON.match(text) and literal[0][-1] == "'" and '"' in text[:start]
        return "\\" * (4 if is_inner else 2 * (len(literal[1]) + 1))
    return "\\\\" if _IS_JSON.match(text) else "\\"


class Folders:
    """This class finds in a text the folders of the `recorded` steps and of this run, `here`."""

    def __init__(self, recorded: Iterable[Surroundings], here: Surroundings) -> None:
        given = dict.fromkeys(pair for each in recorded for pair in each.folders.items())
        now, then = (
            [(role, twin) for role, folder in pairs for twin in _twins(folder)]
            for pairs in (here.folders.items(), given)
        )
        named = sorted(dict.fromkeys(folder for _, folder in now + then), key=len, reverse=True)
        self._known = {folder: re.compile(_spelt(folder)) for folder in named}
        self.plain = lru_cache(maxsize=1024)(self._plain)
        self._now, self._then = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
        for roles, pairs in ((self._now, now), (self._then, then)):
            for role, folder in pairs:
                roles[self.plain(folder)].add(role)
        own = [_spelt(each) for each in named if ("temporary", each) in now + then]
        self._temporary = re.compile(f"(?:{'|'.join([*own, _TEMPORARY])}){_END}")
        self._named = rf"(?:{'|'.join(map(_spelt, named))}){_END}(?!\.\w)" if named else None

    def find(self, text: str) -> Iterator[tuple[int, int]]:
        if "/" not in text and "\\" not in text:
            return
        named = re.finditer(self._named, text) if self._named else ()
        spans = [found.span() for found in named]
        spans += [(start, made.end()) for start, made in self._in_temporary(text)]
        for start, end in spans:
            lead = text[max(0, start - 12) : start]
            if _STARTS_A_PATH.search(lead):
                # The third slash of a URL stands for the one that starts a path elsewhere.
                yield start - 1 if lead.endswith("file:///") and text[start] != "/" else start, end
        for found in re.finditer(rf"tmp(?<=[/\\]tmp)[a-z0-9_]{{8}}{_END}", text):
            yield found.span()

    def _in_temporary(self, text: str) -> Iterator[tuple[int, re.Match[str]]]:
        """Yield where each temporary folder starts, with the name that was made in it."""
        of_windows = _TEMPORARY_OF_WINDOWS.finditer(text) if "Temp" in text else ()
        for root in (*self._temporary.finditer(text), *of_windows):
            if made := _made_in_temporary(_separator(root[0])).match(text, root.end()):
                yield root.start(), made

    def _plain(self, text: str) -> str:
        """Return the plain form of a folder that was found."""
        text = text.removeprefix("/") if is_of_windows(text) else text
        head = ""
        for folder, spellings in self._known.items():
            if found := spellings.match(text):
                head, text = folder, text[found.end() :]
                break
        rest = re.sub(rf"(?<!\\)(?:{_ESCAPE})+", lambda it: json.loads(f'"{it[0]}"'), unquote(text))
        if not is_of_windows(head or rest):
            return head + rest
        rest = re.sub(_SLASH, r"\\", rest)
        return head + rest if head else rest[0].upper() + rest[1:]

    def is_named(self, text: str) -> bool:
        return self.plain(text) in self._known

    def has_a_role(self, new: str) -> bool:
        return self.plain(new) in self._now

    def have_one_role(self, old: str, new: str) -> bool:
        then, now = self._then.get(self.plain(old)), self._now.get(self.plain(new))
        return bool(then and now and then & now)

    def _made(self, folder: str) -> re.Match[str] | None:
        found = self._in_temporary(plain := self.plain(folder))
        return next((made for start, made in found if (start, made.end()) == (0, len(plain))), None)

    def differ_by_chance(self, old: str, new: str) -> bool:
        """Say whether one call that makes a temporary folder or file could have given both."""
        if self.plain(old) == self.plain(new):
            return True
        was, now = self._made(old), self._made(new)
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

    def end_of_path(self, text: str, start: int, end: int) -> int:
        """Return where the path ends that starts with the folder in this span."""
        folder = text[start:end]
        separator = _separator(folder)
        last = max(folder.rfind(separator), folder.rfind("/"))
        if last < 0:
            return end
        # What was found in a temporary folder may be only the start of a name.
        is_cut = not self.is_named(folder) and (made := self._made(folder)) and made[0]
        below = _below(separator).match(text, start + last if is_cut else end)
        return max(end, below.end() if below else end)

    def parted_like(self, model: str, text: str, start: int, end: int) -> list[Edit]:
        """Return the edits that part the names below a folder as those of `model` are parted."""
        own, wanted = _separator(text[start:end]), _separator(model)
        return (
            []
            if own == wanted
            else [(*at.span(), wanted) for at in self._slashes(text, start, end)]
        )

    def parted_alike(
        self, old: str, was: tuple[int, int], new: str, now: tuple[int, int]
    ) -> list[Edit]:
        """Return the edits that give a path in `new` each separator of the one in `old`."""
        usual = repeat(_separator(old[slice(*was)]))
        wanted = chain((found[0] for found in self._slashes(old, *was)), usual)
        return [(*found.span(), next(wanted)) for found in self._slashes(new, *now)]

    def _slashes(self, text: str, start: int, end: int) -> Iterator[re.Match[str]]:
        slash = re.compile(f"/|{re.escape(_separator(text[start:end]))}")
        return slash.finditer(text, end, self.end_of_path(text, start, end))

    def spelt(self, new: str, text: str, start: int, end: int) -> str:
        """Return the folder `new`, spelt so that it can take the place of the one in this span."""
        old, new = text[start:end], self.plain(new)
        if text.endswith("file://", 0, start) and old[0] == "/":
            path = "/" + new.replace("\\", "/") if is_of_windows(new) else new
            return quote(path, safe="/:", errors="surrogateescape")
        if not is_of_windows(new):
            return new
        separator = _separator(old) if is_of_windows(old) else _backslash_at(text, start)
        return new.replace("\\", separator)
