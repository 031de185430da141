"""This runs a wrapped hook on POSIX. Its input and output pass through us, and our signals are passed on to it."""

import errno
import os
import time
from select import select

TYPE_CHECKING = False  # importing it from `typing` would cost more than the rest of the hook
if TYPE_CHECKING:
    import signal
else:
    try:
        import _signal as signal  # `signal` adds only enums to this, and they cost half an interpreter's start
    except ImportError:
        import signal

_CHUNK = 64 * 1024  # what a pipe holds on Linux
_LARGEST_PIPE = 1024 * 1024  # what a program can make it hold
_SIGNALS_PER_READ = 256  # any more are read on the next pass
_KEPT_INPUT = 33 * 1024 * 1024  # just over what the spool takes
_PASSED_ON = ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM")


class Child:
    """Runs the hook, and keeps copies of its input in `payload` and of the start of its output in `output`."""

    def __init__(self, head: bytes, is_whole: bool, kept_output: int, keeps_errors: bool = False) -> None:
        """`head` is the input that has been read already, and `is_whole` says that no more will come.

        With `keeps_errors`, the hook's stderr passes through us too, and `errors` has its start.
        """
        self.payload = bytearray(head)
        self.output = bytearray()
        self.errors = bytearray()
        self._kept_output = kept_output
        self._keeps_errors = keeps_errors
        self._unsent = memoryview(head)
        self._more_input = not is_whole
        self._input: int | None = None  # our end of the hook's stdin
        self._outputs: dict[int, int] = {}  # for our end of the hook's stdout or stderr, the stream that it goes to
        self._has_error_pipe = False

    @property
    def wrote_only_errors(self) -> bool:
        """Say whether `errors` is all that the hook wrote, and no child of its own can add to that."""
        return self._has_error_pipe and not self._outputs and not self.output and len(self.errors) < self._kept_output

    def run(self, command: list[str], environment: dict[str, str]) -> int:
        """Run the hook to its end, and return its exit status, or minus the signal that ended it."""
        copies = self._make_pipes()
        signals = _catch_signals()
        pid = _spawn(command, environment, copies)
        for descriptor in set(copies.values()):
            os.close(descriptor)
        while True:
            if not self._unsent and not self._more_input:
                self._close_input()
            readers = [signals, *self._outputs]
            if self._more_input and not self._unsent and self._input is not None:
                readers.append(0)
            readable, writable, _ = select(readers, self._writers(), [])
            if writable:
                self._send()
            if 0 in readable:
                self._receive()
            self._pass_outputs(readable)
            if signals in readable:
                _pass_signals(signals, pid)
                ended, status = os.waitpid(pid, os.WNOHANG)
                if ended:
                    self._finish()
                    return os.waitstatus_to_exitcode(status)

    def _make_pipes(self) -> dict[int, int]:
        """Map the hook's streams to the descriptors that become them. A terminal or a closed stream is left out."""
        is_open = [_is_open(descriptor) for descriptor in range(3)]
        for _ in range(is_open.count(False)):
            os.open(os.devnull, os.O_RDWR)  # or a pipe would get that number
        copies = {}
        if is_open[0] and not os.isatty(0):
            copies[0], self._input = os.pipe()
            os.set_blocking(self._input, False)
        if is_open[1] and not os.isatty(1):
            copies[1] = self._pipe_to(1)
            if is_open[2] and os.path.sameopenfile(1, 2) and not os.path.samestat(os.fstat(1), os.stat(os.devnull)):
                copies[2] = copies[1]  # keeps the two in order
            elif is_open[2] and self._keeps_errors and not os.isatty(2):
                copies[2] = self._pipe_to(2)
                self._has_error_pipe = True
        return copies

    def _pipe_to(self, stream: int) -> int:
        """Make a pipe that we pass on to one of our streams, and return the hook's end of it."""
        ours, theirs = os.pipe()
        self._outputs[ours] = stream
        return theirs

    def _writers(self) -> list[int]:
        return [self._input] if self._unsent and self._input is not None else []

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
        if self._input is None:
            self._close_input()
            return
        try:
            written = os.write(self._input, self._unsent[:_CHUNK])
            self._unsent = self._unsent[written:]
        except BlockingIOError:
            pass
        except OSError:
            self._close_input()  # the hook does not read its input

    def _close_input(self) -> None:
        if self._input is not None:
            os.close(self._input)
        self._input = None
        self._unsent = memoryview(b"")

    def _pass_outputs(self, readable: list[int]) -> None:
        for pipe in readable:
            if pipe in self._outputs:
                self._pass_output(pipe, self._outputs[pipe])

    def _pass_output(self, pipe: int, stream: int) -> None:
        chunk = os.read(pipe, _CHUNK)
        kept = self.output if stream == 1 else self.errors
        kept += chunk[: self._kept_output - len(kept)]
        rest = memoryview(chunk)
        try:
            while rest:
                try:
                    written = os.write(stream, rest)
                    rest = rest[written:]
                except BlockingIOError:
                    time.sleep(0.001)
        except OSError:
            chunk = b""  # nobody reads any more, and the hook learns so as it would without us
        if not chunk:
            os.close(pipe)
            del self._outputs[pipe]

    def _finish(self) -> None:
        """Pass on what the hook wrote. If children of its own still hold a pipe, a process of ours stays for them."""
        for _ in range(_LARGEST_PIPE // _CHUNK + 1):
            readable, _, _ = select(self._outputs, [], [], 0)
            if not readable:
                break
            self._pass_outputs(readable)
        if self._unsent:
            self._send()
        if not self._outputs and not self._unsent:
            return
        if _fork():
            try:
                self._serve_background_children()
            finally:
                os._exit(0)

    def _serve_background_children(self) -> None:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        # The agent may wait until nobody holds its pipes, so keep only what the children hold through us.
        held = {0, 1, 2}
        while self._outputs or self._unsent:
            for stream in held.difference(self._outputs.values()):
                os.close(stream)
                held.remove(stream)
            if not self._unsent:
                self._close_input()
            readable, writable, _ = select(self._outputs, self._writers(), [])
            if writable:
                self._send()
            self._pass_outputs(readable)


def _catch_signals() -> int:
    """Return a pipe that gets the number of each signal. One that our caller ignores stays ignored for the hook."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    for name in _PASSED_ON:
        number = getattr(signal, name)
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    return reader


def _pass_signals(signals: int, pid: int) -> None:
    for number in os.read(signals, _SIGNALS_PER_READ):
        if number != signal.SIGCHLD:
            os.kill(pid, number)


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


def _fork() -> bool:
    """Fork if the system allows it, and return whether this is the new process."""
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
