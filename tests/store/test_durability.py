"""Real recorders that are killed, locked out, crowded and short of disk."""

import os
import random
import shutil
import signal
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import psutil
import pyrage
import pytest
import trustme

from tests.support.commands import TRACER, eventually
from tests.support.provider import HANG_UP, Provider
from tests.support.traffic import ask, chunk, har, long_loop, sse, user, weather_loop
from tracer.settings import Settings
from tracer.store.live.log import Log
from tracer.store.store import open_writer


def call(client, text):
    """True once the client has seen the end of the answer."""
    with client.stream("POST", "/v1/chat/completions", json=ask(user(text), stream=True)) as reply:
        return any("[DONE]" in line for line in reply.iter_lines())


def client_of(server):
    return httpx.Client(base_url=server.url, verify=False, timeout=30)


def stored(tracer):
    return {row["messages"][0]["parts"][0]["text"]: row["status"] for row in tracer.exported()}


def test_kill_9_loses_no_answer_that_a_client_saw(tracer, provider):
    server, seen = tracer.serve("record", "--upstream", provider.url), []
    provider.will([sse(chunk(content="Half ")), gate := threading.Event()])

    def keep_calling(names):
        with client_of(server) as client, suppress(httpx.HTTPError):
            for name in names:
                seen.extend([name] * call(client, name))

    with ThreadPoolExecutor(5) as pool:
        pool.submit(keep_calling, ["open"])
        eventually(lambda: tracer.sql("select 1 from messages where status = 'streaming'"))
        for worker in "abcd":
            pool.submit(keep_calling, map(f"{worker}{{}}".format, range(10_000)))
        eventually(lambda: len(seen) > 60)
        server.process.kill()
    gate.set()
    found = stored(tracer)
    assert {found[name] for name in seen} == {"complete"} and found["open"] == "interrupted"
    assert tracer.sql("pragma integrity_check") == [("ok",)]


@pytest.mark.parametrize("killed", [False, True])
def test_while_the_database_is_locked_calls_go_on_and_are_stored_afterwards(
    tracer, provider, killed
):
    tracer.load(*weather_loop()[:1])
    with closing(sqlite3.connect(tracer.db)) as holder:
        holder.execute("begin immediate")
        server = tracer.serve("record", "--upstream", provider.url)
        with client_of(server) as client:
            assert all(call(client, name) for name in "abc")
        if killed:
            server.kill()
    if not killed:
        eventually(lambda: tracer.sql("select count(*) from exchanges") == [(4,)])
    assert dict.fromkeys("abc", "complete").items() <= stored(tracer).items()


def test_a_command_sees_the_calls_that_a_running_recorder_has_not_stored(tracer, provider):
    server = tracer.serve("record", "--upstream", provider.url)
    with closing(sqlite3.connect(tracer.db)) as holder, client_of(server) as client:
        holder.execute("begin immediate")
        assert call(client, "logged")
        server.process.send_signal(signal.SIGSTOP)
        eventually(lambda: psutil.Process(server.process.pid).status() == psutil.STATUS_STOPPED)
    assert stored(tracer) == {"logged": "complete"}
    server.process.send_signal(signal.SIGCONT)
    assert server.stop() == 0 and stored(tracer) == {"logged": "complete"}


@pytest.mark.parametrize("encrypt", [False, True])
@pytest.mark.slow
def test_the_log_is_encrypted_as_its_database_is(tracer, provider, monkeypatch, encrypt):
    monkeypatch.setenv("TRACER_KEY", str(pyrage.x25519.Identity.generate()))
    tracer.write("tracer.toml", f"encrypt = {str(encrypt).lower()}")
    server = tracer.serve("record", "--upstream", provider.url)
    with open_writer(tracer.db, Settings()) as holder, holder.transaction():
        with client_of(server) as client:
            assert call(client, "Canary")
        server.kill()
    records = [file.read_bytes() for file in tracer.folder.rglob("*.exchange")]
    assert {b"Canary" in record for record in records} == {not encrypt}
    assert stored(tracer) == {"Canary": "complete"}


def test_a_damaged_record_is_set_aside_and_the_rest_are_stored(tracer, provider):
    server = tracer.serve("record", "--upstream", provider.url)
    with closing(sqlite3.connect(tracer.db)) as holder, client_of(server) as client:
        holder.execute("begin immediate")
        assert call(client, "first")
        server.kill()
    [folder] = tracer.folder.glob("recordings/tracer.db.spool/*")
    (folder / "0-empty.exchange").touch()
    assert stored(tracer) == {"first": "complete"} and not folder.exists()
    assert tracer.db.with_name("tracer.db.0-empty.exchange").exists()


