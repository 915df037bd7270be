"""What `make fuzz` has found, and that its targets still fit the parsers."""

import json
import re

import pytest

from fuzz.seeds import seeds, sources
from fuzz.targets import TARGETS
from tracer.matching.drift.datetimes import CLOCK
from tracer.protocols import json_rpc


@pytest.mark.parametrize("name", TARGETS)
def test_each_target_has_seeds_and_sources_and_passes_on_them(name):
    assert len(seeds(None)[name]) >= 1 and {path.is_file() for path in sources(name)} == {True}
    for data in seeds(None)[name]:
        TARGETS[name](data)


@pytest.mark.parametrize("method", [[], {}, ["ping"], 1, True])
def test_a_message_whose_method_is_not_text_is_no_json_rpc(method):
    raw = json.dumps({"jsonrpc": "2.0", "method": method}).encode()
    assert json_rpc.parse(raw) == json_rpc.parse(b"[%b]" % raw) == []
    TARGETS["mcp"](b">\t%b\n%b" % (raw, raw))


def test_a_response_with_a_null_method_is_a_response():
    [message] = json_rpc.parse(b'{"jsonrpc": "2.0", "id": 1, "method": null, "result": 7}')
    assert json_rpc.as_line(message) == {"result": 7}


def test_a_clock_reading_takes_in_no_endless_run_of_digits():
    """Reading one took time by the square of its length."""
    assert re.match(CLOCK, usual := "12:30:00 m=+86400.000012345")[0] == usual
    for digits in ("1" * 5000 + ".1", "1." + "1" * 5000):
        assert re.match(CLOCK, f"12:30:00 m=+{digits}")[0] == "12:30:00"
