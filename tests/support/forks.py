"""Real `tracer` processes, forked from one that has done the imports, which take a second."""

import atexit
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import time

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        __name__,
        *(f"tracer.cli.commands.{name}" for name in ("record", "replay", "serve", "ui")),
        *("tracer.inspector.views.routes", "tracer.sessions.journal"),
        *("genai_prices.data", "jsonschema", "uvloop"),
    ]
)


def _main(command, folder, env, stdout, stderr):
    from tracer.__main__ import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    sys.argv, tempfile.tempdir = command, None
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for stream, path in ((sys.stdout, stdout), (sys.stderr, stderr)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), stream.fileno())
        stream.reconfigure(write_through=True, line_buffering=True)
    try:
        main()
    finally:
        atexit._run_exitfuncs()


class Fork:
    """It has the members of `subprocess.Popen` that the tests use."""

    def __init__(self, command, folder, env, stdout, stderr):
        self._process = _FORKS.Process(target=_main, args=(command, folder, env, stdout, stderr))
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            self.kill()
            raise subprocess.TimeoutExpired("tracer", timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)
