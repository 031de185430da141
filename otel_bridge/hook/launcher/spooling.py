"""The hook: put the payload on disk, and make sure that a worker runs.

A spool file is `otel-bridge-spool-1`, then `name=value` fields, each ended by a zero byte, then one more zero byte,
then the payload as it came. Its name is `<time in ns>-<random>-<size>`.

The file `launcher/worker` says how to start the worker. Zero bytes part its fields: `otel-bridge-worker-1`, the
interpreter, config.toml, a file of the package, and the PYTHONPATH that the package needs, if any.
"""

import sys
import time

if sys.platform == "win32":
    import os
else:
    import posix as os  # `os` itself costs a tenth of the interpreter's start

MAGIC = b"otel-bridge-spool-1"
WORKER_MAGIC = b"otel-bridge-worker-1"
DROPPED_EVENTS = "dropped-events"
# The spool fills only while no worker can run. A payload has about 5 kB, so both caps come at the same time.
MAX_SPOOL_BYTES = 256 * 1024 * 1024
MAX_SPOOL_FILES = 50_000
MAX_PAYLOAD_BYTES = 32 * 1024 * 1024  # the most that the Messages API takes in one request
SILENCE = 2.0  # seconds after which a caller that keeps stdin open is taken to have finished
_BINARY = getattr(os, "O_BINARY", 0)
_LOCK_FD = 3
_LOCK_ATTEMPTS = 50  # a millisecond apart; `status` holds the lock for microseconds
_KEPT_WITHOUT_PACKAGE_NS = 3600 * 10**9  # outlasts any upgrade
# The agent's credentials, and what would make the worker import the agent's code.
_NOT_FOR_THE_WORKER = (b"ANTHROPIC_", b"CLAUDE_CODE_OAUTH", b"PYTHONPATH", b"PYTHONHOME", b"PYTHONINSPECT")


def main(state: str) -> None:
    received_ns = time.time_ns()
    try:
        payload = read_stdin(SILENCE)[0]
        while len(payload) > MAX_PAYLOAD_BYTES and read_stdin(SILENCE)[0]:
            pass  # or the agent would meet a broken pipe
        if payload:
            submit(state, received_ns, payload, {})
    finally:
        os._exit(0)  # whatever happened; and without the interpreter's clean-up, which is slow


def read_stdin(silence: float) -> tuple[bytes, bool]:
    """What came before the end of input or `silence` seconds without any, and whether that is all."""
    chunks: list[bytes] = []
    size = 0
    while size <= MAX_PAYLOAD_BYTES:
        if sys.platform != "win32":
            from select import select

            if not select([0], [], [], silence)[0]:
                break
        if not (chunk := os.read(0, 1 << 16)):
            return b"".join(chunks), True
        chunks.append(chunk)
        size += len(chunk)
    return b"".join(chunks), False


def submit(state: str, received_ns: int, payload: bytes, fields: dict[str, bytes]) -> int:
    """Returns what `start_worker` does. Raises OSError if the state folder cannot be written."""
    fields = {"received_ns": b"%d" % received_ns, "pid": _agent_pid(), "traceparent": variable("TRACEPARENT")} | fields
    head = b"".join([b"%b=%b\0" % (name.encode(), value.replace(b"\0", b"")) for name, value in fields.items()])
    try:
        _store(state, received_ns, b"%b\0%b\0%b" % (MAGIC, head, payload))
    finally:
        worker = start_worker(state)
    return worker


def variable(name: str) -> bytes:
    if sys.platform == "win32":
        return os.environ.get(name, "").encode()
    return os.environ.get(name.encode(), b"")


