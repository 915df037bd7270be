"""What a search finds, and the steps that it names."""

import json

import pytest

from tests.support.traffic import calls, chat, result, said, system, user, weather_loop
from tests.support.troubles import troubles
from tracer import decode
from tracer.settings import Settings
from tracer.store.read.lists import Filters, find_runs
from tracer.store.store import add_session, open_writer
from tracer.store.writer import SessionRow

CALL = calls(("call_l00kup01", "look_up", "{}"))
NOTE = {"note": "one\tquokka\nwombat", "city": "上海", "path": "C:\\temp\\new\\report"}
SPELLINGS = {
    "JSON": json.dumps(NOTE),
    "nested": json.dumps({"body": json.dumps(NOTE)}),
    "nested twice": json.dumps([json.dumps({"body": json.dumps(NOTE)})]),
    "a string": json.dumps(json.dumps(NOTE)),
    "prefixed": f'The 5" disk has: {json.dumps(NOTE)}',
    "prefixed and nested": f"[INFO] {json.dumps({'body': json.dumps(NOTE)})}",
    "lines": json.dumps(NOTE) + "\n{}",
    "cut off": json.dumps(NOTE)[:-2],
    "Python": repr(NOTE),
    "plain": " ".join(NOTE.values()),
}


@pytest.fixture
def writer():
    with open_writer(None, Settings()) as opened:
        yield opened


def store(writer, *exchanges):
    add_session(writer, SessionRow(name="traffic"), map(decode, exchanges))


def hits(writer, text):
    return [hit for run in find_runs(writer.db, Filters(text), 50) for hit in run.hits]


def loop(*results):
    history = [user("Settle the ledger.")]
    for number, text in enumerate(results):
        answer = calls((f"call_x{number}y", "read", f'{{"n": {number}}}'))
        yield chat(history, answer)
        history = [*history, answer, result(f"call_x{number}y", text)]
    yield chat(history, "Done.")


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_word_is_found_however_it_is_escaped(writer, spelling):
    text = SPELLINGS[spelling]
    store(writer, *loop(text), chat([user("Write.")], calls(("call_wr1te001", "write", text))))
    for word in ("quokka", "wombat", "上海", "temp", "new", "report", "C:\\temp\\new"):
        found = hits(writer, f'"{word}"')
        assert [(hit.exchange, hit.role) for hit in found] == [("e3", "assistant"), ("e1", "tool")]
        assert all(word.rpartition("\\")[2] in hit.excerpt for hit in found)
    assert len(hits(writer, '"one quokka wombat"')) == 2


def test_half_of_an_escaped_emoji_breaks_nothing(tracer):
    tracer.load(*loop(r'{"said": "\ud83d\ude00 quokka \ud83d \u0000 \u001b[2J"}'))
    shown = tracer("search", "quokka").stdout
    assert "😀 quokka" in shown and "\x1b" not in shown


RULES = [f"Rule {number} is to be careful with the ledger." for number in range(300)]


@pytest.mark.parametrize(
    "changed",
    [
        [*RULES, *(rule.replace("ledger", "till") for rule in RULES), "Feed the quokka."],
        [*(rule.replace("careful", "quick") for rule in RULES[:99]), "Feed the quokka.", *RULES],
    ],
    ids=["a long change", "many changes"],
)
@pytest.mark.parametrize("between", ["\n", " "])
def test_a_word_deep_in_a_changed_system_prompt(writer, changed, between):
    history = [user("Look."), CALL, result("call_l00kup01", "ok")]
    first = chat([system(between.join(RULES)), history[0]], CALL)
    store(writer, first, chat([system(between.join(changed)), *history], "Done."))
    [hit] = hits(writer, '"feed the quokka"')
    assert (hit.step, hit.role) == (2, "system") and "Feed the quokka." in hit.excerpt


@pytest.mark.parametrize(
    ("text", "shown"), [("creme", "Crème"), ('"order 1042"', "order #1042"), ("art", "artful")]
)
def test_the_excerpt_has_what_the_index_matched(writer, text, shown):
    store(writer, *loop("Start. " + "And so on. " * 50 + "Crème, order #1042, artful."))
    assert [shown in hit.excerpt for hit in hits(writer, text)] == [True]


@pytest.mark.parametrize("size", [1, 7, 50])
def test_pages_give_each_of_many_overlapping_runs_once(writer, size):
    asked = [user(f"Question {number}") for number in range(60)]
    ends = [chat([each, CALL, result("call_l00kup01", "quokka")], "Done.") for each in asked]
    store(writer, *(chat([each], CALL) for each in asked), *ends[::-2], *ends[::2])
    pages = [find_runs(writer.db, Filters("quokka"), size, start) for start in range(0, 60, size)]
    assert [run.id for page in pages for run in page] == [f"r{n}" for n in range(60, 0, -1)]


def test_the_command_names_the_step(tracer):
    tracer.load(*weather_loop(), *loop(*["fine"] * 8, "The balance is -5 quokkas.", "fine"))
    found = tracer("search", "quokka")
    assert "step 9 e12 tool: The balance is -5 quokkas." in found.stdout
    assert "tracer show r2 --steps 9" in found.stderr
    [run] = json.loads(tracer("search", "quokka", "--json").stdout)
    hit = {"step": 9, "exchange": "e12", "role": "tool", "excerpt": "The balance is -5 quokkas."}
    assert (run["id"], run["excerpt"], run["hits"]) == ("r2", hit["excerpt"], [hit])


def test_many_hits_are_counted_and_fewer_runs_show_more_of_them(tracer):
    tracer.load(*(chat([user(f"Fine {n}?")], said("No.")) for n in range(9)), *loop(*["fine"] * 8))
    assert "and 5 more steps" in tracer("search", "fine").stdout
    [run] = json.loads(tracer("search", "fine", "--limit", 1, "--json").stdout)
    assert ([hit["step"] for hit in run["hits"]], run["more_hits"]) == ([*range(1, 9)], 0)


def test_an_error_names_its_step(writer):
    store(writer, *troubles())
    assert [(hit.step, hit.exchange, hit.role) for hit in hits(writer, "429")] == [
        (1, "e1", "error")
    ]
