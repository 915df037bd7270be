import random

import pytest

from tests.support.traffic import exchange, weather_loop
from tracer import decode
from tracer.settings import Settings
from tracer.store.store import add_session, open_writer
from tracer.store.wire import Wire
from tracer.store.writer import SessionRow

BASE = random.Random(1).randbytes(300_000)


@pytest.mark.parametrize(
    "body",
    [BASE, BASE + b"more", BASE[:100_000], BASE[:70_000] + b"!" + BASE[70_000:], b"!" + BASE, b""],
    ids=["same", "longer", "shorter", "changed inside", "changed at the start", "empty"],
)
def test_a_large_request_costs_only_what_is_new_and_comes_back_whole(body):
    with open_writer(None, Settings()) as writer:
        steps = [decode(exchange(each)) for each in (BASE, body)]
        add_session(writer, SessionRow(name="two"), steps)
        assert writer.db.column("select length(body) from wire_requests")[1] < 200
        assert Wire(writer.db).read(2).request_body == body


def test_a_result_is_stored_only_in_its_message():
    with open_writer(None, Settings()) as writer:
        add_session(writer, SessionRow(name="loop"), [*map(decode, weather_loop())])
        assert writer.db.column("select result from tool_call_rows") == [None, None]
        assert writer.db.column("select result from tool_calls") == ["PAR", "sunny"]
