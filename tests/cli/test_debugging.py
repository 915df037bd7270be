"""A coding agent finds a bug at step 97 of 150, with little to read at each command."""

import json
import re

import pytest

from tests.support import documents
from tests.support.commands import ROOT
from tests.support.traffic import NEW_YEAR, calls, chat, result, said, system, user

BUDGET = 30_000
BUG = "KeyError: the ledger has no account ACME"


def loop(*rounds):
    """Each round is a tool, its arguments and its result. An answer in words ends the run."""
    history, steps = [system("You settle invoices. " * 100), user("Settle them all.")], []
    for number, (name, args, outcome) in enumerate(rounds, 1):
        answer = calls((f"call_x{number}y", name, json.dumps(args)))
        steps.append(chat(history, answer, started_at=NEW_YEAR + number))
        history = [*history, answer, result(f"call_x{number}y", outcome)]
    return [*steps, chat(history, "All done.", started_at=NEW_YEAR + 999)]


@pytest.fixture
def long_run(tracer):
    def outcome(n):
        return BUG if n == 96 else json.dumps({"paid": n * 7, "memo": "on account " * 80})

    tracer.load(*loop(*(("settle", {"invoice": n}, outcome(n)) for n in range(1, 150))))
    return tracer


def test_a_long_run_is_read_within_a_budget(long_run):
    lines = long_run("show", "r1", "--outline").stdout.splitlines()
    first_step = lines.index(next(line for line in lines if line.startswith("1 e1 ")))
    assert any(line.startswith("finding at step 96") and BUG in line for line in lines[:first_step])
    assert [line.split(" ")[0] for line in lines[first_step:-1]] == [
        *("1", "2..95", "96", "97", "98..149", "150")
    ]
    assert "2..95 the same, 94 more times, with other numbers" in lines
    assert "--outline" in long_run("show", "r1").stdout[:400]

    steps = long_run("show", "r1", "--steps", "95..98").stdout
    assert re.findall(r"^step (\d+)", steps, re.MULTILINE) == ["95", "96", "97", "98"]
    assert 'result of settle(invoice=94): {"paid": 658' in steps and len(steps) < BUDGET
    assert f"result of settle(invoice=96): {BUG}" in long_run("show", "e97").stdout

    shown = long_run("show", "e97", "--json").stdout
    exchange = json.loads(shown)
    assert (exchange["id"], exchange["run_id"], exchange["step"]) == ("e97", "r1", 97)
    assert [part["parts"][0]["text"] for m in exchange["messages"] for part in m["parts"]] == [BUG]
    assert exchange["tool_calls"][0]["args"] == {"invoice": 97} and len(shown) < 5000

    [run] = json.loads(long_run("show", "r1", "--steps", "149..", "--json").stdout)["runs"]
    assert [(step["number"], step["id"]) for step in run["steps"]] == [(149, "e149"), (150, "e150")]
    [run] = json.loads(long_run("show", "r1", "--outline", "--json").stdout)["runs"]
    assert [line["first"] for line in run["outline"]] == [1, 2, 96, 97, 98, 150]


def test_an_outline_folds_cycles_and_keeps_what_differs_late_in_a_result(tracer):
    padding = "x" * 500
    cycle = [("look", {}, "dark"), ("wait", {}, padding + "on")]
    tracer.load(*loop(*cycle * 5, ("look", {}, "dark"), ("wait", {}, padding + "off")))
    lines = tracer("show", "r1", "--outline").stdout.splitlines()
    assert "3..10 those 2 steps, 4 more times" in lines
    assert [line.split(" ")[0] for line in lines[-4:-1]] == ["11", "12", "13"]


def test_a_cut_value_says_how_to_get_the_rest(tracer):
    question = "Why? " * 400
    tracer.load(chat([user(question)], "Because. " * 400))
    cut = tracer("show", "r1", "--max-chars", "20").stdout
    [way] = set(re.findall(r"more characters: (.*) shows them", cut))
    assert "user: Why? Why? Why? Why? … (1,980 more" in cut and len(cut) < 600
    assert question.strip() in tracer("show", "r1", "--max-chars", "20", *way.split()).stdout
    data = json.loads(tracer("show", "e1", "--json", "--max-chars", "5").stdout)
    assert data["text"].startswith("Becau… (3,595 more") and data["status"] == "complete"


def test_a_file_is_outlined_like_a_run(tracer):
    tracer.load(*loop(("look", {}, "dark"), ("wait", {}, "y" * 900)))
    tracer("export", "r1", "--format", "recording", "-o", "run.json")
    assert "1 e1 look() ← dark" in tracer("show", "run.json", "--outline").stdout
    assert "result of look(): dark" in tracer("show", "run.json", "--steps", "2").stdout
    assert "y" * 900 in tracer("show", "run.json").stdout
    assert "y" * 11 not in tracer("show", "run.json", "--max-chars", "10").stdout


@pytest.mark.parametrize("steps", ["0", "5..2", "3-4", "", "two", "1..2..3", "9" * 30])
def test_steps_that_are_no_range_are_refused(tracer, steps):
    assert "95..98" in tracer("show", "r1", "--steps", steps, code=2).stderr


def test_a_step_past_the_end_is_named(tracer):
    tracer.load(*loop(("look", {}, "dark")))
    assert "has 2 steps" in tracer("show", "r1", "--steps", "3..", code=1).stderr


