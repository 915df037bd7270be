"""This module says how to start a command so that it means what it would mean in a shell."""

import errno
import os
import re
import sys
from collections.abc import Sequence

_PLAIN = re.compile(r"[\w#$*+\-./:?@\\]+(?<!\\)")
_BEFORE_A_QUOTE = re.compile(r'(\\+)(?="|\Z)')
# cmd has no escape for a percent sign in quotes. An empty slice of a variable that always exists
# follows each one, so that no two of them enclose a name.
_PERCENT = "%%cd:~,%"


def _for_batch_file(word: str) -> str:
    """Quote a word so that it stays text for cmd, and for the program that `%*` passes it to."""
    if re.search(r"[\r\n]", word):
        raise OSError(errno.EINVAL, "Windows cannot pass a line break to a batch file")
    if _PLAIN.fullmatch(word):
        return word
    # With a doubled quote, unlike one after a backslash, cmd still counts the rest as quoted.
    inner = _BEFORE_A_QUOTE.sub(r"\1\1", word).replace('"', '""').replace("%", _PERCENT)
    return f'"{inner}"'


def startable(command: Sequence[str]) -> Sequence[str] | str:
    """Return the first argument of `subprocess.Popen`.

    Left to itself, Windows finds no `npx.cmd`, and takes Tracer's own Python before the PATH's.
    """
    if sys.platform != "win32":
        return command
    import shutil

    if not (program := shutil.which(command[0])):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
    words = [os.path.abspath(program), *command[1:]]
    if not program.lower().endswith((".cmd", ".bat")):
        return words
    shell = os.path.join(os.environ["SYSTEMROOT"], "System32", "cmd.exe")
    return f'"{shell}" /d /e:on /v:off /s /c "{" ".join(map(_for_batch_file, words))}"'


def exit_code(code: int) -> int:
    """Return what to exit with so that a shell sees the code that a command ended with."""
    if sys.platform == "win32":
        return code - 2**32 if code >= 2**31 else code  # Python exits only with a signed one.
    return code if code >= 0 else 128 - code
