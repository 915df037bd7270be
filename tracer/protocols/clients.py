"""The coding agents, and all that is particular to each."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Client:
    name: str
    injected: tuple[str, ...] = ()
    """Patterns of what it adds to the user's words, in the user's own messages."""


def _tagged(*names: str) -> tuple[str, ...]:
    return tuple(rf"<{name}>(?s:.*?)(?:</{name}>|\Z)" for name in names)


CLIENTS = (
    Client(
        "Claude Code",
        injected=_tagged("system-reminder", "local-command-caveat", "ide_opened_file"),
    ),
    Client(
        "Codex",
        injected=(
            r"^# AGENTS\.md instructions.*\s+<INSTRUCTIONS>(?s:.*?)(?:</INSTRUCTIONS>|\Z)",
            *_tagged("environment_context", "user_instructions", "turn_aborted"),
        ),
    ),
    Client("Gemini CLI", injected=_tagged("session_context", "hook_context")),
    Client("opencode", injected=_tagged("system-reminder")),
)

_INJECTED = re.compile("|".join(each for client in CLIENTS for each in client.injected), re.M)


def asked_text(text: str) -> str:
    """What the user wrote, which is nothing if the whole message is the client's."""
    return _INJECTED.sub("", text).strip()