def test_blocks_and_thoughts_stand_apart_in_the_terminal(tracer):
    blocks = [{"type": "text", "text": text} for text in ("12", "7", "305")]
    history = [system(blocks), user(blocks)]
    asked = calls(("call_x1y", "count", "{}"))
    last = chat([*history, asked, result("call_x1y", blocks)], said("<think>Add.</think>324"))
    tracer.load(chat(history, asked), last)
    shown = tracer("show", "r1").stdout
    assert "system: 12\n\n7\n\n305\nuser: 12\nuser: 7\nuser: 305" in shown
    assert "← 12\n  7\n  305" in shown and "reasoning: Add.\n  assistant: 324" in shown


def test_sql_limits_its_rows_and_values(long_run):
    query = "select exchange_id, result from tool_calls order by id"
    shown = long_run("sql", query)
    assert len(shown.stdout.splitlines()) == 51 and len(shown.stdout) < BUDGET
    assert "more than 50 rows" in shown.stderr and "--max-chars 903" in shown.stdout
    found = long_run("sql", query, "--json", "--limit", "149")
    assert json.loads(found.stdout)[95] == {"exchange_id": 96, "result": BUG} and not found.stderr
    odd = "select 1 as a, 2 as a, x'00ff' as b, 1e999 as c, char(27) || '[2J' as d"
    assert json.loads(long_run("sql", odd, "--json").stdout) == [
        {"a": 1, "a:2": 2, "b": "(2 bytes)", "c": "inf", "d": "\x1b[2J"}
    ]
    assert "\x1b" not in long_run("sql", odd).stdout
    matches = "select count(*) as n from search where search match 'acme'"
    assert json.loads(long_run("sql", matches, "--json").stdout) == [{"n": 1}]


@pytest.mark.parametrize("encrypted", [False, True])
def test_sql_only_reads(tracer, encrypted):
    tracer.load(*loop(("look", {}, "dark")))
    if encrypted:
        tracer.env = {"TRACER_KEY": tracer("keygen").stdout.split()[-1]}
        tracer("encrypt")
    for query in (
        "delete from findings returning *",
        "with old as (select 1) update runs set input = 'x'",
        "drop table feedback",
        "pragma query_only = off",
        "pragma rekey = 'x'",
        "attach 'other.db' as other",
        "vacuum into 'other.db'",
    ):
        assert "only read" in tracer("sql", query, code=1).stderr, query
    assert "one statement" in tracer("sql", "select 1; delete from runs", code=1).stderr
    assert "--schema" in tracer("sql", "select * from steps", code=1).stderr
    assert not (tracer.folder / "other.db").exists()
    assert "Settle them all." in tracer("sql", "select input from runs;").stdout
    tables = json.loads(tracer("sql", "--schema", "--json").stdout)
    assert {"result", "error_is_guess"} <= tables["tool_calls"]["columns"].keys()
    assert (
        "wire_requests" not in tables and "code: The program's" in tracer("sql", "--schema").stdout
    )


def test_the_skill_is_installed_where_the_agents_look_and_spares_an_edited_one(tracer):
    skill = tracer("skill").stdout
    assert re.match(r"---\nname: tracer\ndescription: .+\n---\n", skill) and len(skill) < 4000
    for _ in range(2):
        tracer("skill", "--install")
    claude, codex = (
        tracer.folder / top / "skills/tracer/SKILL.md" for top in (".claude", ".agents")
    )
    assert claude.read_text().startswith(skill) and codex.read_text().startswith(skill)
    claude.write_bytes(b"\xef\xbb\xbf" + claude.read_bytes().replace(b"\n", b"\r\n"))
    tracer("skill", "--install")
    codex.write_text(edited := codex.read_text().replace("python agent.py", "make run"))
    assert "has been edited" in tracer("skill", "--install", code=1).stderr
    assert codex.read_text() == edited


@pytest.mark.slow
def test_each_command_of_the_skill_runs(tracer, provider):
    tracer.env = {"OPENAI_BASE_URL": f"{provider.url}/v1", "OPENAI_API_KEY": "test"}
    tracer.env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "tracer.testing.plugin"}
    documents.write_files(tracer, (ROOT / "docs/debugging.md").read_text())
    agent, test = tracer.folder / "agent.py", tracer.folder / "test_agent.py"
    test.write_text(test.read_text().replace("test_paris", "test_fixed"))
    expected = [
        (0, "It is unknown"),
        (0, '2 e2 get_weather(code="PAR") ← unknown'),
        (0, "called at agent.py:20 in run"),
        (0, "step 2 e2"),
        (0, "tool_calls"),
        (0, "get_city_code"),
        (1, "Called at agent.py:20 in run"),
        (0, "It is sunny"),
        (1, "caused by the application"),
        (0, ""),
        (0, "1 passed"),
    ]
    commands = "".join(documents.blocks(tracer("skill").stdout, "sh")).splitlines()
    for command, (code, words) in zip(commands, expected, strict=True):
        if command.startswith("tracer replay"):
            agent.write_text(agent.read_text().replace('"Paris": "sunny"', '"PAR": "sunny"'))
        child = documents.terminal(tracer, command)
        output = child.read()
        child.close()
        assert (child.exitstatus, words in output) == (code, True), (command, output)
    assert len(provider.requests) == 4
