"""A recording made on one system replays on another: its paths, and the ends of its lines."""

import json
from pathlib import PurePosixPath, PureWindowsPath
from urllib.parse import quote

import pytest

from tests.support.replays import outcome
from tests.support.traffic import (
    ask,
    calls,
    chat,
    chunk,
    exchange,
    result,
    sse,
    streamed,
    system,
    user,
)
from tracer import decode
from tracer.model.exchange import Surroundings
from tracer.model.places import Place


class System:
    def __init__(self, kind, working, home, temporary):
        self.working, self.home, self.temporary = map(kind, (working, home, temporary))
        self.around = Surroundings(folders={"working": working, "home": home})


WINDOWS = System(
    PureWindowsPath, r"C:\Users\ann\shop", r"C:\Users\ann", r"C:\Users\ann\AppData\Local\Temp"
)
SPACED = System(
    PureWindowsPath,
    r"D:\Zoë's work\new shop",
    r"C:\Users\Zoë Lee",
    r"C:\Users\Zoë Lee\AppData\Local\Temp",
)
LINUX = System(PurePosixPath, "/home/bob/shop", "/home/bob", "/tmp")
MAC = System(PurePosixPath, "/Users/cy/my shop", "/Users/cy", "/private/var/folders/zz/a1_b2/T")
PAIRS = {
    "windows to linux": (WINDOWS, LINUX),
    "linux to windows": (LINUX, WINDOWS),
    "spaces to mac": (SPACED, MAC),
    "mac to spaces": (MAC, SPACED),
    "windows to windows": (WINDOWS, SPACED),
}
each_way = pytest.mark.parametrize(("there", "here"), PAIRS.values(), ids=PAIRS)
PLACES = {
    "working": lambda on: on.working / "data" / "new",
    "home": lambda on: on.home / ".config" / "tool",
    "spaces": lambda on: on.working / "raw data (old)" / "this year",
    "temporary": lambda on: on.temporary / "v1.2" / "reports",
    "tempfile": lambda on: on.temporary / f"tmp{len(str(on.working)):08}" / "new",
    "inner tempfile": lambda on: on.working / "out" / f"tmp{len(str(on.working)):08}",
    "pytest": lambda on: on.temporary / f"pytest-of-{on.home.name}/pytest-3/test_a0/new",
    "uuid": lambda on: on.temporary / f"job-{len(str(on.working)):08}-0000-4000-8000-{'0' * 12}",
}
SPELLINGS = {
    "plain": lambda path: f"Read {path}, please.",
    "slashes": lambda path: f"Read {path.as_posix()}.",
    "mixed": lambda path: f"Read {path.parent}/{path.name}",
    "drive": lambda path: f"Read {str(path)[0].lower()}{str(path)[1:]}",
    "repr": lambda path: f"Read {[str(path), 1]}".replace('"', "'"),
    "json": lambda path: "Read " + json.dumps({"path": f"{path}\nnext"}),
    "json in json": lambda path: json.dumps([json.dumps([str(path)], ensure_ascii=False)]),
    "url": lambda path: f"Read {url_of(path)}",
}


def url_of(path):

    return "file:///" + quote(path.as_posix().lstrip("/"), safe="/:")


def replay(there, here, old, new, answer="ok", **options):
    old, new = ([user(each)] if isinstance(each, str) else each for each in (old, new))
    recorded = chat(old, answer, surroundings=there.around)
    # A file holds only the folders that its steps mention.
    recorded = recorded.replace(surroundings=recorded.shareable_surroundings())
    return outcome(recorded, chat(new, "", surroundings=here.around), **options)


def message_in(body):
    return json.loads(body)["choices"][0]["message"]


@each_way
@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_a_path_is_tolerated_and_the_answer_gets_this_systems(there, here, place, spell):
    old, new = place(there), place(here)
    answer = calls(("1", "read", json.dumps({"path": str(old / "b.csv"), "then": "a/b\nc"})))
    answer["content"] = f"See {old / 'b.csv'} and/or {url_of(old / 'b.csv')}."
    how, body = replay(there, here, spell(old / "a.csv"), spell(new / "a.csv"), answer)
    assert how == "tolerated", body
    message = message_in(body)
    assert message["content"] == f"See {new / 'b.csv'} and/or {url_of(new / 'b.csv')}."
    arguments = json.loads(message["tool_calls"][0]["function"]["arguments"])
    assert arguments == {"path": str(new / "b.csv"), "then": "a/b\nc"}
    assert replay(there, here, spell(old / "a.csv"), spell(new / "c.csv"))[0] == "miss"


