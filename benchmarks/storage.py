"""The inspector on a large database, and the recorder on large exchanges."""

import base64
import random
import re
import shutil
from contextlib import closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import traffic
from benchmarks.harness import PATH, Figure, alternating, tracer, upstream
from tracer import decode
from tracer.settings import Settings
from tracer.store import search
from tracer.store.store import add_session, open_writer
from tracer.store.writer import SessionRow

_COPIED = (
    "sessions",
    "threads",
    "runs",
    "toolsets",
    "exchanges",
    "messages",
    "tool_call_rows",
    "findings",
)


def _session(number):
    for run in range(20):
        for body, call_id in traffic.loop(f"s{number}r{run}", 5, 300, 500, events=8):
            yield decode(traffic.exchange(body, b"".join(traffic.frames(call_id, 8, call_id))))


def _shifted(column, copy):
    if column == "id" or (column.endswith("_id") and column != "call_id"):
        return f"{column} + {copy * 10**6}"
    return f"uid || {copy}" if column == "uid" else column


def _tenfold(path):
    """Nine more copies of every row that the pages read, under new ids."""
    with closing(open_writer(path, Settings()).db) as db, db.transaction():
        db.execute("pragma defer_foreign_keys = on")
        for table in _COPIED:
            columns = db.column("select name from pragma_table_info(?)", table)
            for copy in range(1, 10):
                shifted = (_shifted(name, copy) for name in columns)
                db.execute(
                    f"insert into {table} select {', '.join(shifted)} from {table} where id < 1e6"
                )
        for copy in range(1, 10):
            db.execute(
                "insert into models_used select provider, model, session_id + ? from models_used"
                " where session_id < 1e6",
                copy * 10**6,
            )
        for message in db.rows("select * from messages where id > 1e6 order by id"):
            search.index(db, message)


def inspector():
    with open_writer(Path("small.db"), Settings(), create=True) as writer:
        for number in range(100):
            add_session(writer, SessionRow(name=f"session {number}"), _session(number))
    _tenfold(Path(shutil.copy("small.db", "large.db")))
    pages = {"home": "/", "run page": "/-/tracer/r1000", "search": "/?q=function+object"}
    with tracer("ui", "--db", "large.db") as large, tracer("ui", "--db", "small.db") as small:
        for name, path in pages.items():
            times = alternating(
                25, *(lambda _, s=s, path=path: s.call(path)[1] for s in (large, small))
            )
            yield Figure(
                f"inspector {name} at 100,000 exchanges, against 10,000", *times, "ms", at_most=2
            )


def _peak_mb(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1000


def _cost_of_one(provider, image_bytes, events):
    """The CPU, and the growth of the peak memory, that one exchange costs a fresh recorder."""
    picture = base64.b64encode(random.Random(1).randbytes(image_bytes * 3 // 4)).decode()
    content = [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{picture}"}}]
    body = traffic.encoded(traffic.request(traffic.message("user", content)))
    with TemporaryDirectory() as folder, tracer("record", "--db", f"{folder}/one.db") as ours:
        url = f"http://127.0.0.1:{provider.port}{PATH}?seed=1&events="
        ours.call(f"{url}8", traffic.encoded(traffic.first_request(0)))
        before = ours.cpu_ms(), _peak_mb(ours)
        ours.call(f"{url}{events}", body)
        return ours.cpu_ms() - before[0], _peak_mb(ours) - before[1]


def linearity():
    """Linear growth is tenfold. The limit leaves room for noise, and none for a square."""
    sizes = {
        "a 30 MB image": ((30_000_000, 8), (3_000_000, 8)),
        "100,000 events": ((100, 100_000), (100, 10_000)),
    }
    with upstream() as provider:
        for what, pair in sizes.items():
            rounds = [[_cost_of_one(provider, *size) for size in pair] for _ in range(5)]
            cpu, memory = (
                [median(costs[size][kind] for costs in rounds) for size in (0, 1)]
                for kind in (0, 1)
            )
            yield Figure(f"CPU for {what}, against a tenth", *cpu, "ms", at_most=15)
            yield Figure(f"added memory for {what}, against a tenth", *memory, "MB", at_most=15)
