"""Input past a stated limit is refused, and not worked through."""

import zlib

import httpx
import pytest
import yaml

from tests.support.replays import replaying
from tests.support.traffic import (
    CASSETTE_REQUEST,
    as_bytes,
    ask,
    exchange,
    har,
    user,
)
from tracer import (
    open_store,
)


@pytest.fixture(scope="module")
def bomb():
    """A gigabyte of zeros, as gzip members."""
    return zlib.compress(bytes(16 * 2**20), wbits=31) * 64


@pytest.mark.slow
def test_bombs_are_refused_under_a_memory_cap(tracer, bomb):
    aliases = "a0: &a0 [x, x]\n" + "".join(
        f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60)
    )
    response = {
        "status": {"code": 200},
        "headers": {"content-encoding": ["gzip"]},
        "body": {"string": bomb},
    }
    files = {
        "whole.yaml.gz": bomb,
        "body.yaml": yaml.dump(
            {"interactions": [{"request": CASSETTE_REQUEST, "response": response}]},
            Dumper=yaml.CSafeDumper,
        ),
        "aliases.yaml": aliases + "interactions: [{request: {parsed_body: *a59}}]",
        "deep.yaml": "[" * 100_000,
        "deep.json": "[" * 100_000,
        "deep.har": har([exchange(b'{"messages": ' + b"[" * 200 + b"]" * 200 + b"}")]),
    }

    resource = pytest.importorskip("resource")

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (900 * 2**20,) * 2)

    said = tracer.run(
        "import", *(tracer.write(*file) for file in files.items()), code=1, preexec_fn=cap
    ).stderr
    assert [
        ("limit of" in line, name in line)
        for name, line in zip(files, said.splitlines(), strict=True)
    ] == [(True, True)] * 6


@pytest.mark.slow
def test_past_a_limit_the_proxy_forwards_and_stores_a_note_and_replay_refuses(
    tracer, provider, bomb
):
    deep = b'{"messages": ' + b"[" * 5000 + b"]" * 5000 + b"}"
    packed = {"content-encoding": "gzip"}
    server = tracer.serve("record", "--upstream", provider.url)
    for sent, headers, answer in (
        (deep, {}, b"{}"),
        (bomb, packed, b"{}"),
        (as_bytes(ask(user("Hi"))), {}, bomb),
    ):
        provider.will(answer, headers=packed if answer is bomb else {})
        with httpx.stream(
            "POST", f"{server.url}/v1/chat/completions", content=sent, headers=headers, timeout=60
        ) as reply:
            assert (b"".join(reply.iter_raw()), provider.requests[-1].body) == (answer, sent)
    server.stop()
    assert ["limit of" in row["problem"] for row in tracer.exported()] == [True] * 3
    with (
        open_store(tracer.db) as store,
        replaying([step.exchange for step in store.steps("e3")]) as client,
    ):
        assert client.post("/v1/chat/completions", content=deep).status_code == 413
        assert (
            client.post(
                "/v1/chat/completions", content=bomb, headers=packed, timeout=60
            ).status_code
            == 413
        )
        assert "cannot be replayed" in client.ask(ask(user("Hi"))).text
