"""Run `python as_on_windows.py CODE` with what Windows lacks taken away, and what it forbids refused.

Libraries are loaded first, since they have their own ways on Windows. Only ppsvm is told that it is there.
"""

import asyncio  # noqa: F401
import builtins
import enum
import errno
import functools
import io
import multiprocessing.connection  # noqa: F401
import os
import signal
import socket
import sys
from pathlib import Path
from unittest import mock

import grpc  # noqa: F401
import numba  # noqa: F401

# What Python's manual marks as not available on Windows.
MODULES = "fcntl grp pty pwd resource syslog termios tty"
FUNCTIONS = {
    os: "chown fchmod fchown fdatasync fork fstatvfs getegid geteuid getgid getloadavg getpgid getuid killpg lockf "
    "mkfifo nice pipe2 posix_fallocate pread pwrite register_at_fork sched_getaffinity setsid statvfs sysconf uname "
    "wait4 O_CLOEXEC O_DIRECTORY O_NOFOLLOW O_NONBLOCK O_SYNC",
    signal: "SIGALRM SIGCHLD SIGCONT SIGHUP SIGKILL SIGPIPE SIGQUIT SIGSTOP SIGUSR1 SIGUSR2 SIG_BLOCK alarm "
    "pthread_sigmask setitimer",
    socket: "AF_UNIX SO_PEERCRED SO_REUSEPORT",
}
real_open, real_os_open = io.open, os.open


def open_with_windows_defaults(file, mode="r", buffering=-1, encoding=None, errors=None, newline=None, *rest, **named):
    if "b" not in mode:
        encoding = "cp1252" if encoding in (None, "locale") else encoding
        newline = "\r\n" if newline is None and "r" not in mode else newline
    return real_open(file, mode, buffering, encoding, errors, newline, *rest, **named)


def open_no_folder(path, flags, *rest, **named):
    if os.path.isdir(path) and flags & os.O_TMPFILE != os.O_TMPFILE:  # `tempfile` has another way on Windows.
        raise PermissionError(errno.EACCES, "Permission denied", path)
    return real_os_open(path, flags, *rest, **named)


def refuse_as_windows_does(event, arguments):
    if event == "ctypes.dlopen" and arguments[0] is None:
        raise TypeError("A library must be named")
    if event in ("os.rename", "os.remove"):
        held = {os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()}
        if held & {os.path.realpath(path) for path in arguments if not isinstance(path, int)}:
            raise PermissionError(errno.EACCES, "The file is being used by another process")


socket.socketpair = functools.partial(socket.socketpair, socket.AF_UNIX)  # Windows makes one in another way.
sys.modules.update(dict.fromkeys(MODULES.split()))
for module, names in FUNCTIONS.items():
    for name in names.split():
        delattr(module, name)
signal.Signals = enum.IntEnum("Signals", {name: getattr(signal, name) for name in ("SIGINT", "SIGTERM")})
builtins.open = io.open = open_with_windows_defaults
os.open = open_no_folder
sys.addaudithook(refuse_as_windows_does)
sys.stdout.reconfigure(encoding="cp1252", newline="\r\n")
with mock.patch("sys.platform", "win32"):
    import ppsvm_common.system  # noqa: F401

exec(sys.argv[1], {})
