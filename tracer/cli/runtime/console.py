"""A console is the user's own keyboard and screen, wherever stdin and stdout lead."""

import select
import sys
import time

from tracer.model.printable import printable

_KEYS, _SCREEN = ("CONIN$", "CONOUT$") if sys.platform == "win32" else ("/dev/tty", "/dev/tty")


class Console:
    def __init__(self) -> None:
        """Raise OSError if the process has no terminal."""
        self._keys = open(_KEYS, "rb", buffering=0)  # noqa: SIM115
        self._screen = open(_SCREEN, "wb")  # noqa: SIM115

    def write(self, text: str) -> None:
        self._screen.write(printable(text).encode())
        self._screen.flush()

    def has_input(self, seconds: float) -> bool:
        """Wait a while for input without taking any, since it may be meant for the command."""
        if sys.platform == "win32":
            import msvcrt

            time.sleep(seconds)
            return msvcrt.kbhit()
        return bool(select.select([self._keys], [], [], seconds)[0])

    def read_line(self) -> str:
        return self._keys.readline().decode(errors="replace")
