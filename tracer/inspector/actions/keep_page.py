"""This page keeps a run as a test: it offers a recording to download and a test to paste.

The recording has the run's sub-agents and side calls, and none of its variants. Side calls are
chosen by their time and text, so a test with any allows unused steps.
"""

import json
import re

from datasette import Request, Response

from tracer.errors import LockedError
from tracer.formats import age_files
from tracer.formats.recording.shape import BY_A_COMMAND, Owner
from tracer.formats.recording.write import to_bytes
from tracer.inspector.site import Site, download
from tracer.matching.drift.tolerance import Tolerance
from tracer.model.canonical import digest_of
from tracer.model.runs import Run
from tracer.protocols.edits.rewrite import apply
from tracer.store.read.families import runs_of_all, with_sub_agents
from tracer.store.read.queries import runs_of
from tracer.store.read.refs import resolve, wire_ids
from tracer.store.read.side_calls import with_side_calls
from tracer.store.sqlite.database import Database, Row
from tracer.store.store import wire_steps

_LONGEST_QUOTED = 200
_WORDS_IN_A_NAME = 6
_TELLING = 10


def _prompt(run: Run) -> str:
    return next((m.text for m in reversed(run.steps[0].added) if m.role == "user"), "")


def _words(text: str | None) -> list[str]:
    return re.findall(r"[a-z0-9]{1,20}", (text or "").lower())[:_WORDS_IN_A_NAME]


def _name_of(db: Database, run: Run) -> str:
    """Name a test by its prompt. If another run's test could get that name, add the run's mark."""
    words = _words(run.input)
    says_all = words and " ".join(words) == _prompt(run).lower().strip(" \n.?!")
    earlier = "select distinct input from runs where id < ?"
    if says_all and words not in map(_words, db.column(earlier, int(run.id[1:]))):
        return "_".join(words)
    uid = db.value("select uid from exchanges where id = ?", int(run.steps[0].id[1:]))
    return "_".join([*(words or ["run"]), digest_of(uid).hex()[:6]])


def _steady_part(answer: str, tolerance: Tolerance) -> str:
    """Return an early stretch of an answer with no id, time or path, which a replay may change."""
    steady = apply(answer, [(start, end, "\n") for start, end, _ in tolerance.find(answer)])
    pieces = [piece.strip()[:60] for piece in steady.split("\n") if re.search(r"\w", piece)]
    long = (piece for piece in pieces if len(piece) >= _TELLING)
    return next(long, max(pieces, key=len, default=""))


def _literal(value: str | list[str]) -> str:
    """Write a literal for both Python and JavaScript, with unseen characters escaped to show."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() or c > "\uffff" else f"\\u{ord(c):04x}" for c in text)


def tests_for(runs: list[Run], name: str, quote: str, allow_unused: bool) -> dict[str, str]:
    prompt = _prompt(runs[0])
    asked = _literal(prompt) if 0 < len(prompt) <= _LONGEST_QUOTED else ""
    names = [use.name for each in runs for use in each.tool_calls if not use.call.provider_run]
    python = "[call.name for call in tracer_recording.tool_calls]"
    node = "(await recording.toolCalls()).map((call) => call.name)"
    if any(each.tool_calls for each in runs[1:]):  # Sub-agents may run side by side.
        names, python, node = sorted(names), f"sorted({python[1:-1]})", f"{node}.sort()"
    opening, answers = _literal(quote), bool(quote)
    options = "{ allow_unused: true }, " if allow_unused else ""
    pytest = [
        "import pytest\n\nimport agent  # your code\n\n",
        f'@pytest.mark.tracer("{name}.json"{", allow_unused=True" * allow_unused})',
        f"def test_{name}(tracer_recording):",
        f"    {'answer = ' * answers}agent.run({asked})",
        *[f"    assert {opening} in answer"] * answers,
        f"    assert {python} == {_literal(names)}",
    ]
    vitest = [
        'import { recorded } from "tracer-client";\nimport { expect, test } from "vitest";',
        'import { run } from "./agent.js"; // your code\n',
        f'test("{name}", recorded({options}async (recording) => {{',
        f"  expect(await run({asked})).toContain({opening});"
        if answers
        else f"  await run({asked});",
        f"  expect({node}).toEqual({_literal(names)});",
        "}));",
    ]
    return {"pytest": "\n".join(pytest) + "\n", "vitest": "\n".join(vitest) + "\n"}


async def show(site: Site, request: Request, ref: str) -> Response:
    def load(db: Database) -> Row:
        family = with_sub_agents(db, [chosen := resolve(db, ref)])
        whole = with_side_calls(db, [chosen])
        runs = runs_of_all(db, [each for each in whole if each.kind == "run"])
        steps = wire_steps(db, whole)
        side_calls = len(steps) - len(wire_ids(db, family))
        places = [place for step in steps if (place := step.exchange.surroundings)]
        quote = _steady_part(runs[0].text, Tolerance(site.settings.volatile, recorded=places))
        query = "select count(*) from runs where thread_id = ? and id < ?"
        earlier = db.value(query, int(runs[0].thread_id[1:]), int(runs[0].id[1:]))
        return {
            "run": runs[0],
            "runs": runs_of_all(db, family),
            "side_calls": side_calls,
            "name": (test := _name_of(db, runs[0])),
            "tests": tests_for(runs, test, quote, side_calls > 0),
            "encrypted": bool(site.settings.encrypt or (site.opened and site.opened.key)),
            "is_later": bool(earlier),
        }

    return await site.page("keep", request, load)


async def recording(site: Site, ref: str, suffix: str) -> Response:
    def written(db: Database) -> tuple[str, bytes]:
        steps = wire_steps(db, with_side_calls(db, [run := resolve(db, ref)]))
        return _name_of(db, runs_of(db, run)[0]), to_bytes(steps, owner=Owner(runner=BY_A_COMMAND))

    name, content = await site.read(written)
    if suffix.endswith(age_files.SUFFIX):
        try:
            content = age_files.encrypted(content, site.settings)
        except LockedError as error:
            return Response.text(str(error), 409)
    return download(name + suffix, content)
