"""Wrapped functions, `tracer mcp` and the clients' guards reach their session by these routes."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from tracer.model.jsonio import JsonObject
from tracer.model.messages import Typed
from tracer.model.tools import CALLING, OF_FUNCTION, request_of, url_of
from tracer.protocols.providers import PROVIDERS
from tracer.replay.reply import Reply
from tracer.replay.served import Served
from tracer.server.control import ControlRequest, DescribeAccess, Handler, RefusedError
from tracer.server.tools.stdio import Shim
from tracer.sessions.session import Session
from tracer.sessions.tools import Failed
from tracer.upstreams import checked_url

_BASE_URLS = {base.variable for provider in PROVIDERS for base in provider.base_urls}


class FunctionCall(Typed):
    name: str = Field(min_length=1)
    arguments: dict[str, Any] = {}
    inside: bool = False
    """Another wrapped function is making this call."""


class FunctionResult(Typed):
    """This says how a function's call ended. With neither result nor error, it was cancelled."""

    call: str
    result: Any = None
    error: dict[str, Any] | None = None
    promised: bool = False
    """A function that is not declared async gave a promise."""
    changed: dict[str, Any] = {}
    """The function changed these arguments in place, and these are their present values."""


class DirectCall(Typed):
    """A client is about to make this call past Tracer, unless it `can_be_led` and is told to."""

    url: str
    way: str = Field(default="a socket of its own", max_length=100)
    can_be_led: bool = False


def tool_routes(describe_access: DescribeAccess | None) -> dict[str, Handler]:
    """Return the tools' routes. With no `describe_access`, a stdio server's calls bypass Tracer."""

    async def shim(request: ControlRequest) -> Reply:
        request.session()

        def variables(session: Session, environment: Mapping[str, str]) -> dict[str, str]:
            if describe_access is None:
                return {}
            urls = request.urls_of(request.name)
            added = describe_access(*urls, session, {}, environment)["env"]
            # The base URLs of the application are not those of its server.
            apart = {*environment, *session.upstreams.from_variables} & _BASE_URLS
            return {name: value for name, value in added.items() if name not in apart}

        return Reply(101, [], socket=Shim(request.session, variables))

    tools: dict[str, Handler] = {"POST tools/call": _call, "POST tools/return": _return}
    return tools | {"GET tools/stdio": shim, "POST direct": _direct}


async def _direct(request: ControlRequest) -> JsonObject:
    asked = DirectCall.model_validate(request.body)
    url = checked_url(asked.url, "url")
    side_calls = request.session().side_calls
    if asked.can_be_led and side_calls.wants(url):
        return {"lead": True}
    return {"stop": side_calls.stops(url, asked.way)}


async def _call(request: ControlRequest) -> JsonObject:
    asked, session = FunctionCall.model_validate(request.body), request.session()
    tools, params = session.tools, {"name": asked.name, "arguments": asked.arguments}
    exchange = request_of(url_of(OF_FUNCTION, asked.name), CALLING, params)
    session.look_for_a_file(step := tools.step_for(exchange, asked.inside))
    if stall := tools.stall(step):
        tools.excuse(step)
        return {"stall": stall}
    answer = tools.answer(step)
    if isinstance(answer, Failed):
        return {"miss" if answer.is_miss else "fault": answer.message}
    if not isinstance(answer, Served):
        return {"call": step.exchange.uid}
    assert answer.answer.tool
    speed, took = tools.options.speed, answer.answer.exchange.duration_ms or 0
    outcome, log = answer.answer.tool.outcome, answer.answer.tool.log
    recorded = outcome | {k: line[k] for line in log for k in ("promised", "changed") if k in line}
    return {"recorded": recorded, "wait": took / 1000 / speed if speed else 0}


async def _return(request: ControlRequest) -> JsonObject:
    told = FunctionResult.model_validate(request.body)
    if (call := request.session().tools.running.get(told.call)) is None or not call.is_open:
        raise RefusedError(404, "There is no such call, or it has returned already.")
    returned = {"result": told.result} if "result" in told.model_fields_set else {"cancelled": True}
    if told.promised:
        call.log({"promised": True})
    if told.changed:
        call.log({"changed": told.changed})
    call.log({"error": told.error} if told.error else returned)
    return {}