def read_file(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            time.sleep(0.001)


def try_lock(state: str, *, only_to_look: bool = False) -> int | None:
    """The worker's lock, as an open file that holds it; or None if a worker has it.

    Whoever only looks takes a shared lock, so that a hook does not mistake it for a worker and start none.
    """
    descriptor = os.open(f"{state}/worker.lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
            return descriptor
        import fcntl

        for _ in range(_LOCK_ATTEMPTS):
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
            try:
                if not only_to_look:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return descriptor
            except BlockingIOError:
                fcntl.flock(descriptor, fcntl.LOCK_UN)
                time.sleep(0.001)
    except OSError:
        pass
    os.close(descriptor)
    return None


def read_worker_file(state: str) -> list[str]:
    """Its four fields. Raises OSError if there is no such file of this version."""
    magic, *fields = read_file(f"{state}/launcher/worker").decode("utf-8", "surrogateescape").split("\0")
    if magic != WORKER_MAGIC.decode() or len(fields) < 4:
        raise OSError("the launcher is of another version; run `otel-bridge install`")
    return fields[:4]


def start_worker(state: str) -> int:
    """Unless one runs. It inherits the lock, so that of many hooks at once only one starts it.

    Returns the id of a child that a long-lived caller must wait for, or 0.
    """
    if (lock := try_lock(state)) is None:
        return 0
    try:
        python, config, package, import_path = read_worker_file(state)
        if not os.access(package, os.F_OK):
            _drop_old_events(state)
        # -P keeps the agent's folder off the import path.
        command = [python, "-P", "-m", "otel_bridge.live.worker", state, config]
        return _spawn_detached(command, import_path, lock)
    finally:
        os.close(lock)


if sys.platform == "win32":

    def _spawn_detached(command: list[str], import_path: str, lock: int) -> int:
        """A lock cannot be inherited here, so the worker takes it itself once we have let go."""
        import subprocess

        kept = {name: value for name, value in os.environ.items() if not name.encode().startswith(_NOT_FOR_THE_WORKER)}
        environment = kept | ({"PYTHONPATH": import_path} if import_path else {})
        nowhere = subprocess.DEVNULL
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, env=environment, creationflags=flags)
        return 0

else:

    def _spawn_detached(command: list[str], import_path: str, lock: int) -> int:
        import fcntl

        command = [*command, str(_LOCK_FD)]
        spare = fcntl.fcntl(lock, fcntl.F_DUPFD_CLOEXEC, 10)
        actions: list[tuple[int | str, ...]] = [(os.POSIX_SPAWN_OPEN, n, "/dev/null", os.O_RDWR, 0) for n in range(3)]
        actions.append((os.POSIX_SPAWN_DUP2, spare, _LOCK_FD))
        environment = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_FOR_THE_WORKER)}
        if import_path:
            environment[b"PYTHONPATH"] = import_path.encode("utf-8", "surrogateescape")
        try:
            return os.posix_spawn(command[0], command, environment, file_actions=actions, setsid=True)
        except NotImplementedError:  # in a Python built for old systems, as conda's is. The worker then sees to it.
            return os.posix_spawn(command[0], command, environment, file_actions=actions, setpgroup=0)
        finally:
            os.close(spare)


def _drop_old_events(state: str) -> None:
    """With the package gone nobody reads them, and they hold prompts and results."""
    oldest_kept = f"{time.time_ns() - _KEPT_WITHOUT_PACKAGE_NS:020}"
    for name in os.listdir(f"{state}/spool"):
        if name.lstrip(".") < oldest_kept:
            os.unlink(f"{state}/spool/{name}")
            _count_dropped(state)


def _agent_pid() -> bytes:
    """Only if it means a process here: in a sandbox it may not, and the worker would think that the agent had died."""
    pid = variable("CLAUDE_PID")
    try:
        if pid and sys.platform != "win32":
            os.kill(int(pid), 0)
    except (OSError, ValueError, OverflowError):
        return b""
    return pid


def _store(state: str, received_ns: int, record: bytes) -> None:
    spool = f"{state}/spool"
    try:
        waiting = os.listdir(spool)
    except FileNotFoundError:
        os.mkdir(spool, 0o700)
        waiting = []
    sizes = [name.rpartition("-")[2] for name in waiting]
    used = sum([int(size) for size in sizes if size.isdecimal()])
    if len(record) > MAX_PAYLOAD_BYTES or len(waiting) >= MAX_SPOOL_FILES or used + len(record) > MAX_SPOOL_BYTES:
        _count_dropped(state)
        return
    name = f"{received_ns:020}-{os.urandom(4).hex()}-{len(record)}"
    try:
        descriptor = os.open(f"{spool}/.{name}", os.O_WRONLY | os.O_CREAT | os.O_EXCL | _BINARY, 0o600)
        try:
            write_all(descriptor, record)
        finally:
            os.close(descriptor)
        os.rename(f"{spool}/.{name}", f"{spool}/{name}")
    except OSError:
        _count_dropped(state)
        os.unlink(f"{spool}/.{name}")
        raise


def _count_dropped(state: str) -> None:
    """The size of this file is the count. On a full disk it grows by a hole, which needs no room."""
    descriptor = os.open(f"{state}/{DROPPED_EVENTS}", os.O_WRONLY | os.O_CREAT | os.O_APPEND | _BINARY, 0o600)
    try:
        os.write(descriptor, b".")
    except OSError:
        os.ftruncate(descriptor, os.fstat(descriptor).st_size + 1)
    finally:
        os.close(descriptor)
