"""This runs the user's command as if we were not there: with our streams, our process group and our signals."""

import errno
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import FrameType
from typing import Self

import psutil

_ENDING_SIGNALS = ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT")
_OTHER_SIGNALS = ("SIGUSR1", "SIGUSR2", "SIGALRM")
_FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT")


class Command:
    """Holds the command's process. As a context manager, it catches the signals that would end ours."""

    def __init__(self) -> None:
        self.is_told_to_leave = False  # A signal has come after the command's end.
        self._process: subprocess.Popen[bytes] | None = None
        self._early_signals: list[int] = []
        self._handlers: dict[int, object] = {}

    def __enter__(self) -> Self:
        for name in (*_ENDING_SIGNALS, *_OTHER_SIGNALS):
            number = getattr(signal, name, None)
            # One that our caller ignores, as `nohup` does, stays ignored for the command.
            if number is not None and signal.getsignal(number) != signal.SIG_IGN:
                self._handlers[number] = signal.signal(number, self._pass_on)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)  # type: ignore[arg-type]

    def start(self, words: Sequence[str], environment: Mapping[str, str]) -> None:
        """Start the command, or raise OSError."""
        try:
            self._process = subprocess.Popen(words, env=environment, close_fds=False)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            # This is a script without `#!`.
            self._process = subprocess.Popen(["/bin/sh", "-c", '"$@"', "sh", *words], env=environment, close_fds=False)
        for number in self._early_signals:
            self._process.send_signal(number)

    def wait(self, seconds: float) -> int | None:
        """Return the exit status, or minus the signal that ended the command, or None if it still runs."""
        assert self._process is not None
        self._reap_orphans(self._process.pid)
        try:
            return self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None

    def _pass_on(self, number: int, _: FrameType | None) -> None:
        name = signal.Signals(number).name
        if self._process is None:
            self._early_signals.append(number)
        elif self._process.returncode is not None:
            self.is_told_to_leave |= name in _ENDING_SIGNALS
        elif name not in _FROM_THE_KEYBOARD or not _is_in_foreground():
            # A terminal signals the whole group, and to an agent a second Ctrl-C means more than the first.
            self._process.send_signal(number)

    def _reap_orphans(self, own_child: int) -> None:
        """Do the duty of a container's first process, which inherits all others whose parents have ended."""
        if os.getpid() != 1:
            return
        for child in psutil.Process().children():
            if child.pid != own_child:
                with suppress(ChildProcessError):
                    os.waitpid(child.pid, os.WNOHANG)


def _is_in_foreground() -> bool:
    if sys.platform == "win32":
        return True
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
