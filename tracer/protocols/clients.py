"""This module lists the coding agents, and all that is particular to each."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tracer.model.messages import Request


class Drift(NamedTuple):
    """A drift is what a client says of its machine or its moment, which differs in each run."""

    mark: str
    """Only a text that holds this mark is searched."""
    pattern: str
    """Each group of this pattern may change freely."""


@dataclass(frozen=True)
class Client:
    name: str
    injected: tuple[str, ...] = ()
    """These patterns match what the client adds to the user's words, in the user's own messages."""
    drifts: tuple[Drift, ...] = ()
    asides: tuple[str, ...] = ()
    """A system prompt that starts so shows that the client asks for itself, not for the user."""
    cached: tuple[str, ...] = ()
    """The client asks for these paths only when its cache is stale."""
    meant: Mapping[str, str] = field(default_factory=dict)
    """This maps the wrong URLs that the client makes of Tracer's base URL to the right ones."""


def _tagged(*names: str) -> tuple[str, ...]:
    return tuple(rf"<{name}>(?s:.*?)(?:</{name}>|\Z)" for name in names)


_NUMBER = r"[\d.]+(?:e-?\d+)?"

CLIENTS = (
    Client(
        "Claude Code",
        injected=_tagged("system-reminder", "local-command-caveat", "ide_opened_file"),
        drifts=(
            Drift("cch=", r"(cch=[0-9a-f]+)"),
            Drift("x-anthropic-billing-header", r"cc_version=([\w.]+)"),
            Drift(
                "This is the git status at the start of the conversation",
                r"during the conversation\.\n+"
                r"(Current branch: (?s:.*?)\nRecent commits:(?:\n[0-9a-f]{7,} .*)*)",
            ),
            Drift(
                "You have been invoked in the following environment",
                r"(?m)^ - (?:Platform|Shell|OS Version): (.+)",
            ),
            # The working folder, spelt as a slug.
            Drift(".claude/projects/", r"\.claude/projects/(-[\w-]+)"),
            Drift("/tmp/claude-", r"((?:/private)?/tmp/claude-\d+/-[\w-]+)"),
        ),
    ),
    Client(
        "Codex",
        injected=(
            r"#(?<=^#) AGENTS\.md instructions.*\s+<INSTRUCTIONS>(?s:.*?)(?:</INSTRUCTIONS>|\Z)",
            *_tagged("environment_context", "user_instructions", "turn_aborted"),
        ),
        drifts=(
            Drift("<environment_context>", r"<(?:shell|timezone)>([^<\n]+)</"),
            Drift(
                "Wall time",
                rf"\A(?:Chunk ID: (\w+)\n|Script \w+\n|Exit code: -?\d+\n)?Wall time:? ({_NUMBER})"
                r" seconds\n(?:Process .*\nOriginal token count: (\d+)\n)?",
            ),
            Drift(
                '"wall_time_seconds"',
                rf'"chunk_id": ?"(\w+)"|"(?:wall_time_seconds|original_token_count)": ?({_NUMBER})',
            ),
            Drift('"internal_chat_message_metadata_passthrough"', rf'"create_time": ?({_NUMBER})'),
        ),
        cached=("/backend-api/codex/models",),
    ),
    Client(
        "Gemini CLI",
        injected=_tagged("session_context", "hook_context"),
        drifts=(
            Drift("<session_context>", r"My operating system is: (\w+)"),
            Drift("<session_context>", r"(?m)/\n((?:^[├└│ ][─│├└ ]{3}.*\n)+)"),
            Drift(".gemini/tmp/", r"\.gemini/tmp/([\w-]+)"),
            Drift("Process Group PGID: ", r"Process Group PGID: (\d+)"),
        ),
    ),
    Client(
        "opencode",
        injected=_tagged("system-reminder"),
        asides=("You are a title generator. You output ONLY a thread title.",),
        drifts=(
            Drift("Be aware: OS: ", r"Be aware: OS: (\w+), Shell: ([\w.-]+)"),
            Drift("Is directory a git repo: ", r"(?m)^ *Platform: (\w+)$"),
        ),
        # Vercel's AI SDK expects ANTHROPIC_BASE_URL to end in /v1, and Anthropic's own do not.
        meant={"https://api.anthropic.com/messages": "https://api.anthropic.com/v1/messages"},
    ),
)

_INJECTED = re.compile("|".join(each for client in CLIENTS for each in client.injected), re.M)
_DRIFTS = [drift for client in CLIENTS for drift in client.drifts]
_ASIDES = tuple(start for client in CLIENTS for start in client.asides)
_CACHED = tuple(path for client in CLIENTS for path in client.cached)
_MEANT = {wrong: right for client in CLIENTS for wrong, right in client.meant.items()}


def asked_text(text: str) -> str:
    """Return what the user wrote, which is nothing if the whole message is the client's."""
    return _INJECTED.sub("", text).strip()


def drifting(text: str) -> Iterator[tuple[int, int]]:
    """Yield where each value that may change freely starts and ends."""
    for mark, pattern in _DRIFTS:
        for found in re.finditer(pattern, text) if mark in text else ():
            yield from (found.span(n) for n, value in enumerate(found.groups(), 1) if value)


def is_cached(path: str) -> bool:
    """Say whether a client may ask for this path any number of times, or not at all."""
    return path.endswith(_CACHED)


def meant_url(url: str) -> str:
    address, mark, query = url.partition("?")
    return _MEANT.get(address, address) + mark + query


def is_aside(request: Request) -> bool:
    """Say whether a client asks for itself. Such a call counts in the totals, but is no run."""
    return any(m.role == "system" and m.text.startswith(_ASIDES) for m in request.messages[:1])
