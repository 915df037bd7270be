"""The types of the ASGI interface."""

from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

type Event = MutableMapping[str, Any]
type Receive = Callable[[], Awaitable[Event]]
type Send = Callable[[Event], Awaitable[None]]
type App = Callable[[Event, Receive, Send], Awaitable[None]]
