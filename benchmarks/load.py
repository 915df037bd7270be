"""The recorder under streams that are slow and many, and beside a client that is too large."""

import asyncio
import base64
import os
import random
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from itertools import pairwise
from statistics import median

from benchmarks import traffic
from benchmarks.harness import PATH, Figure, streaming_mitmdump, tracer, upstream

_SMALL = traffic.first_request(0, 2000)


async def _stream(port, url, body):
    """Gives the seconds that it took, or None if it was lost."""
    head = (
        f"POST {url} HTTP/1.1\r\nhost: {url.split('/')[2]}\r\ncontent-length: {len(body)}\r\n\r\n"
    )
    began = time.perf_counter()
    try:
        reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=1 << 20)
        with closing(writer):
            writer.write(head.encode() + body)
            await reader.readuntil(b"[DONE]")
    except (OSError, asyncio.IncompleteReadError):
        return None
    return time.perf_counter() - began


def _slow_streams(provider, proxy, count):
    url = f"http://127.0.0.1:{provider.port}{PATH}?pace=0.1&seed="
    bodies = [traffic.encoded(traffic.first_request(number)) for number in range(count)]

    async def all_at_once():
        streams = (_stream(proxy.port, f"{url}{n}", body) for n, body in enumerate(bodies))
        return await asyncio.gather(*streams)

    return asyncio.run(all_at_once())


@contextmanager
def _busy_cores():
    with ExitStack() as stack:
        for _ in range(os.cpu_count()):
            spinning = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: 0"]))
            stack.callback(spinning.kill)
        yield


def _warm(provider, *proxies):
    for proxy in proxies:
        url = f"http://127.0.0.1:{provider.port}{PATH}?seed=warm"
        proxy.call(url, traffic.encoded(traffic.first_request("warm")))


def slow_streams():
    def cpu(proxy):
        before = proxy.cpu_ms()
        assert all(_slow_streams(provider, proxy, 50))
        time.sleep(0.3)
        return proxy.cpu_ms() - before

    with upstream() as provider, tracer("record") as ours, streaming_mitmdump() as peer:
        _warm(provider, ours, peer)
        rounds = sorted(((cpu(ours), cpu(peer)) for _ in range(3)), key=lambda p: p[0] / p[1])
    yield Figure("CPU for 50 streams of 100 events 0.1 s apart", *rounds[1], "ms", at_most=1.5)


def many_streams():
    with upstream() as provider, tracer("record") as ours, streaming_mitmdump() as peer:
        _warm(provider, ours, peer)
        with _busy_cores():
            times = [_slow_streams(provider, proxy, 500) for proxy in (ours, peer)]
    with closing(sqlite3.connect("recordings/tracer.db")) as db:
        [(stored,)] = db.execute("select count(*) - 1 from exchanges where status = 'complete'")
    whole = min(stored, sum(map(bool, times[0])))
    yield Figure("500 such streams on busy cores, served and stored", whole, 500, "", at_least=1)
    for what, pick in (("median", median), ("longest", max)):
        seconds = (pick(filter(None, each)) for each in times)
        yield Figure(f"the {what} time of those", *seconds, "s", at_most=1.2)


def _longest_pause(provider, proxy, body):
    url, arrivals = f"http://127.0.0.1:{provider.port}{PATH}?seed=1", []
    with closing(proxy.connect()) as connection:
        connection.request("POST", f"{url}&pace=0.01&events=250", traffic.encoded(_SMALL))
        response = connection.getresponse()
        other = threading.Timer(0.2, proxy.call, [f"{url}&events=8", body])
        other.start()
        while response.read1():
            arrivals.append(time.perf_counter())
        other.join()
    return max(later - earlier for earlier, later in pairwise(arrivals)) * 1000


def large_neighbour():
    def image(seed):
        data = base64.b64encode(random.Random(seed).randbytes(15_000_000)).decode()
        return [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}]

    with upstream() as provider, tracer("record") as ours, streaming_mitmdump() as peer:
        _warm(provider, ours, peer)
        pauses = []
        for seed in range(5):
            body = traffic.encoded(traffic.request(traffic.message("user", image(seed))))
            pauses.append([_longest_pause(provider, proxy, body) for proxy in (ours, peer)])
    medians = map(median, zip(*pauses, strict=True))
    yield Figure(
        "the pause in a stream while another client sends 20 MB", *medians, "ms", at_most=2
    )


def expanding_answers():
    with upstream() as provider, tracer("record") as ours:
        sizes = []
        for _ in range(12):
            ours.call(f"http://127.0.0.1:{provider.port}{PATH}?bomb=1", traffic.encoded(_SMALL))
            sizes.append(ours.memory_mb())
    what = "memory after twelve answers that expand past the limit, against one"
    yield Figure(what, sizes[-1], sizes[0], "MB", at_most=1.02)
