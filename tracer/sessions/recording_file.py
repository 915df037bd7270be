"""This module reads and writes a session's part of a recording file.

The rule for writing is that after a passing run that writes, the same tests pass in replay. So
where tests share a file, each step says whose it is, and a test plays and replaces only its own.
"""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

from tracer.errors import ConflictError, FormatError
from tracer.formats import age_files
from tracer.formats.atomic import locked
from tracer.formats.recording import media
from tracer.formats.recording.shape import BY_A_COMMAND, Owner
from tracer.matching.library import Library, Source
from tracer.matching.matcher import Matcher
from tracer.model.exchange import Surroundings
from tracer.options import Options
from tracer.protocols.steps.step import Step
from tracer.redaction.redactor import Redactor
from tracer.replay.sources import both_sides, file_source
from tracer.sessions.owners import Claim, remove_if_empty
from tracer.sessions.readings import source_of
from tracer.settings import Settings


def _fingerprint(step: Step) -> tuple[str, int, bytes]:
    """Return a mark of a step that survives reading and rewriting, which may reorder its keys."""
    exchange = step.exchange
    return exchange.url, len(exchange.request), exchange.response_body


def _is_written_by_hand(path: Path) -> bool:
    """Say whether a file is JSON that never was a recording, such as a script with a slip in it."""
    with suppress(FormatError, OSError):
        content = age_files.read(path).removeprefix(BOM_UTF8)
        is_ours = b'"steps"' in content or (b'"version"' in content and b'"script"' not in content)
        return bool(re.match(rb'\s*\{\s*"', content)) and not is_ours
    return False


def _shown(path: Path) -> str:
    return str(path).removeprefix(os.path.join(os.getcwd(), ""))


