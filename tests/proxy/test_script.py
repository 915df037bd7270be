import sys
from pathlib import Path

from tests.support import agents
from tests.support.commands import ROOT


def test_the_addon_runs_in_mitmdump(tracer, provider):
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
    server.stop()
    assert [(row["run_id"], row["status"]) for row in tracer.exported("own")] == [
        ("r1", "complete")
    ] * 3
