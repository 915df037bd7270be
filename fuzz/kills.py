"""Kill recorders at random moments, and look for every answer whose end a client saw.

The seed fixes the clients, the cuts and the delays. The scheduler adds chance of its own.
"""

import asyncio
import gc
import logging
import os
import random
import re
import signal
import socket
import sqlite3
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, closing, contextmanager, redirect_stderr, suppress
from functools import cache, partial
from itertools import batched, chain, count
from multiprocessing import get_context
from pathlib import Path

import aiohttp
import click
from mitmproxy import certs

from fuzz import calls
from tracer import cli, open_store

KILLS_FOR_A_DATABASE = 10
PATIENCE_SECONDS = 60


@contextmanager
def forked(work, *args):
    sys.stdout.flush()
    if (pid := os.fork()) == 0:
        try:
            work(*args)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(1)
    try:
        yield pid
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def record(upstream, database, log):
    with log.open("a", buffering=1) as output, redirect_stderr(output):
        cli.main(["record", "--port", "0", "--upstream", upstream, "--db", str(database)])


def address_in(log):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := re.search(r"Listening on (\S+)\n", log.read_text())):
        if time.monotonic() > deadline:
            raise click.ClickException(f"The recorder did not start:\n{log.read_text()}")
        time.sleep(0.01)
    return found[1]


async def call_until_killed(url, clients, label, answers, delay, kill):
    """Kill `delay` seconds after each client has had an answer, and all together `answers`."""
    seen, killed = {}, asyncio.Event()

    def strike():
        killed.set()
        kill()

    async def keep_calling(session, client):
        names = (f"{client.__name__}-{label}-{number}" for number in count())
        with suppress(aiohttp.ClientError, ConnectionError):
            async for name in client(session, names):
                seen[name] = client.__name__
                if len(seen) >= answers and len(set(seen.values())) == len(clients):
                    asyncio.get_running_loop().call_later(delay, strike) if delay else strike()
        if not killed.is_set():
            raise click.ClickException(f"{client.__name__} failed before kill {label}.")

    async with aiohttp.ClientSession(url) as session, asyncio.timeout(PATIENCE_SECONDS):
        await asyncio.gather(*(keep_calling(session, client) for client in clients))
    return seen


def warm_up(upstream, folder):
    """Record once in this process, so that each fork finds everything loaded."""
    # Checking the authority's key would be a third of the cost of each kill.
    certs.load_pem_private_key = cache(certs.load_pem_private_key)
    (log := folder / "warm.log").touch()
    clients = [client for group in calls.CLIENTS for client in group]

    async def call_each(url):
        async with aiohttp.ClientSession(url) as session:
            for client in clients:
                assert [name async for name in client(session, ["warm"])] == ["warm"], client

    def call_and_stop():
        try:
            asyncio.run(call_each(address_in(log)))
        finally:
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=call_and_stop).start()
    with suppress(SystemExit):
        record(upstream, folder / "warm.db", log)
    # A thread that held a lock at a fork would leave it held for good.
    for thread in threading.enumerate():
        if thread is not threading.current_thread():
            thread.join(5)
    gc.collect()
    gc.freeze()


def faults_in(database, seen, sessions):
    with open_store(database) as store:
        whole = (step for step in store.steps(sessions) if step.status == "complete")
        stored = {found.text for step in whole if (found := step.tool or step.response)}
    faults = [f"{name} is lost" for name in seen if calls.answer_to(name) not in stored]
    with closing(sqlite3.connect(database)) as connection:
        verdict = connection.execute("pragma integrity_check").fetchall()
    return faults + ([] if verdict == [("ok",)] else [f"the database is damaged: {verdict}"])


def kill_one(upstream, database, label):
    chance = random.Random(label)
    clients = [chance.choice(group) for group in calls.CLIENTS]
    # The very moment at which a client sees an end is the likeliest to lose it.
    answers, delay = chance.randint(3, 8), max(0, chance.uniform(-0.01, 0.03))
    (log := database.with_suffix(".log")).write_text("")
    with forked(record, upstream, database, log) as pid:
        calling = call_until_killed(
            address_in(log), clients, label, answers, delay, lambda: os.kill(pid, signal.SIGKILL)
        )
        return asyncio.run(calling)


def kill_several(upstream, labels):
    """On one database. Gives what the clients saw before each kill, and the faults that it left."""
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as folder:
        database, earlier, outcomes = Path(folder, "tracer.db"), {}, []
        for label in labels:
            earlier |= (seen := kill_one(upstream, database, label))
            # No later kill may cost what an earlier one left.
            wanted = (earlier, None) if label == labels[-1] else (seen, "last")
            outcomes.append((seen, faults_in(database, *wanted)))
    return outcomes


def kill_many(upstream, kills, seed, jobs):
    batches = batched((f"{seed}-{number}" for number in range(1, kills + 1)), KILLS_FOR_A_DATABASE)
    with ProcessPoolExecutor(jobs, get_context("fork")) as pool:
        yield from chain.from_iterable(pool.map(partial(kill_several, upstream), batches))


@click.command(help=__doc__)
@click.option("--kills", default=1000, show_default=True)
@click.option("--seed", default=1, show_default=True)
@click.option("--jobs", default=1, show_default=True, help="How many recorders run at once.")
def main(kills, seed, jobs):
    logging.getLogger("aiohttp").setLevel(logging.CRITICAL)  # Each kill hangs up on the server.
    sys.stdout.reconfigure(line_buffering=True)
    totals, failed = Counter(), 0
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        socket.create_server(("127.0.0.1", 0)) as listener,
        forked(calls.serve, listener),
    ):
        os.environ["TRACER_HOME"] = folder
        upstream = f"http://127.0.0.1:{listener.getsockname()[1]}"
        warm_up(upstream, Path(folder))
        for number, (seen, faults) in enumerate(kill_many(upstream, kills, seed, jobs), 1):
            totals.update(seen.values())
            failed += bool(faults)
            for fault in faults:
                print(f"Kill {number}: {fault}.")
            if number % 100 == 0 or number == kills:
                print(f"{number} kills, {totals.total()} answers seen, {failed} kills with a fault")
    print(", ".join(f"{name}: {total}" for name, total in sorted(totals.items())))
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
