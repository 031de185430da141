"""A wrapped hook's process on POSIX: its input and output pass through us, and signals pass on to it."""

import errno
import os
import time
from select import select

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    try:
        import _signal as signal  # `signal` adds only enums to this, and they cost half an interpreter's start
    except ImportError:
        import signal

_CHUNK = 1 << 16
_LARGEST_PIPE = 1 << 20
_KEPT_INPUT = 33 * 1024 * 1024  # just over what the spool takes
_PASSED_ON = ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM")


class Child:
    def __init__(self, head: bytes, is_whole: bool, kept_output: int) -> None:
        self.payload = bytearray(head)
        self.output = bytearray()
        self._kept_output = kept_output
        self._unsent = memoryview(head)
        self._more_input = not is_whole
        self._input: int | None = None
        self._output: int | None = None

    def run(self, command: list[str], environment: dict[str, str]) -> int:
        """Returns the exit status, or minus the signal that ended it."""
        copies = self._make_pipes()
        wake, wake_writer = os.pipe()
        os.set_blocking(wake_writer, False)
        signal.set_wakeup_fd(wake_writer)
        passed_on = [getattr(signal, name) for name in _PASSED_ON]
        for number in (signal.SIGCHLD, *(n for n in passed_on if signal.getsignal(n) != signal.SIG_IGN)):
            signal.signal(number, lambda *_: None)
        pid = _spawn(command, environment, copies)
        for descriptor in set(copies.values()):
            os.close(descriptor)
        while True:
            if self._input is not None and not self._unsent and not self._more_input:
                self._close_input()
            wants_input = self._more_input and not self._unsent and self._input is not None
            readers = [wake, *[0] * wants_input, *([] if self._output is None else [self._output])]
            readable, writable, _ = select(readers, [self._input] if self._unsent and self._input else [], [])
            if writable:
                self._send()
            if 0 in readable:
                self._receive()
            if self._output in readable:
                self._pass_output()
            if wake in readable:
                for number in os.read(wake, 256):
                    if number != signal.SIGCHLD:
                        os.kill(pid, number)
                ended, status = os.waitpid(pid, os.WNOHANG)
                if ended:
                    self._wind_up()
                    return os.waitstatus_to_exitcode(status)

    def _make_pipes(self) -> dict[int, int]:
        """Which descriptor of ours becomes which of the child's. A terminal, or what is closed, is left as it is."""
        copies = {}
        opened = [_is_open(descriptor) for descriptor in range(3)]
        for _ in range(opened.count(False)):
            os.open(os.devnull, os.O_RDWR)  # or a pipe would get that number
        if opened[0] and not os.isatty(0):
            copies[0], self._input = os.pipe()
            os.set_blocking(self._input, False)
        if opened[1] and not os.isatty(1):
            self._output, copies[1] = os.pipe()
            if opened[2] and os.path.sameopenfile(1, 2) and not os.path.samestat(os.fstat(1), os.stat(os.devnull)):
                copies[2] = copies[1]  # keeps the two in order
        return copies

    def _receive(self) -> None:
        try:
            chunk = os.read(0, _CHUNK)
        except OSError:
            chunk = b""
        self._unsent = memoryview(chunk)
        self._more_input = bool(chunk)
        if len(self.payload) < _KEPT_INPUT:
            self.payload += chunk

    def _send(self) -> None:
        try:
            self._unsent = self._unsent[os.write(self._input or -1, self._unsent[:_CHUNK]) :]
        except BlockingIOError:
            pass
        except OSError:
            self._close_input()  # the hook does not read its input

    def _close_input(self) -> None:
        if self._input is not None:
            os.close(self._input)
        self._input = None
        self._unsent = memoryview(b"")

    def _pass_output(self) -> None:
        if self._output is None:
            return
        chunk = os.read(self._output, _CHUNK)
        self.output += chunk[: max(self._kept_output - len(self.output), 0)]
        rest = memoryview(chunk)
        try:
            while rest:
                try:
                    rest = rest[os.write(1, rest) :]
                except BlockingIOError:
                    time.sleep(0.001)
        except OSError:
            chunk = b""  # nobody reads any more, and the hook learns so as it would without us
        if not chunk:
            os.close(self._output)
            self._output = None

    def _wind_up(self) -> None:
        """Pass on what the hook wrote. If children of its own still hold a pipe, a process of ours stays for them."""
        for _ in range(_LARGEST_PIPE // _CHUNK + 1):
            if self._output is not None and select([self._output], [], [], 0)[0]:
                self._pass_output()
        if self._unsent:
            self._send()
        if (self._output is None and not self._unsent) or not _forked():
            return
        try:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            for descriptor in (0, 2) if self._output is not None else (0, 1, 2):
                os.close(descriptor)
            while self._output is not None or self._unsent:
                if not self._unsent:
                    self._close_input()
                readable, writable, _ = select(
                    [self._output] if self._output else [], [self._input] if self._input else [], []
                )
                if writable:
                    self._send()
                if readable:
                    self._pass_output()
        finally:
            os._exit(0)


def _spawn(command: list[str], environment: dict[str, str], copies: dict[int, int]) -> int:
    actions = [(os.POSIX_SPAWN_DUP2, ours, theirs) for theirs, ours in copies.items()]
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    try:
        return os.posix_spawnp(command[0], command, environment, file_actions=actions, setsigdef=ignored_by_python)
    except ValueError as error:
        raise FileNotFoundError(errno.ENOENT, "No such file or directory") from error
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
        return _spawn(["/bin/sh", "-c", '"$@"', "sh", *command], environment, copies)  # a script without `#!`


def _forked() -> bool:
    """True in the new process."""
    try:
        return os.fork() == 0
    except OSError:
        return False


def _is_open(descriptor: int) -> bool:
    try:
        os.fstat(descriptor)
    except OSError:
        return False
    return True
