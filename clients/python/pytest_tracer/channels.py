"""A gRPC call is led to Tracer on a twin of its channel, which has the same call credentials.

Tracer also loads this file by itself into the Pythons that it wraps. So it imports nothing of the
plugin, and keeps to Python 3.8.

The program's own interceptors of an asynchronous channel see the `x-tracer-` metadata.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator
from functools import partial, wraps
from types import ModuleType
from typing import Any

_KINDS = ("unary_unary", "unary_stream", "stream_unary", "stream_stream")
_OF_THE_WAY = ("grpc.http_proxy", "grpc.ssl_target_name_override", "grpc.enable_http_proxy")
_TWIN = "a twin"


def _after(owner: Any, name: str, note: Callable[[Any, dict[str, Any]], None]) -> None:
    """Have `note` see what a function has made, and its arguments."""
    original = getattr(owner, name)
    signature = inspect.signature(original)

    @wraps(original)
    def noting(*args: Any, **options: Any) -> Any:
        made = original(*args, **options)
        note(made, signature.bind(*args, **options).arguments)
        return made

    setattr(owner, name, noting)


class _Channel:
    """This class knows how a channel was made."""

    def __init__(self, grpc: ModuleType, module: ModuleType, given: dict[str, Any]) -> None:
        self._grpc, self._module, self._given = grpc, module, given
        usual: tuple[bool, Any] = given.get("credentials") is None, ()
        is_plain, self._calls = getattr(given.get("credentials"), "_tracer", usual)
        self.address = re.sub(r"^(\w+:/.*/|(dns|ipv4|ipv6):)", "", given["target"])
        port = "" if re.search(r":\d+$", self.address) else ":443"
        origin = f"{'http' if is_plain else 'https'}://{self.address}{port}"
        self.origin = None if given["target"].startswith("unix") else origin
        self._twins: dict[tuple[str, int], Any] = {}
        self.is_closed = False

    def close_twins(self) -> list[Any]:
        """Close the twins, and return what is to be awaited if they are asynchronous."""
        self.is_closed = True
        return [twin.close() for twin in self._twins.values()]

    def twin(self, address: tuple[str, int]) -> Any:
        if address not in self._twins:
            grpc, given = self._grpc, dict(self._given)
            options = dict(
                each for each in given.get("options") or () if each[0] not in _OF_THE_WAY
            )
            options = {
                "grpc.default_authority": self.address,
                **options,
                "grpc.enable_http_proxy": 0,
            }
            # gRPC sends call credentials only on a channel that it takes for secure.
            local = grpc.local_channel_credentials()
            given["credentials"] = (
                grpc.composite_channel_credentials(local, *self._calls) if self._calls else local
            )
            host = f"[{address[0]}]" if ":" in address[0] else address[0]
            given.update(target=f"{host}:{address[1]}", options=list(options.items()))
            self._twins[address] = self._module.secure_channel(**given)
            self._twins[address]._tracer = _TWIN
        return self._twins[address]


def note_channels(grpc: ModuleType) -> None:
    """Have credentials, channels and their methods remember how they were made."""

    def of_credentials(made: Any, given: dict[str, Any]) -> None:
        is_plain, calls = getattr(given.get("channel_credentials"), "_tracer", (False, ()))
        added = given.get("call_credentials", ())
        added = added if isinstance(added, tuple) else (added,)
        made._tracer = is_plain, (*calls, *filter(None, added))

    def of_a_channel(module: ModuleType, made: Any, given: dict[str, Any]) -> None:
        made._tracer = _Channel(grpc, module, given)

    def of_a_method(kind: str, made: Any, given: dict[str, Any]) -> None:
        made._tracer = getattr(given.pop("self"), "_tracer", None), kind, given

    _after(grpc, "local_channel_credentials", lambda made, _: setattr(made, "_tracer", (True, ())))
    _after(grpc, "composite_channel_credentials", of_credentials)
    _after(grpc, "compute_engine_channel_credentials", of_credentials)
    for module, inner in zip((grpc, grpc.aio), _inner_modules(grpc)):  # noqa: B905
        _after(module, "secure_channel", partial(of_a_channel, module))
        _after(module, "insecure_channel", partial(of_a_channel, module))
        _closing_twins(inner.Channel)
        for kind in _KINDS:
            _after(inner.Channel, kind, partial(of_a_method, kind))


def _closing_twins(kind: Any) -> None:
    original = kind._close

    def close_twins(channel: Any) -> list[Any]:
        noted = getattr(channel, "_tracer", None)
        return noted.close_twins() if isinstance(noted, _Channel) else []

    def close(channel: Any) -> None:
        close_twins(channel)
        original(channel)

    async def close_async(channel: Any, *args: Any, **options: Any) -> None:
        for closing in close_twins(channel):
            await closing
        await original(channel, *args, **options)

    kind._close = close_async if inspect.iscoroutinefunction(original) else close


def ways_to_wait(grpc: ModuleType) -> list[tuple[type, str]]:
    plain, asynchronous = (module.Channel for module in _inner_modules(grpc))
    return [(plain, "subscribe"), (plain, "unsubscribe"), (asynchronous, "channel_ready")]


def waiting(ask: Callable[..., bool], address: tuple[str, int], original: Any) -> Any:
    """Return a way to wait for a channel that waits for its twin, if its calls go there."""

    def wait(it: Any, *args: Any, **options: Any) -> Any:
        noted = getattr(it, "_tracer", None)
        if isinstance(noted, _Channel) and noted.origin and not noted.is_closed:
            is_led = address in noted._twins or ask(noted.origin, "gRPC", True)
            it = noted.twin(address) if is_led else it
        return original(it, *args, **options)

    return wait


def _inner_modules(grpc: ModuleType) -> tuple[Any, Any]:
    return __import__("grpc._channel")._channel, grpc.aio._channel


def ways_to_call(grpc: ModuleType) -> Iterator[tuple[type, str]]:
    for module in _inner_modules(grpc):
        for title, kind in list(vars(module).items()):
            ways = {"__call__", "with_call", "future"} if "MultiCallable" in title else set()
            yield from ((kind, name) for name in ways.intersection(getattr(kind, "__dict__", ())))


def _in_order(serialize: Any) -> Any:
    """Return a serializer that sorts a message's maps, whose order is another in each process."""

    def sorting(message: Any) -> Any:
        name = getattr(serialize, "__name__", "")
        if name == "serialize" and hasattr(type(message), "pb"):  # Of Google's proto-plus.
            return type(message).pb(message).SerializeToString(deterministic=True)
        return (
            serialize(message, deterministic=True)
            if name == "SerializeToString"
            else serialize(message)
        )

    return serialize and sorting


