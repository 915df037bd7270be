"""Isolation runs a command in a network namespace of its own, in which only Tracer listens."""

import errno
import os
import socket
import struct
import subprocess
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import Future

from tracer.errors import TracerError

type _Started = tuple[subprocess.Popen[bytes], socket.socket]

INSIDE = "127.0.0.1"
_SET_FLAGS, _UP = 0x8914, 1


class Isolation:
    """The command's process makes the namespace and a listening socket in it, just before it
    becomes the command. It hands that socket out to Tracer, which stays on the usual network."""

    def __init__(self) -> None:
        if sys.platform != "linux":
            raise TracerError("--isolate needs Linux. Elsewhere, use --block-network.")
        self.listener: Future[socket.socket] = Future()

    def start(
        self, port: int, command: Sequence[str], env: Mapping[str, str]
    ) -> subprocess.Popen[bytes]:
        child, listener = _start(port, command, env)
        self.listener.set_result(listener)
        return child


if sys.platform == "linux":
    import fcntl

    def _start(port: int, command: Sequence[str], env: Mapping[str, str]) -> _Started:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            try:
                child = subprocess.Popen(command, env=env, preexec_fn=lambda: _enter(port, theirs))
            except subprocess.SubprocessError:
                theirs.close()
                raise TracerError(
                    f"--isolate cannot make a network namespace here: {ours.recv(200).decode()}. "
                    "The command was not run. Allow user namespaces, or use --block-network."
                ) from None
            [descriptor] = socket.recv_fds(ours, 1, 1)[1]
        return child, socket.socket(fileno=descriptor)

    def _enter(port: int, outside: socket.socket) -> None:
        """Enter a namespace and hand its socket out. After a fork, this must not lock or import."""
        try:
            _leave_the_network()
            with socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
                listener.bind((INSIDE, port))
                listener.listen(1024)
                rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", listener.fileno()))
                outside.sendmsg([b"."], [rights])
        except OSError as error:
            limited = error.errno == errno.ENOSPC
            outside.send(b"The limit on namespaces is reached" if limited else str(error).encode())
            raise

    def _leave_the_network() -> None:
        user, group = os.geteuid(), os.getegid()
        try:
            # Root needs no user namespace, and would lose its right to others' files in one.
            os.unshare(os.CLONE_NEWNET)
        except PermissionError:
            os.unshare(os.CLONE_NEWUSER | os.CLONE_NEWNET)
            for name, text in (
                ("setgroups", "deny"),
                ("uid_map", f"{user} {user} 1"),
                ("gid_map", f"{group} {group} 1"),
            ):
                with open(f"/proc/self/{name}", "wb", buffering=0) as file:
                    file.write(text.encode())
        with socket.socket() as any_socket:
            fcntl.ioctl(any_socket, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))

else:

    def _start(port: int, command: Sequence[str], env: Mapping[str, str]) -> _Started:
        raise NotImplementedError
