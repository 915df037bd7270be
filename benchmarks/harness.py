import http.client
import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import psutil

BIN = Path(sys.executable).parent
ROOT = Path(__file__).parents[1]
PATH = "/v1/chat/completions"


@dataclass
class Figure:
    what: str
    ours: float
    peer: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None
    """With `at_least`, the ratio is how many times better Tracer is."""

    def __str__(self):
        ratio = (
            self.peer / self.ours
            if self.at_least and self.unit not in ("/s", "")
            else self.ours / self.peer
        )
        met = ratio <= self.at_most if self.at_most else ratio >= self.at_least
        target = f"≤ {self.at_most}×" if self.at_most else f"≥ {self.at_least}×"
        ours, peer = (f"{v:,.{0 if v >= 100 else 2}f} {self.unit}" for v in (self.ours, self.peer))
        cells = [self.what, ours, peer, f"{ratio:.2f}×", target, "yes" if met else "no"]
        return f"| {' | '.join(cells)} |"


class Server:
    def __init__(self, process, port, ready_after):
        self.process, self.port, self.ready_after = psutil.Process(process.pid), port, ready_after
        self.connection = self.connect()

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)

    def _settle(self):
        """Waits until the log is stored, so that work which was put off counts too."""
        for lock in (Path(file.path) for file in self.process.open_files()):
            while lock.parent.parent.suffix == ".spool" and any(lock.parent.glob("*.exchange")):
                time.sleep(0.01)

    def cpu_ms(self):
        self._settle()
        return sum(self.process.cpu_times()[:2]) * 1000

    def memory_mb(self):
        self._settle()
        return self.process.memory_info().rss / 1e6

    def peak_mb(self):
        self._settle()
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1000

    def control(self, path, **body):
        self.connection.request("POST", f"/_tracer/{path}", json.dumps(body))
        return json.loads(self.connection.getresponse().read())

    def call(self, target, body=None, status=200):
        """Gives the milliseconds to the first byte of the body, and to its end."""
        began = time.perf_counter()
        headers = {"content-type": "application/json", "authorization": "Bearer sk-" + "A1b2" * 10}
        self.connection.request("POST" if body else "GET", target, body, headers)
        response = self.connection.getresponse()
        content = response.read(1)
        first = time.perf_counter()
        content += response.read()
        assert response.status == status, content[:500]
        return (first - began) * 1000, (time.perf_counter() - began) * 1000


@contextmanager
def serve(*command):
    log, began = Path(f"{time.monotonic_ns()}.log"), time.perf_counter()
    env = {**os.environ, "PYTHONUNBUFFERED": "1", "PYTHONPATH": str(ROOT)}
    with log.open("w") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, env=env)
    try:
        while not (
            found := re.search(r"istening (?:on http://|at )127.0.0.1:(\d+)", log.read_text())
        ):
            assert process.poll() is None, log.read_text()
            time.sleep(0.005)
        yield Server(process, int(found[1]), (time.perf_counter() - began) * 1000)
    finally:
        process.send_signal(signal.SIGTERM)
        process.wait()


def tracer(verb, *args):
    return serve(BIN / "tracer", verb, "--port", "0", *args)


def mitmdump(*args):
    usual = [
        "--listen-host",
        "127.0.0.1",
        "-p",
        "0",
        "--flow-detail",
        "0",
        "--set",
        f"confdir={os.environ['TRACER_HOME']}/peer",
    ]
    return serve(BIN / "mitmdump", *usual, "--set", "connection_strategy=lazy", *args)


def streaming_mitmdump(*args):
    Path("stream.py").write_text("def responseheaders(flow):\n    flow.response.stream = True\n")
    return mitmdump("-s", "stream.py", *args)


def upstream(*certificate):
    return serve(sys.executable, "-m", "benchmarks.upstream", *certificate)


def timed(action):
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1000


def alternating(rounds, *measures):
    """The median of each measure. They take turns, so that a noisy moment falls on all."""
    results = [[measure(number) for measure in measures] for number in range(rounds)]
    return [median(column) for column in zip(*results, strict=True)]
