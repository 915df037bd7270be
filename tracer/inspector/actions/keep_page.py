"""This page keeps a run as a test: it offers a recording to download and a test to paste."""

import json
import re

from datasette import Request, Response

from tracer.errors import LockedError
from tracer.formats import age_files
from tracer.formats.recording.shape import BY_A_COMMAND, Owner
from tracer.formats.recording.write import to_bytes
from tracer.inspector.site import Site, download
from tracer.model.runs import Run
from tracer.store.read.families import runs_of_all, with_sub_agents
from tracer.store.read.queries import runs_of
from tracer.store.read.refs import resolve
from tracer.store.sqlite.database import Database, Row
from tracer.store.store import wire_steps

_LONGEST_QUOTED = 200


def _name_of(run: Run) -> str:
    words = re.findall(r"[a-z0-9]{1,20}", (run.input or "").lower())[:6]
    return "_".join(words) or f"run_{run.id}"


def _literal(value: str | list[str]) -> str:
    """Write a literal for both Python and JavaScript, with unseen characters escaped to show."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() or c > "\uffff" else f"\\u{ord(c):04x}" for c in text)


def tests_for(runs: list[Run]) -> dict[str, str]:
    run, name = runs[0], _name_of(runs[0])
    said = [message.text for message in run.steps[0].added if message.role == "user"]
    asked = _literal(said[-1]) if said and len(said[-1]) <= _LONGEST_QUOTED else ""
    names = [use.name for each in runs for use in each.tool_calls if not use.call.provider_run]
    python = "[call.name for call in tracer_recording.tool_calls]"
    node = "(await recording.toolCalls()).map((call) => call.name)"
    if runs[1:]:  # Sub-agents may run side by side.
        names, python, node = sorted(names), f"sorted({python[1:-1]})", f"{node}.sort()"
    opening = _literal(run.text.strip().partition("\n")[0][:60])
    answers = opening != '""'
    pytest = [
        "import pytest\n\nimport agent  # your code\n\n",
        f'@pytest.mark.tracer("{name}.json")',
        f"def test_{name}(tracer_recording):",
        f"    {'answer = ' * answers}agent.run({asked})",
        *[f"    assert {opening} in answer"] * answers,
        f"    assert {python} == {_literal(names)}",
    ]
    vitest = [
        'import { recorded } from "tracer-client";\nimport { expect, test } from "vitest";',
        'import { run } from "./agent.js"; // your code\n',
        f'test("{name}", recorded(async (recording) => {{',
        f"  expect(await run({asked})).toContain({opening});"
        if answers
        else f"  await run({asked});",
        f"  expect({node}).toEqual({_literal(names)});",
        "}));",
    ]
    return {"pytest": "\n".join(pytest) + "\n", "vitest": "\n".join(vitest) + "\n"}


async def show(site: Site, request: Request, ref: str) -> Response:
    def load(db: Database) -> Row:
        runs = runs_of_all(db, with_sub_agents(db, [resolve(db, ref)]))
        query = "select count(*) from runs where thread_id = ? and id < ?"
        earlier = db.value(query, int(runs[0].thread_id[1:]), int(runs[0].id[1:]))
        return {
            "run": runs[0],
            "runs": runs,
            "name": _name_of(runs[0]),
            "tests": tests_for(runs),
            "encrypted": bool(site.settings.encrypt or (site.opened and site.opened.key)),
            "is_later": bool(earlier),
        }

    return await site.page("keep", request, load)


async def recording(site: Site, ref: str, suffix: str) -> Response:
    def written(db: Database) -> tuple[str, bytes]:
        steps = wire_steps(db, with_sub_agents(db, [run := resolve(db, ref)]))
        return _name_of(runs_of(db, run)[0]), to_bytes(steps, owner=Owner(runner=BY_A_COMMAND))

    name, content = await site.read(written)
    if suffix.endswith(age_files.SUFFIX):
        try:
            content = age_files.encrypted(content, site.settings)
        except LockedError as error:
            return Response.text(str(error), 409)
    return download(name + suffix, content)
