import pytest

from tracer.protocols.wire.frames import JsonArray, ServerSentEvents


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("size", [1, 2, 3, 1000])
def test_server_sent_events_end_lines_only_at_cr_and_lf(newline, size):
    text = "\ufeff: ping\n\nevent: a\ndata: one\u2028line\ndata:two\n\ndata: last"
    body, framer = text.encode().replace(b"\n", newline), ServerSentEvents()
    frames = [f for at in range(0, len(body), size) for f in framer.feed(body[at : at + size])]
    frames += framer.close()
    assert [(frame.name, frame.data.decode()) for frame in frames] == [
        (None, ""),
        ("a", "one\u2028line\ntwo"),
        (None, "last"),
    ]


@pytest.mark.parametrize("size", [1, 2, 1000])
def test_an_array_is_cut_at_its_objects_whatever_their_strings_hold(size):
    objects = [rb'{"a": "}\"{", "b": {"c": []}}', rb'{"d": "\\"}']
    body, framer = b"[ " + b",\r\n".join(objects) + b"\n]", JsonArray()
    frames = [f for at in range(0, len(body), size) for f in framer.feed(body[at : at + size])]
    assert [frame.data for frame in frames + framer.close()] == [*objects, b""]
