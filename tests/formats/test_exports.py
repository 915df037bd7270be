import json

import pytest
from ag_ui.core import Event
from pydantic import TypeAdapter

from tests.support.commands import ROOT
from tests.support.replays import replaying
from tests.support.traffic import chat, exchange, said, streamed, user, weather_loop
from tracer import decode
from tracer.formats import har_export, scripts
from tracer.formats.files import read_file

FRONT_END = """
import { HttpAgent } from "@ag-ui/client";
const agent = new HttpAgent({ url: process.argv[2] });
for (const content of ["What is the weather in Paris?", "Think"]) {
  agent.addMessage({ id: content, role: "user", content });
  await agent.runAgent();
}
console.log(JSON.stringify(agent.messages));
"""
TRAFFIC = [
    chat([user("Think")], {**said("Done."), "reasoning": "Hmm."}),
    *weather_loop(duration_ms=10),
]


@pytest.fixture
def recorded(tracer):
    tracer.load(*TRAFFIC)
    tracer("feedback", "r2", "up", "--note", "Well done")
    return tracer


def test_ag_ui_events_are_valid_and_name_their_parents(recorded):
    frames = recorded("export", "r2", "--format", "ag-ui").stdout.split("\n\n")[:-1]
    events = [TypeAdapter(Event).validate_json(frame.removeprefix("data: ")) for frame in frames]
    assert [(e.type.value, e.thread_id, e.run_id) for e in (events[0], events[-1])] == [
        ("RUN_STARTED", "t2", "r2"),
        ("RUN_FINISHED", "t2", "r2"),
    ]
    assert [e.parent_message_id for e in events if e.type.value == "TOOL_CALL_START"] == [
        "e2",
        "e3",
    ]
    assert events[1].value["note"] == "Well done"


def test_npms_client_plays_runs_from_the_replay_server(tracer, tool):
    (tracer.folder / "node_modules").symlink_to(ROOT / "clients" / "node" / "node_modules")
    with replaying(TRAFFIC) as client:
        shown = tracer.run(
            tracer.write("app.mjs", FRONT_END),
            f"{client.url}/_tracer/ag-ui",
            program=[tool("node")],
        )
    messages = json.loads(shown.stdout)
    assert [
        (m["role"], m.get("content") or m["toolCalls"][0]["function"]["name"]) for m in messages[1:]
    ] == [
        ("assistant", "get_city_code"),
        ("tool", "PAR"),
        ("assistant", "get_weather"),
        ("tool", "sunny"),
        ("assistant", "It is sunny in Paris."),
        ("user", "Think"),
        ("reasoning", "Hmm."),
        ("assistant", "Done."),
    ]


def test_import_reads_an_exported_har_back(tracer):
    paced = exchange(
        b"\xff", streamed("a"), chunks=[(10, 5.0), (99, 7.0)], duration_ms=9, ending="cancelled"
    )
    tracer.write("one.har", har_export.to_bytes([decode(paced)]))
    assert read_file(tracer.folder / "one.har")[0].model_copy(update={"uid": paced.uid}) == paced
    tracer.load(*TRAFFIC)
    tracer("export", "--format", "har", "-o", "two.har")
    tracer("import", "two.har")
    assert "No difference" in tracer("diff", "s1", "s2").stdout


@pytest.mark.parametrize("kind", ["recording", "har"])
def test_an_export_is_as_private_as_the_database(tracer, kind):
    tracer.load(*weather_loop())
    (file := tracer.write("out.json", "old")).chmod(0o644)
    tracer("export", "--format", kind, "-o", file)
    assert file.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("after", "when"),
    [
        ([{"role": "system", "content": "Be brief."}], {"when": {"contains": "Oslo"}}),
        ([{"role": "assistant", "content": "The answer is"}], {}),
    ],
)
def test_an_exported_script_waits_only_for_what_a_when_can_see(after, when):
    calls = [chat([user(city), *after], city, duration_ms=500) for city in ("Rome", "Oslo")]
    script = json.loads(scripts.to_bytes([*map(decode, calls)]))["script"]
    assert script[1] == ({"text": "Oslo", **when} if when else "Oslo")


def test_calls_with_no_messages_that_ran_side_by_side_are_exported_as_a_script():
    calls = [chat([], text, duration_ms=500) for text in ("One", "Two")]
    assert json.loads(scripts.to_bytes([*map(decode, calls)]))["script"] == ["One", "Two"]