@each_way
def test_a_path_in_a_tools_arguments_and_its_result(there, here):
    def history(on):
        path = str(on.working / "data" / "orders.csv")
        return [calls(("1", "stat", json.dumps({"path": path}))), result("1", json.dumps([path]))]

    how, body = replay(there, here, history(there), history(here), f"In {there.working / 'data'}")
    assert (how, message_in(body)["content"]) == ("tolerated", f"In {here.working / 'data'}")


@each_way
@pytest.mark.parametrize("size", [1, 3, 7])
def test_a_path_in_the_pieces_of_a_stream(there, here, size):
    old, new = (str(on.working / "data" / "orders.csv") for on in (there, here))

    def pieces(text):
        return [text[at : at + size] for at in range(0, len(text), size)]

    def call(**function):
        return chunk(tool_calls=[{"index": 0, "id": "1", "function": function}])

    arguments = [call(arguments=piece) for piece in pieces(json.dumps({"path": old}))]
    stream = streamed(*pieces(f"See {old}.")).partition(sse(chunk("stop")))[0]
    stream += sse(call(name="read"), *arguments, chunk("tool_calls"), b"[DONE]")
    recorded = exchange(ask(user(old), stream=True), stream, surroundings=there.around)
    live = exchange(ask(user(new), stream=True), surroundings=here.around)
    how, body = outcome(recorded, live)
    message = decode(exchange(live.request_body, body.encode())).response.message
    assert (how, message.text) == ("tolerated", f"See {new}.")
    assert json.loads(message.tool_calls[0].arguments) == {"path": new}


@pytest.mark.parametrize(
    "answer",
    [
        lambda path: f"```json\n{json.dumps({'path': path})}\n```",
        lambda path: json.dumps([path, f"in {path}"]),
        lambda path: json.dumps({"code": f"open({path!r})"}),
        lambda path: json.dumps({"inner": json.dumps({"path": path})}),
        lambda path: f'The file is: "{path}", or {path} for I/O',
        lambda path: f"[{path}]({path}) (/etc/a.txt)",
    ],
)
@pytest.mark.parametrize(("there", "here"), [(LINUX, WINDOWS), (WINDOWS, LINUX)])
def test_backslashes_are_escaped_as_their_place_needs(there, here, answer):
    old, new = (str(on.working / "new" / "table") for on in (there, here))
    assert message_in(replay(there, here, old, new, answer(old))[1])["content"] == answer(new)


@each_way
@pytest.mark.parametrize("spell", [str, lambda path: json.dumps([str(path)], ensure_ascii=False)])
def test_folders_that_spell_a_date_move_with_the_clock(there, here, spell):
    def logs(on, day):
        return spell(on.working / "logs" / "2026" / "01" / day / "a.txt")

    old = logs(there, "01")
    recorded = chat([user(old)], old, surroundings=there.around)
    later = {"surroundings": here.around, "started_at": recorded.started_at + 4 * 86400}
    for day in ("01", "05"):
        how, body = outcome(recorded, chat([user(logs(here, day))], "", **later))
        assert (how, message_in(body)["content"]) == ("tolerated", logs(here, day))
    assert outcome(recorded, chat([user(logs(here, "20"))], "", **later))[0] == "miss"


@each_way
def test_a_miss_shows_the_path_that_was_sent_and_no_other(there, here):
    def prompt(on, name):
        return f"Use {on.home / 'a' / 'rules.txt'}\nRead {on.working / 'data' / name}"

    how, said = replay(there, here, prompt(there, "orders.csv"), prompt(here, "users.csv"))
    assert how == "miss" and "rules.txt" not in said
    assert f"- Read {there.working / 'data' / 'orders.csv'}\n" in said
    assert f"+ Read {here.working / 'data' / 'users.csv'}" in said


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (r"C:\Users\ann\shop\data\a.csv", "/home/bob/shop/data_a.csv"),
        (r"C:\Users\ann\shop\data\a.csv", "/home/bob/data/a.csv"),
        (r"C:\Users\ann\shop\a.csv", "/home/bob/shop/A.csv"),
        (r"E:\Users\ann\shop\a.csv", "/home/bob/shop/a.csv"),
        (r"C:\Users\ann\shop\a.csv as corp\ann", "/home/bob/shop/a.csv as corp/ann"),
        (r"C:\Users\ann\shop for \d", "/home/bob/shop for /d"),
    ],
)
def test_another_path_misses(old, new):
    assert replay(WINDOWS, LINUX, old, new)[0] == "miss"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (r"C:\Users\ann\shop\a\b", r"c:\Users\ann\shop\a\b"),
        (r"C:\Users\ann\shop\a\b", r"C:\Users\ann\shop/a/b"),
        ("One.\r\nTwo.\n", "One.\nTwo.\r\n"),
    ],
)
def test_another_spelling_is_not_exact(old, new):
    assert replay(WINDOWS, WINDOWS, old, new)[0] == "tolerated"
    assert replay(WINDOWS, WINDOWS, old, new, exact=True)[0] == "miss"


