import sys
from pathlib import Path

import httpx
import pytest

from tests.support import agents
from tests.support.commands import ROOT
from tests.support.provider import closed_port
from tests.support.traffic import ask, streamed, user


@pytest.mark.slow
def test_the_addon_runs_in_mitmdump(tracer, provider):
    tracer.env["ANTHROPIC_BASE_URL"] = f"http://127.0.0.1:{closed_port()}"
    options = [
        f"tracer_upstream={provider.url}",
        f"confdir={tracer.folder / 'ca'}",
        "tracer_name=own",
    ]
    server = tracer.start(
        Path(sys.executable).with_name("mitmdump"),
        *("-s", ROOT / "addons" / "record.py", "-p", "0", "--listen-host", "127.0.0.1"),
        *(word for option in options for word in ("--set", option)),
        ready=r"listening at (127\.0\.0\.1:\d+)",
    )
    assert agents.run_at(server.url, "chat", stream=True) == "It is sunny in Paris."
    provider.will(
        [streamed("It")], interim=b"HTTP/1.1 103 Early Hints\r\n\r\n", trailer=b"a: b\r\n"
    )
    body = ask(user("Hi"), stream=True)
    assert httpx.post(f"{server.url}/v1/chat/completions", json=body).content == streamed("It")
    # As for `tracer record`, a base URL in the environment is an upstream. This one refuses.
    with pytest.raises(httpx.TransportError):
        httpx.post(f"{server.url}/anthropic/v1/messages", json=body)
    server.stop()
    assert [(row["run_id"], row["status"]) for row in tracer.exported("own")] == [
        ("r1", "complete")
    ] * 3 + [("r2", "complete"), ("r3", "failed")]