def leading(
    ask: Callable[..., bool], address: tuple[str, int], notes: Callable[[], Any], original: Any
) -> Any:
    """Return a way to call that asks Tracer first, and goes there if it is told to."""

    def call(it: Any, *args: Any, **options: Any) -> Any:
        noted: tuple[Any, str, dict[str, Any]] = getattr(it, "_tracer", (None, "", {}))
        channel, kind, given = noted
        method = it._method.decode() if isinstance(it._method, bytes) else it._method
        if channel is None:  # It is older than the plugin, so it can only be stopped.
            target = getattr(it, "_target", b"grpc").decode()
            ask(f"https://{target.rpartition('/')[2]}{method}", "gRPC")
        elif channel == _TWIN or channel.is_closed or not channel.origin:
            pass
        elif ask(channel.origin + method, "gRPC", True):
            given = {**given, "request_serializer": _in_order(given.get("request_serializer"))}
            it = getattr(channel.twin(address), kind)(**given)
            ours = [("x-tracer-origin", channel.origin)]
            ours += [(name, value) for name, value in notes().items() if value]
            ours += [("x-tracer-streams", "true")] if kind.startswith("stream") else []
            if len(args) > 2:
                args = (*args[:2], (*(args[2] or ()), *ours), *args[3:])
            else:
                options["metadata"] = (*(options.get("metadata") or ()), *ours)
        return original(it, *args, **options)

    return call
