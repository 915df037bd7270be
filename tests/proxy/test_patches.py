"""A mitmproxy or h11 that has renamed what Tracer replaces must fail here, and not in silence."""

import inspect
import re
import subprocess
import sys

import pytest
from mitmproxy.proxy import mode_servers

from tests.support.commands import ROOT
from tracer import TracerError
from tracer.proxy import patches
from tracer.proxy.patches import asgi_answers, bursts, http1

OVERRIDDEN = {
    http1.LenientClient: "read_headers read_body",
    http1._WithoutTrailers: "__call__",
    bursts.BurstReader: "read_body _handle_event",
    bursts.BurstWriter: "send",
    asgi_answers.AnsweringStream: "make_server_connection start_response_stream send_response "
    "_handle_event state_stream_response_body",
}


@pytest.mark.parametrize(("module", "name"), [patch[:2] for patch in patches.REPLACED])
def test_mitmproxy_still_calls_each_name_that_is_replaced(module, name):
    assert re.search(rf"(?<!def )(?<!class )\b{name}\(", inspect.getsource(module))


@pytest.mark.parametrize("ours", OVERRIDDEN)
def test_each_method_that_is_overridden_is_still_there(ours):
    for name in OVERRIDDEN[ours].split():
        own, base = (inspect.signature(getattr(kind, name)) for kind in ours.__mro__[:2])
        assert name in vars(ours) and list(own.parameters) == list(base.parameters)


def test_mitmproxy_still_hands_its_events_to_the_method_that_is_replaced():
    assert "addons.handle_lifecycle(hook)" in inspect.getsource(mode_servers)


def test_a_name_that_is_gone_is_an_error(monkeypatch):
    monkeypatch.delattr(*patches.REPLACED[0][:2])
    with pytest.raises(TracerError, match="which Tracer replaces"):
        patches.install()


def test_nothing_else_reaches_for_private_parts():
    private = re.compile(r"^\s*from (mitmproxy|h11|uvicorn)\S*(\._| import (.*, )?_)", re.MULTILINE)
    found = {
        path.parent.name for path in ROOT.glob("tracer/**/*.py") if private.search(path.read_text())
    }
    assert found == {"patches"}


@pytest.mark.slow
def test_unused_addons_are_loaded_only_for_a_program_that_asks():
    program = """if True:
        import sys, tracer.proxy.server
        print("flask" in sys.modules)
        from mitmproxy import addons
        print("Onboarding" in [type(addon).__name__ for addon in addons.default_addons()])
    """
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"False", b"True"]