@pytest.mark.parametrize("given", ["/var/ci/shop", "/private/var/ci/shop"])
@pytest.mark.parametrize("sent", ["/var/ci/shop", "/private/var/ci/shop"])
def test_a_folder_of_macos_with_and_without_private(given, sent):
    mac = System(PurePosixPath, given, "/Users/cy", "/tmp")
    for there, here, old, new in (
        (mac, LINUX, sent, LINUX.working),
        (LINUX, mac, LINUX.working, sent),
    ):
        _, body = replay(there, here, f"{old}/a", f"{new}/a", f"{old}/b")
        assert message_in(body)["content"] == f"{new}/b"


def outside(body, kind):
    return exchange(body, url="https://tool.test/notes", request_headers=[("content-type", kind)])


def embedding(text):
    body = {"model": "small", "input": [text, "b"]}
    data = [{"index": n, "embedding": [0.5]} for n in range(2)]
    return exchange(body, {"data": data}, url="https://llm.test/v1/embeddings")


HOLDERS = {
    "user": lambda text: chat([user(f"Mine.\n\n{text}")], "ok"),
    "system": lambda text: chat([system(text), user("Hi")], "ok"),
    "result": lambda text: chat([result("1", text)], "ok"),
    "json result": lambda text: chat([result("1", json.dumps({"text": text}))], "ok"),
    "repr result": lambda text: chat([result("1", str({"text": text}))], "ok"),
    "arguments": lambda text: chat([calls(("1", "write", json.dumps({"text": text})))], "ok"),
    "embedding": embedding,
    "text body": lambda text: outside(text.encode(), "text/plain"),
    "json body": lambda text: outside({"text": text}, "application/json"),
    "form": lambda text: outside(
        b"a=1&text=" + text.encode().replace(b"\r", b"%0D").replace(b"\n", b"%0A"),
        "application/x-www-form-urlencoded",
    ),
}
FILE = "Be brief.\n\nSince 2020-01-02\nBe kind.\nSay why.\n"


@pytest.mark.parametrize("holder", HOLDERS.values(), ids=HOLDERS)
@pytest.mark.parametrize("ends", [("\r\n", "\n"), ("\n", "\r\n")])
def test_a_file_with_other_line_endings_is_tolerated(holder, ends):
    old, new = (FILE.replace("\n", end) for end in ends)
    assert outcome(holder(old), holder(new))[0] == "tolerated"
    assert outcome(holder(old), holder(new), exact=True)[0] == "miss"
    assert outcome(holder(old), holder(new.replace(ends[1], "", 1)))[0] == "miss"
    how, said = outcome(holder(old), holder(new.replace("kind", "rude")))
    shown = [line.strip() for line in said.splitlines() if line.strip()[:2] in ("- ", "+ ")]
    assert how == "miss" and [shown[0][1:].replace("kind", "rude")] == [s[1:] for s in shown[1:]]


@pytest.mark.parametrize(
    "holder",
    [
        lambda end: chat([user(f"Review this: print('a{repr(end)[1:-1]}')")], "ok"),
        lambda end: chat([result("1", json.dumps({"code": f"print('a{repr(end)[1:-1]}')"}))], "ok"),
        lambda end: chat([user("Hi")], "ok", {"stop": [end]}),
        lambda end: outside(b"\x89PNG\0" + end.encode(), "image/png"),
    ],
)
def test_a_line_ending_that_is_meant_counts(holder):
    assert outcome(holder("\r\n"), holder("\n"))[0] == "miss"


@pytest.mark.parametrize(
    ("before", "after", "old", "new"),
    [
        ("Order\n", "\nDone", "Order\n17\nDone", "Order\r\n18\r\nDone"),
        ("Order\r\n", "\r\nDone", "Order\r\n17\r\nDone", "Order\n18\nDone"),
        ("/runs/", "/log", "/home/bob/shop/runs/17/log", r"C:\Users\ann\shop\runs\18\log"),
    ],
)
def test_a_learnt_place_holds_on_another_system(before, after, old, new):
    place = Place(name="id", within="user", before=before, after=after, form="number")
    recorded = chat([user(old)], "ok", surroundings=LINUX.around, varies=[place])
    assert outcome(recorded, chat([user(new)], "", surroundings=WINDOWS.around))[0] == "tolerated"