@pytest.mark.slow
def test_four_recorders_an_import_and_the_inspector_share_a_new_database(tracer, provider):
    tracer.write("long.har", har(long_loop(40)))

    def record(name):
        server = tracer.serve("record", "--upstream", provider.url)
        ready.wait(60)
        with client_of(server) as client:
            assert all(call(client, f"{name}{number}") for number in range(25))
        assert server.stop() == 0 and "tracer:" not in server.output

    def inspect():
        url = tracer.serve("ui").url
        ready.wait(60)
        importing = pool.submit(tracer.run, "import", "long.har")
        while not importing.done():
            assert httpx.get(url, verify=False).status_code == 200
        importing.result()

    ready = threading.Barrier(5)
    with ThreadPoolExecutor(6) as pool:
        for task in [pool.submit(inspect), *(pool.submit(record, name) for name in "abcd")]:
            task.result()
    assert [row["status"] for row in tracer.exported()] == ["complete"] * 140


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_when_the_disk_is_full_traffic_flows_and_the_user_is_told(tracer, provider):
    server = tracer.serve("record", "--upstream", provider.url)
    resource = pytest.importorskip("resource")
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (20_000, 20_000))
    with client_of(server) as client:
        assert call(client, random.Random(1).randbytes(12_000).hex())
    server.stop()
    assert "NOT being recorded" in server.output and "1 could NOT be written" in server.output


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_flushes_and_leaves_no_child_behind(tracer, provider, tool, number):
    provider.will([sse(chunk(content="Half ")), gate := threading.Event()])
    request = """$OPENAI_BASE_URL/chat/completions -d '{"messages": []}'"""
    script = f"{tool('curl')} -sN {request} & sleep 100 & wait"
    server = tracer.start(TRACER, "record", "--upstream", provider.url, "--", "sh", "-c", script)
    eventually(lambda: "Half" in server.output)
    family = psutil.Process(server.process.pid).children(recursive=True)
    assert server.stop(number) == 128 + number
    gate.set()
    assert len(family) == 3 and not [p for p in family if p.is_running() and p.status() != "zombie"]
    assert tracer.sql("select status, text from messages") == [("cancelled", "Half ")]


def test_an_upstream_that_resets_stalls_or_cannot_be_trusted(tracer, provider):
    with Provider(trustme.CA().issue_cert("127.0.0.1")) as stranger:
        server = tracer.serve(
            "record", "--upstream", provider.url, "--upstream", f"tls={stranger.url}"
        )
        provider.scripts.append(HANG_UP)
        provider.will([gate := threading.Event()])
        with client_of(server) as client:
            for prefix in ("", "/tls"):
                with pytest.raises(httpx.RemoteProtocolError):
                    client.post(f"{prefix}/v1/chat/completions", json=ask(user("Hi")))
            with pytest.raises(httpx.ReadTimeout):
                client.post("/v1/chat/completions", json=ask(user("Hi")), timeout=0.3)
        server.stop()
        gate.set()
    assert "verify failed" in tracer("show", "e2").stdout and not stranger.requests
    assert [row["status"] for row in tracer.exported()] == ["failed", "failed", "cancelled"]


def spoil(path, how):
    if how == "damaged":
        content = path.read_bytes()
        path.write_bytes(content[:16_384] + b"\xff" * 8192 + content[24_576:])
    elif how == "not a database":
        path.write_text("Dear diary, " * 100)
    else:
        with closing(sqlite3.connect(path)) as db, db:
            newer = "insert into _sqlite_migrations (migration_set, name) values ('tracer', '999')"
            db.execute(newer if how == "newer version" else "pragma application_id = 0")


@pytest.mark.parametrize("how", ["damaged", "not a database", "newer version", "other program"])
def test_a_database_that_is_not_ours_to_write_is_refused_untouched(tracer, how):
    tracer.load(*weather_loop())
    spoil(tracer.db, how)
    before = tracer.db.read_bytes()
    for command in (["list"], ["import", "traffic.har"], ["record", "--", "true"], ["reindex"]):
        assert how in tracer(*command, code=1).stderr
    assert tracer.db.read_bytes() == before


def test_a_database_that_cannot_be_written_is_an_error_at_start(tracer):
    tracer.write("file", "")
    assert (
        "Cannot use the database"
        in tracer("record", "--db", "file/tracer.db", "--", "true", code=1).stderr
    )


def test_a_database_that_is_removed_meanwhile_is_made_again(tracer, provider):
    server = tracer.serve("record", "--upstream", provider.url)
    with client_of(server) as client:
        assert call(client, "before")
        eventually(lambda: "You said: before" in server.output)
        shutil.rmtree(tracer.db.parent)
        assert call(client, "after")
    assert server.stop() == 0 and "tracer.db was removed" in server.output
    assert stored(tracer) == {"after": "complete"}


def test_a_recorder_gets_its_log_though_another_opener_clears_the_new_folder(tmp_path, monkeypatch):
    ours, theirs = (Log(tmp_path / "t.db", "a") for _ in range(2))
    real_open = os.open

    def open_after_the_other(path, *args, **options):
        monkeypatch.setattr(os, "open", real_open)
        assert theirs.claim()
        theirs.release(done=True)
        return real_open(path, *args, **options)

    assert ours.claim()
    ours.release(done=True)
    monkeypatch.setattr(os, "open", open_after_the_other)
    assert ours.claim(patience=5)
    assert os.open is real_open and ours.exists and not theirs.claim()
    ours.release()