class RecordingFile:
    """This class reads its part when made. `save` locks, and merges with what the file holds then.

    `test` names the owner. `shared` says whether other tests use the file, where that is known.
    With `anew` the old answers are not wanted, and a file that cannot be read is no obstacle. If
    there is no file, the test may have left it under another name, as one of the `orphans`. They
    come in groups, and a group is read only if those before it lack the test's first request.
    `claim` is that of a runner's test. With `in_part`, the run may use only some of the file.
    A fixture that has no file borrows from the `lenders`, since a test's file may hold its calls.
    A session that `writes` plays both sides of a merge conflict.
    """

    def __init__(
        self,
        path: Path,
        settings: Settings,
        *,
        test: str = "",
        shared: bool | None = None,
        anew: bool = False,
        orphans: Iterable[Iterable[Path]] = (),
        claim: Claim | None = None,
        in_part: bool = False,
        lenders: Iterable[Path] = (),
        writes: bool = True,
    ) -> None:
        self.path = path = age_files.on_disk(claim.place() if claim else path)
        self._claim, self.in_part = claim, in_part
        self._here: Surroundings | None = None
        self.has_cassettes = self.is_conflicted = False
        self._writes = writes
        self.is_sealed = age_files.is_to_be_sealed(path, settings)
        """This says whether the file is written encrypted."""
        is_new_and_sealed = self.is_sealed and not path.exists()
        self.name = _shown(age_files.sealed_name(path) if is_new_and_sealed else path)
        self._settings, self._redactor = settings, Redactor(settings)
        self._shared, self._anew = shared, anew
        self._test = quote(self._redactor.text(test), safe=":/[] ", errors="backslashreplace")
        opened = self._read(path, lenient=anew and not _is_written_by_hand(path))
        self._opened = opened.steps
        own = [step for step in self._opened if self._test and step.exchange.test == self._test]
        part = own or [step for step in self._opened if not step.exchange.test]
        groups = () if anew or path.exists() else orphans
        self._unread = filter(None, map(self._with_steps, groups))
        self.orphans: dict[Path, Source] = next(self._unread, {})
        self.borrowed = bool(self._opened or self.orphans) and not part
        """A test that borrows plays only other tests' steps, of which it may use any."""
        played = replace(opened, name=self.name, steps=part or self._opened)
        self.sources = [*self.orphans.values()] or [played]
        self._lenders = () if anew or path.exists() else lenders
        self.is_sought = bool(self.orphans or self._lenders)
        """This says whether a request is still needed to tell which other files hold the calls."""

    def _read(self, path: Path, lenient: bool) -> Source:
        with suppress(FormatError, OSError) if lenient else nullcontext():
            if not (path := age_files.on_disk(path)).is_file():
                return Source(_shown(path), [])
            try:
                return source_of(path, self._settings, _shown(path))
            except ConflictError:
                if not self._writes:
                    raise
                self.is_conflicted |= path == self.path
                return both_sides(path, self._redactor, _shown(path))
        return Source(_shown(path), [])

    def _with_steps(self, paths: Iterable[Path]) -> dict[Path, Source]:
        return {path: read for path in paths if (read := self._read(path, lenient=True)).steps}

    def take_cassettes(self, paths: list[Path]) -> None:
        """Play these files instead, unless the test has steps of its own already."""
        if self.borrowed or not self._opened:
            self.sources = [file_source(path, self._redactor, _shown(path)) for path in paths]
            self.borrowed, self.is_sought, self.orphans, self.has_cassettes = True, False, {}, True

    @cached_property
    def _candidates(self) -> Library:
        lent = (self._read(path, lenient=True) for path in dict.fromkeys(self._lenders))
        return Library([*self.orphans.values(), *lent], self._settings, self._here)

    def narrow_to(self, request: Step, by_proxy: bool) -> bool:
        """Keep the orphans or lenders that hold a request, and say whether the sources changed.

        The first request decides among orphans. Lenders may lack the first few.
        """
        self._here = request.exchange.surroundings
        matcher = Matcher(self._candidates, self._redactor, Options())
        asked = matcher.read(request, by_proxy)
        hits = (h for h in matcher.candidates(asked) if matcher.allows(h, asked, matcher.bindings))
        names = {hit.entry.source for hit in hits}
        if not names and (others := next(self._unread, None)):
            self.orphans |= others
            del self._candidates
            return self.narrow_to(request, by_proxy)
        if self._lenders and not names:
            return False
        self.orphans = {path: each for path, each in self.orphans.items() if each.name in names}
        found = [source for source in self._candidates.sources if source.name in names]
        self.sources, self.borrowed, self.is_sought = found or [Source(self.name, [])], True, False
        return True

    def take_over(self, steps: list[Step], allow_unused: bool) -> str | None:
        """Move here the orphan that holds just these steps, if there is one, and give its name."""
        from tracer.formats.recording.write import write_recording

        for path, source in self.orphans.items():
            left = len(self.unmatched(source.steps, steps))
            if len(source.steps) - left == len(steps) and (allow_unused or not left):
                with self._locked(), suppress(FileNotFoundError):
                    # As a copy of the old file, the new one is packed alike and differs least.
                    sealed = self.is_sealed or path.suffix == age_files.SUFFIX
                    age_files.write(self.path, age_files.read(path), sealed, self._settings)
                    owner = self._owner(is_new=True)
                    write_recording(self.path, source.steps, self._settings, owner=owner)
                    path.unlink()
                    break
        else:
            return None
        with locked(path.parent):
            media.drop_unused(path.parent)
        remove_if_empty(path.parent)
        return source.name

    def save(self, steps: list[Step], allow_unused: bool) -> bool:
        """Merge the steps into the file, and say whether the file changed."""
        from tracer.formats.recording.write import write_recording

        with self._locked():
            now, owner = self._read(self.path, lenient=self._anew).steps, self._owner()
            merged = self._merged(now, steps, allow_unused)
            if not merged:  # All that it held has moved to a fixture's file.
                age_files.on_disk(self.path).unlink(missing_ok=True)
                media.drop_unused(self.path.parent)
                return False
            if self.is_conflicted and now:
                merged[0] = merged[0].replace(varies=now[0].exchange.varies)
            changed = write_recording(self.path, merged, self._settings, owner=owner)
            self.name = _shown(age_files.on_disk(self.path))
            return changed

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Lock the folder, and move if a test of the same name elsewhere has taken the path."""
        with ExitStack() as locks:
            locks.enter_context(locked(self.path.parent))
            place = self._claim.place(to_write=True) if self._claim else self.path
            if place.parent != self.path.parent:
                locks.enter_context(locked(place.parent))
            if age_files.plain_name(place) != age_files.plain_name(self.path):
                self.path = age_files.sealed_name(place) if self.is_sealed else place
                self.name = _shown(self.path)
            yield

    def _owner(self, is_new: bool = False) -> Owner | None:
        """Return the owner to write. A file not named after its test stays its first writer's."""
        is_new = is_new or not age_files.on_disk(self.path).exists()
        if self._claim:
            return self._claim.owner_at(self.path) if is_new or self._claim.is_its_own else None
        return Owner(runner=BY_A_COMMAND) if is_new and not self._test else None

    def _merged(self, now: list[Step], steps: list[Step], allow_unused: bool) -> list[Step]:
        me = self._test if self._shared or any(step.exchange.test for step in now) else ""
        if self._anew and not self._test and self._shared is False:
            now = []
        # With no owners, the unused steps may be another test's, and so may those that are new.
        unsure = not me and self._shared is None
        known = set(map(_fingerprint, self._opened))
        kept = [step for step in now if step.exchange.test == me]
        if not (allow_unused and (unsure or not self._anew)):
            kept = [step for step in kept if unsure and _fingerprint(step) not in known]
        parts = {me: [*(s.replace(test=me) for s in steps), *self.unmatched(kept, steps)]}
        for step in now:
            if step.exchange.test != me:
                parts.setdefault(step.exchange.test, []).append(step)
        if me and self._anew and "" in parts:
            parts[""] = self.unmatched(parts[""], steps)
        return [step for owner in sorted(parts) for step in parts[owner]]

    def unmatched(self, old: list[Step], new: list[Step]) -> list[Step]:
        """Return `old` without the steps that the requests of `new` would be served."""
        if not old:
            return []
        here = new[-1].exchange.surroundings if new else None
        library = Library([Source(self.name, old)], self._settings, here)
        matcher = Matcher(library, self._redactor, Options())
        for step in new:
            asked = matcher.read(step, by_proxy=True)
            if hit := matcher.find(asked):
                hit.entry.used = True
            matcher.history.add(asked.request, step)
        return [entry.step for entry in library.entries if not entry.used]
