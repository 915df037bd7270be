"""Running `tracer` as its users do."""

import ctypes
import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import sysconfig
import time
from contextlib import chdir, closing, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

import psutil
from click.testing import CliRunner

from tracer.cli import main

ROOT = Path(__file__).parents[2]
TRACER = shutil.which("tracer", path=sysconfig.get_path("scripts"))
IS_WINDOWS = sys.platform == "win32"
IS_WINE = IS_WINDOWS and "WINEPREFIX" in os.environ
# On Windows each server has a console of its own, and another process presses Ctrl-C in it.
_CTRL_C = """import ctypes, sys
system = ctypes.windll.kernel32
system.FreeConsole(), system.AttachConsole(int(sys.argv[1])), system.SetConsoleCtrlHandler(None, 1)
sys.exit(not system.GenerateConsoleCtrlEvent(0, 0))"""

if IS_WINDOWS:
    ctypes.windll.kernel32.SetConsoleCtrlHandler(None, 0)  # Children would ignore it as we may.
else:
    from tests.support.forks import Fork


def eventually(check, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


class Server:
    def __init__(self, command, folder, env, ready=r"Listening on (http://\S+)", forked=False):
        self._log = folder / f"server-{time.monotonic_ns()}.log"
        with self._log.open("w") as log:
            if forked:
                self.process = Fork(command, folder, env, self._log, self._log)
            else:
                self.process = subprocess.Popen(
                    command,
                    cwd=folder,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
                )
        eventually(lambda: re.search(ready, self.output) or self.process.poll() is not None, 60)
        found = re.search(ready, self.output)
        assert found, self.output
        self.url = "http://" + found[1].removeprefix("http://")

    @property
    def output(self):
        return self._log.read_text("utf-8")

    def kill(self):
        # On Windows the command is a launcher, and Python its child.
        is_launcher = IS_WINDOWS and self.process.poll() is None
        for child in psutil.Process(self.process.pid).children() if is_launcher else ():
            with suppress(psutil.NoSuchProcess):
                child.kill()
                child.wait()
        self.process.kill()
        self.process.wait()

    def stop(self, how=signal.SIGTERM):
        if not IS_WINDOWS:
            self.process.send_signal(how)
        elif self.process.poll() is None:
            subprocess.run([sys.executable, "-I", "-c", _CTRL_C, str(self.process.pid)], check=True)
        code = self.process.wait(30)
        assert "Traceback" not in self.output, self.output
        return code


class Tracer:
    def __init__(self, folder):
        self.folder = folder
        self.db = folder / "recordings" / "tracer.db"
        self.env = {}
        self.program = TRACER
        self._servers = []

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for server in self._servers:
            server.kill()

    def __call__(self, *args, code=0, input=None):
        """A command that starts no server, run in this process, which is much quicker."""
        with chdir(self.folder):
            result = CliRunner().invoke(
                main, list(map(str, args)), input, self.env, catch_exceptions=False
            )
        assert result.exit_code == code, result.output
        return result

    def environment(self):
        return {**os.environ, "PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1", **self.env}

    @property
    def _may_fork(self):
        """A fork has this interpreter's modules, and Datasette's driver is chosen at its import."""
        own = any(name.startswith("PYTHON") for name in self.env)
        is_plain = self.program == TRACER and not own and "TRACER_KEY" not in self.environment()
        return is_plain and not IS_WINDOWS

    def _run_forked(self, command):
        with NamedTemporaryFile("r") as out, NamedTemporaryFile("r") as err:
            code = Fork(command, self.folder, self.environment(), out.name, err.name).wait(120)
            return subprocess.CompletedProcess(command, code, out.read(), err.read())

    def run(self, *args, code=0, program=None, **options):
        command = [*(program or [self.program]), *map(str, args)]
        if self._may_fork and not (program or options):
            result = self._run_forked(command)
        else:
            result = subprocess.run(
                command,
                cwd=self.folder,
                env=self.environment(),
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=120,
                **options,
            )
        assert result.returncode == code, result.stdout + result.stderr
        return result

    def start(self, *command, **options):
        server = Server(list(map(str, command)), self.folder, self.environment(), **options)
        self._servers.append(server)
        return server

    def serve(self, verb, *args):
        return self.start(self.program, verb, "--port", "0", *args, forked=self._may_fork)

    def exported(self, *refs):
        lines = self("export", *refs, "--format", "jsonl").stdout.splitlines()
        return [json.loads(line) for line in lines]

    def sql(self, query, *values):
        with closing(sqlite3.connect(self.db)) as connection:
            return connection.execute(query, values).fetchall()

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def load(self, *exchanges, name="traffic"):
        """Import exchanges as one session."""
        from tests.support.traffic import har

        return self("import", self.write(f"{name}.har", har(exchanges)))
