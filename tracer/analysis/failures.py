"""This module guesses from a tool's result that it failed. Most protocols have no flag for that."""

import re

from tracer.model import jsonio
from tracer.model.jsonio import JsonObject

_EXCEPTION = r"(?:\w+\.)*\w*(?:Error|Exception)"
_OPENING = re.compile(
    rf"\s*(?:(?:{_EXCEPTION}|error|ERROR)(?: [\w '`.-]{{0,80}})?:|{_EXCEPTION}\(['\")]"
    r"|Traceback \(most recent call|<tool_use_error>|Error (?:invoking|executing|calling) "
    r"|An error occurred while |(?:I e|E)ncountered (?:an )?error|Tool execution failed"
    r"|\{'(?:(?:success|ok)': False|status': '(?:error|failed)'|error': ['\"{](?!['\"}])))"
)
_LAST_LINE = re.compile(
    rf"(?!Error:){_EXCEPTION}: \S|\s*(?:Fix the errors and try again|Please fix your mistakes)\.$"
)
_FAILED = ("error", "failed", "failure")
_LONGEST_READ = 64 * 1024


def _reports_failure(result: JsonObject) -> bool:
    error = result.get("error")
    return (
        any(result.get(name) is False for name in ("success", "ok"))
        or any(result.get(name) is True for name in ("error", "isError", "is_error"))
        or str(result.get("status")).lower() in _FAILED
        or (isinstance(error, str | dict) and bool(error) and str(error).lower() != "none")
    )


def looks_failed(result: str) -> bool:
    if result.lstrip()[:1] == "{" and len(result) <= _LONGEST_READ:
        value = jsonio.loads_or_none(result)
        if isinstance(value, dict):
            return _reports_failure(value)
    last_line = result[-2000:].rstrip().rpartition("\n")[2]
    return bool(_OPENING.match(result[:200]) or _LAST_LINE.match(last_line))
