"""A page shows what a model or a tool meant, and keeps what was sent within reach."""

import base64
import json
import random
import struct
import zlib

import httpx
import pytest
from playwright.sync_api import expect

from tests.protocols.test_text_blocks import THREE, blocks
from tests.support.commands import Tracer
from tests.support.traffic import ask, calls, chat, exchange, result, streamed, system, user
from tracer.analysis.captions import as_read
from tracer.inspector.templates import picture_source
from tracer.model.json_text import unescaped
from tracer.model.messages import Media, Message, Text

CODE = 'def greet():\n    print("<b>上海</b>")\n'
ARGUMENTS = json.dumps({"path": "C:\\app.py", "code": CODE})
NESTED = json.dumps({"body": '{"price":19.90,"note":"a\\nb"}'})


def png(width, height):
    def piece(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    rows = b"".join(b"\0" + random.Random(y // 20).randbytes(3) * width for y in range(height))
    head = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    pieces = map(piece, (head, b"IDAT" + zlib.compress(rows), b"IEND"))
    return b"\x89PNG\r\n\x1a\n" + b"".join(pieces)


def story():
    # This type is misspelt, and the alphabet is the one that Google's SDKs use.
    url = "data:image/jpg;base64," + base64.urlsafe_b64encode(png(1600, 900)).decode()
    picture = {"type": "image_url", "image_url": {"url": url}}
    history = [system(blocks(*THREE)), user([*blocks(*THREE), picture])]
    answer = calls(("call_1", "write", ARGUMENTS), ("call_2", "count", "{}"))
    yield chat(history, answer)
    history += [answer, result("call_1", NESTED), result("call_2", blocks(*THREE))]
    pieces = "<th", "ink>\nLet me add.\n</thi", "nk>\n\nIt is 324."
    yield exchange(ask(*history, stream=True), streamed(*pieces))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Tracer(tmp_path_factory.mktemp("legibility")) as tracer:
        tracer.load(*story())
        tracer.url = tracer.serve("ui").url + "/-/tracer"
        yield tracer


@pytest.mark.parametrize(
    ("pieces", "reasoning", "text"),
    [
        (["<think>\nHm.\n</think>\n\nYes."], "Hm.", "Yes."),
        (["\n<thi", "nk>Hm.</think>Yes."], "Hm.", "Yes."),
        (["<thinking>Hm.</thinking>\nYes."], "Hm.", "Yes."),
        (["<think>It was cut"], "It was cut", ""),
        (["<think>\n\n</think>\n\nYes."], "", "Yes."),
        (["Hm.\n</think>\n\nYes."], "Hm.", "Yes."),
        (["Write <think>a</think>."], "", "Write <think>a</think>."),
        (["So:\n<think>\na\n</think>\n"], "", "So:\n<think>\na\n</think>\n"),
    ],
)
def test_only_the_opening_of_an_answer_is_read_as_reasoning(pieces, reasoning, text):
    answer = Message(parts=[Text(text=piece) for piece in pieces])
    assert (as_read(answer).reasoning, as_read(answer).text) == (reasoning, text)
    assert not as_read(answer.replace(role="user")).reasoning


@pytest.mark.parametrize(
    ("raw", "read"),
    [
        (r'{"a": "\u4e0a\\", "b": 1.50}', '{\n  "a": "上\\",\n  "b": 1.50\n}'),
        (r'"a\r\nb\u0000\ud800"', '"""\n  a\\r\n  b\\u0000\\ud800\n"""'),
        (r'["[\"a\"]"]', '[\n  """\n    [\n      "a"\n    ]\n  """\n]'),
        ('["\\u0061"]\n["b"]', '[\n  "a"\n]\n["b"]'),
        (r'{"cut": "a\n', r'{"cut": "a\n'),
        (r'print("a\n")', r'print("a\n")'),
    ],
)
def test_only_json_is_unescaped(raw, read):
    assert unescaped(raw) == read


@pytest.mark.parametrize(
    ("told", "data", "source"),
    [
        ("image/jpg", "/9j/AAAA", "data:image/jpeg;base64,/9j/AAAA"),
        (None, "_9j_AAA-", "data:image/jpeg;base64,/9j/AAA+"),
        ("IMAGE/WebP; a=b", "UklGRg==", "data:image/webp;base64,UklGRg=="),
        ("text/html", "PGI+", None),
    ],
)
def test_a_picture_is_known_by_its_bytes_or_its_type(told, data, source):
    assert picture_source(Media(media_type=told, data=data)) == source


@pytest.mark.slow
def test_blocks_reasoning_and_escaped_text_are_legible(site, page):
    page.goto(f"{site.url}/r1")
    assert page.locator(".context pre").text_content().split() == list(THREE)
    assert page.locator(".from-user .typed").all_inner_texts() == list(THREE)
    write, count = page.locator("div.tool").all()
    assert count.locator("pre").last.inner_text() == "12\n7\n305"

    arguments, outcome = write.locator("pre:visible").all()
    assert '    def greet():\n        print("<b>上海</b>")\n' in arguments.inner_text()
    assert '"price": 19.90,' in outcome.inner_text()
    write.get_by_label("Raw").first.check()
    assert arguments.inner_text() == ARGUMENTS

    expect(page.locator(".reasoning summary")).to_have_text("Reasoning Let me add.")
    expect(page.locator(".step > .switched .prose")).to_have_text("It is 324.")
    expect(page.locator(".outline li").last).to_contain_text("It is 324.")
    assert site.exported()[-1]["text"].startswith("<think>")


@pytest.mark.slow
def test_an_image_opens_at_full_size(site, page):
    page.goto(f"{site.url}/r1")
    image = page.locator("img")
    for close in (lambda: page.keyboard.press("Escape"), lambda: page.mouse.click(50, 50)):
        image.click()
        assert image.bounding_box() == {"x": 0, "y": 0, "width": 1600, "height": 900}
        close()
        assert image.bounding_box()["width"] < 400


@pytest.mark.slow
def test_an_open_page_stays_with_the_session_that_it_names(tracer, page):
    tracer.load(chat([user("The first")], "One"))
    url = tracer.serve("ui").url + "/-/tracer"
    page.goto(f"{url}/last")
    tracer.load(chat([user("The second")], "Two"), name="next")
    assert "The second" in httpx.get(f"{url}/last").text
    page.evaluate("reload()")
    expect(page.locator("h1")).to_contain_text("Session s1")
    assert page.locator(".from-user .typed").all_inner_texts() == ["The first"]
    page.reload()
    expect(page.locator("h1")).to_contain_text("Session s2")
