"""A session knows this much of the application that it serves."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tracer.sessions.budget import Limits
from tracer.sessions.commons import Commons
from tracer.sessions.verdict import Wording


@dataclass(frozen=True)
class Program:
    environment: Mapping[str, str] = field(default_factory=dict)
    folder: str | None = None
    secrets: Mapping[str, str] = field(default_factory=dict)
    test: str = ""
    own_port: int = 0
    """The program reaches Tracer on this port, which is therefore no upstream."""
    wording: Wording = field(default_factory=Wording)
    reads_traffic: bool = False
    """The program may ask for the session's exchanges, so they are kept in memory."""
    commons: Commons = field(default_factory=Commons)
    is_a_fixture: bool = False
    limits: Limits = field(default_factory=Limits)
    """These hold for the live calls of all sessions that share the `commons`."""
