"""While servers run, the main thread runs a wrapped command or waits to be stopped."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from tracer import open_files
from tracer.cli.output.terminal import say
from tracer.programs import exit_code, startable

if sys.platform == "win32":
    _STOPPING = signal.SIGINT, signal.SIGBREAK
else:
    _STOPPING = signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT
_GRACE_SECONDS = 3
NO_VERDICT = (126, 127, 128 + signal.SIGINT, 128 + signal.SIGTERM)
"""These exit codes mean that a command could not be run, or that a person stopped it."""


@contextmanager
def _on_signal(handle: Callable[[int], None]) -> Iterator[None]:
    # Under nohup a hang-up is ignored, and must stay so.
    wanted = [n for n in _STOPPING if n == signal.SIGINT or signal.getsignal(n) != signal.SIG_IGN]
    before = {each: signal.signal(each, lambda number, frame: handle(number)) for each in wanted}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def settle_memory() -> None:
    """Spare the garbage collector from looking again at what is loaded, which stays for good.

    It runs from here on, even if it was turned off for the start.
    """
    gc.freeze()
    gc.enable()


def _watch(pid: int, stopped: threading.Event) -> None:
    import psutil

    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    stopped.set()


def serve_until_stopped(url: str, or_end_of: int | None = None) -> None:
    stopped = threading.Event()
    with _on_signal(lambda number: stopped.set()):
        say(f"Listening on {url}")
        if or_end_of:
            threading.Thread(target=_watch, args=(or_end_of, stopped), daemon=True).start()
        while not stopped.wait(0.5):
            pass


def _has_reached_the_command(number: int) -> bool:
    """Say whether a signal came from a terminal, which sends it to the command as well."""
    if sys.platform == "win32":
        return True
    with suppress(OSError), open("/dev/tty") as terminal:
        return number == signal.SIGINT and os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def run(
    command: Sequence[str],
    variables: Mapping[str, str],
    start: Callable[..., subprocess.Popen[bytes]] = subprocess.Popen,
) -> int:
    """Run a command with Tracer's stdin, stdout and signals, and return its exit code."""
    import psutil

    family: set[psutil.Process] = set()

    def forward(number: int) -> None:
        family.update(psutil.Process().children(recursive=True))
        if not _has_reached_the_command(number):
            for child in started:
                child.send_signal(number)

    started: list[subprocess.Popen[bytes]] = []
    with _on_signal(forward):
        try:
            with open_files.limit_as_given():
                started.append(start(startable(command), env={**os.environ, **variables}))
        except OSError as error:
            say(f"Error: cannot run {command[0]}: {error.strerror}.")
            return 127 if isinstance(error, FileNotFoundError) else 126
        code = started[0].wait()
    # A shell that a signal stops does not pass it on, and would leave its own children running.
    for stop in (psutil.Process.terminate, psutil.Process.kill):
        for process in family:
            with suppress(psutil.Error):
                stop(process)
        family = set(psutil.wait_procs(list(family), _GRACE_SECONDS)[1])
    return exit_code(code)
