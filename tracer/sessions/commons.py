"""The sessions of one server have in common what their program keeps from one test to the next."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from tracer.model import jsonio
from tracer.protocols.steps.step import Step
from tracer.sessions.budget import Budget


@dataclass(eq=False)
class Logins:
    """These are the logins that one session really made, and the secrets that they gave."""

    steps: dict[str, Step] = field(default_factory=dict)
    secrets: set[str] = field(default_factory=set)


class Commons:
    def __init__(self) -> None:
        self.logins: deque[Logins] = deque(maxlen=100)
        self.of_fixtures: deque[Step] = deque(maxlen=10_000)
        """Shared fixtures made these calls, which a test's own file may still hold."""
        self.budget = Budget("this run")
        self.tested: set[int] = set()
        """The application that browsers are testing listens on these ports."""

    def logins_behind(self, request: Step) -> Iterator[Logins]:
        """Yield the logins whose secrets a request carries."""
        exchange = request.exchange
        head = [exchange.url, *(value for _, value in exchange.request_headers)]

        def is_carried(secret: str) -> bool:
            in_head = any(secret in text for text in head)
            return in_head or jsonio.to_bytes(secret) in exchange.request

        for each in list(self.logins):
            if any(map(is_carried, list(each.secrets))):
                yield each
