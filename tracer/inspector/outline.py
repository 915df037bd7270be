"""An outline holds what a run's page needs to know about each step, worked out in one pass."""

import re
from collections import defaultdict
from dataclasses import dataclass

from tracer.analysis.captions import place_results
from tracer.model.messages import Media, Message, ToolCall
from tracer.model.runs import Finding, Run, RunStep

STEPS_PER_PAGE = 100
_REPEATS = re.compile(r" was called (\d+) times, [\w ]+, with [\w ]+$")


@dataclass
class Entry:
    step: RunStep
    number: int
    unseen: list[Message]
    media: dict[int, list[Media]]
    """This holds what the step's tools returned besides text, by the position of the call."""
    findings: list[Finding]
    goes_live: bool
    """This says whether the step is the one at which a fork left its recording."""

    @property
    def page(self) -> int:
        return (self.number - 1) // STEPS_PER_PAGE + 1


def _provider_media(step: RunStep) -> dict[int, list[Media]]:
    calls = [part.id for part in step.answer.parts if isinstance(part, ToolCall)]
    results = (result for result in step.answer.tool_results if result.call_id in calls)
    return {calls.index(r.call_id): [p for p in r.parts if isinstance(p, Media)] for r in results}


def outline(run: Run) -> dict[str, Entry]:
    findings = defaultdict(list)
    for finding in run.findings:
        findings[finding.step].append(finding)
    entries: dict[str, Entry] = {}
    for number, step in enumerate(run.steps, 1):
        parent = entries.get(step.parent_id or "")
        unseen = place_results(step, parent.step.tool_calls, parent.media) if parent else step.added
        goes_live = bool(parent and parent.step.replayed and not step.replayed)
        media = _provider_media(step)
        entries[step.id] = Entry(step, number, unseen, media, findings[step.id], goes_live)
    return entries


def longest_loops_first(findings: list[Finding]) -> list[Finding]:
    """Put the longest loops first, as a run's head has room for few. Others keep their order."""

    def repeats(finding: Finding) -> int:
        found = finding.kind == "repeated_call" and _REPEATS.search(finding.message)
        return int(found[1]) if found else 0

    return sorted(findings, key=repeats, reverse=True)
