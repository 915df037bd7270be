"""python -m benchmarks [NAME...]"""

import os
import sys
import tempfile
from contextlib import chdir

from benchmarks import (
    growth,
    load,
    long_files,
    recording,
    replays,
    reuse,
    screenshots,
    sessions,
    storage,
    suites,
)

BENCHMARKS = [
    recording.latency,
    recording.cpu_over_http,
    recording.cpu_over_https,
    recording.encryption,
    recording.long_loop,
    recording.size,
    recording.memory,
    load.slow_streams,
    load.many_streams,
    load.large_neighbour,
    load.expanding_answers,
    replays.throughput,
    replays.scale,
    replays.alike,
    replays.start,
    reuse.reuse,
    sessions.sessions,
    sessions.shim,
    suites.sdk_call,
    suites.pytest_suite,
    suites.one_test,
    storage.inspector,
    storage.linearity,
    long_files.long_files,
    screenshots.screenshots,
    growth.shared_file,
    growth.renamed_module,
    growth.embeddings,
]

if unknown := set(sys.argv[1:]) - {benchmark.__name__ for benchmark in BENCHMARKS}:
    sys.exit(f"There is no benchmark {unknown.pop()}: {' '.join(b.__name__ for b in BENCHMARKS)}")
for name in [
    name for name in os.environ if name.lower().endswith(("_proxy", "_base_url", "tracer_db"))
]:
    del os.environ[name]
with tempfile.TemporaryDirectory() as home:
    os.environ["TRACER_HOME"] = home
    print("| what | Tracer | peer | ratio | target | met |\n| --- | --: | --: | --: | --- | --- |")
    for benchmark in BENCHMARKS:
        if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                for figure in benchmark():
                    print(figure, flush=True)
