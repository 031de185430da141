"""The hook puts its payload into the spool, and makes sure that a worker runs.

A spool file is `otel-bridge-spool-1`, then `name=value` fields, each ended by a zero byte, then one more zero byte,
then the payload as it came. Its name is `<time in ns>-<random>-<size>`. The field `variables` says that the session's
settings are there too, each as a field whose name is `$` and the variable's name. They may hold credentials.

Within `otel-bridge run`, an event goes to the spool in the run's folder, and no worker is started. Its field `via` then
names the state folder of the hook, since the run's own hook and an installed one may both report it.

The file `launcher/worker` says how to start the worker. Zero bytes separate its fields: `otel-bridge-worker-1`, the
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
WORKER_LOCK = "worker.lock"
# This names the folder of a run. It may have a prefix, for an agent that passes only some names on to its hooks.
RUN_VARIABLE = "OTELBRIDGE_RUN"
# Before the name of a variable, this marks the value that it had when the agent began.
OVERWRITTEN_MARK = "^"

# These two are part of the stored formats: a hook line, spool file or journal that names no agent is this agent's.
UNNAMED_AGENT = "claude-code"
_UNNAMED_AGENT_PID = "CLAUDE_PID"

# The spool fills only while no worker can run. A payload has about 5 kB, so both caps come at the same time.
MAX_SPOOL_BYTES = 256 * 1024 * 1024
MAX_SPOOL_FILES = 50_000
MAX_PAYLOAD_BYTES = 32 * 1024 * 1024  # the most that the Messages API takes in one request
SILENCE = 2.0  # seconds after which a caller that keeps stdin open is taken to have finished
PIPE_BYTES = 64 * 1024  # what a pipe holds on Linux

_BINARY = getattr(os, "O_BINARY", 0)
_LOCK_DESCRIPTOR = 3  # the first after the standard streams
_FIRST_SPARE_DESCRIPTOR = 10  # clear of those that the worker's start replaces
_LOCK_ATTEMPTS = 50  # a millisecond apart; `status` holds the lock for microseconds
_KEPT_WITHOUT_PACKAGE_NS = 3600 * 10**9  # outlasts any upgrade

_OUR_PREFIX = b"OTELBRIDGE_"
_STANDARD_PREFIXES = (b"OTEL_EXPORTER_OTLP_", b"OTEL_SERVICE_NAME", b"OTEL_RESOURCE_ATTRIBUTES")

# The worker gets only the variables named here, in any case of letters. So it gets no agent's credentials, no
# session's settings, and nothing that would make it import the agent's code.
_WORKER_PREFIXES = (b"XDG_", b"LC_", b"GRPC_")
_WORKER_VARIABLES = (
    # These give the user, the locale and the time zone.
    b"OTELBRIDGE_HOME HOME USER LOGNAME PATH TMPDIR LANG TZ TZDIR "
    # These say how to reach the backend.
    b"HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY NO_GRPC_PROXY "
    b"SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE OPENSSL_CONF OPENSSL_MODULES "
    # An interpreter may need these to start and to find its own packages.
    b"LD_LIBRARY_PATH DYLD_LIBRARY_PATH PYTHONUSERBASE PYTHONNOUSERSITE PYTHONUTF8 PYTHONTZPATH "
    b"PYTHONDONTWRITEBYTECODE PYTHONPYCACHEPREFIX "
    # Windows has these names for the same things.
    b"SYSTEMROOT SYSTEMDRIVE WINDIR USERPROFILE HOMEDRIVE HOMEPATH APPDATA LOCALAPPDATA TEMP TMP"
)


def main(state: str, agent: str = "", pid: str = "", shared: str = "") -> None:
    """Spool the payload on stdin, and end this process with status 0. A shared hook line passes a word as `shared`."""
    received_ns = time.time_ns()
    try:
        payload, _ = read_stdin(SILENCE)
        if len(payload) > MAX_PAYLOAD_BYTES:
            _discard_stdin()
        if payload:
            submit(state, received_ns, payload, {"shared": b"1"} if shared else {}, agent, pid)
    finally:
        # This also skips the interpreter's clean-up, which is slow.
        os._exit(0)


def read_stdin(silence: float) -> tuple[bytes, bool]:
    """Return what came before the end of input or `silence` seconds without any, and whether that is all."""
    chunks: list[bytes] = []
    size = 0
    while size <= MAX_PAYLOAD_BYTES:
        if sys.platform != "win32":
            from select import select

            readable, _, _ = select([0], [], [], silence)
            if not readable:
                break
        chunk = os.read(0, PIPE_BYTES)
        if not chunk:
            return b"".join(chunks), True
        chunks.append(chunk)
        size += len(chunk)
    return b"".join(chunks), False


def submit(
    state: str, received_ns: int, payload: bytes, fields: dict[str, bytes], agent: str = "", pid: str = ""
) -> int:
    """Put an event into the spool, and return what `start_worker` returns.

    `pid` is the id of the agent's process, if it is known. Raises OSError if the state folder cannot be written.
    """
    agent = agent or UNNAMED_AGENT
    pid_text = pid.encode()
    if agent == UNNAMED_AGENT and not pid:
        pid_text = _variable(_UNNAMED_AGENT_PID)
    pid_text = _visible_pid(pid_text)
    all_fields = {
        "agent": agent.encode("utf-8", "surrogateescape"),
        "received_ns": b"%d" % received_ns,
        "pid": pid_text,
        "traceparent": _variable("TRACEPARENT"),
        **_settings_fields(state, pid_text),
        **fields,
    }
    if run := running_folder():
        all_fields["via"] = state.encode("utf-8", "surrogateescape")
    head = b"".join([b"%b=%b\0" % (name.encode(), value.replace(b"\0", b"")) for name, value in all_fields.items()])
    try:
        _store(run or state, received_ns, b"%b\0%b\0%b" % (MAGIC, head, payload))
    finally:
        worker = 0 if run else start_worker(state)
    return worker


def running_folder() -> str:
    """Return the folder of the run that this process belongs to, if that run still takes events."""
    for name, value in _variables((b"",)).items():
        if not name.endswith(RUN_VARIABLE.encode()):
            continue
        folder = value.decode("utf-8", "surrogateescape")
        if os.access(f"{folder}/{WORKER_LOCK}", os.W_OK):
            lock = try_lock(folder, only_to_look=True)
            if lock is None:
                return folder
            os.close(lock)
    return ""


def session_file_name(agent: str, name: str) -> str:
    """Return the name of a session's files, given a name for the session that has no dot."""
    if agent in ("", UNNAMED_AGENT):
        return name
    return f"{agent}.{name}"


def read_file(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()


def write_all(descriptor: int, data: bytes) -> None:
    """Write all of `data`, also to a pipe that its owner has made non-blocking."""
    rest = memoryview(data)
    while rest:
        try:
            written = os.write(descriptor, rest)
            rest = rest[written:]
        except BlockingIOError:
            time.sleep(0.001)


def try_lock(state: str, *, only_to_look: bool = False) -> int | None:
    """Take the worker's lock and return the open file that holds it, or return None if a worker has it.

    Whoever only looks takes a shared lock, so that a hook does not mistake it for a worker and start none.
    """
    descriptor = os.open(f"{state}/{WORKER_LOCK}", os.O_RDWR | os.O_CREAT, 0o600)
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
    """Return the four fields of `launcher/worker`. Raises OSError if there is no such file of this version."""
    magic, *fields = read_file(f"{state}/launcher/worker").decode("utf-8", "surrogateescape").split("\0")
    if magic != WORKER_MAGIC.decode() or len(fields) < 4:
        raise OSError("the launcher is of another version; run `otel-bridge install`")
    return fields[:4]


def start_worker(state: str) -> int:
    """Start the worker unless one is running. It inherits the lock, so of many hooks at once only one starts it.

    Returns the id of a child that a long-lived caller must wait for, or 0.
    """
    lock = try_lock(state)
    if lock is None:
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


def _settings_fields(state: str, pid: bytes) -> dict[str, bytes]:
    """Return the fields that hold the session's own settings."""
    found = _variables((_OUR_PREFIX, *_STANDARD_PREFIXES))
    # Standard variables count only in a program that imports the package, and only until `install` has saved those
    # that were meant for us. Any others are the agent's own.
    if found and (not __package__ or os.access(f"{state}/installed.json", os.F_OK)):
        found = {name: value for name, value in found.items() if name.startswith(_OUR_PREFIX)}
    if found and pid:
        found |= _overwritten(found, pid)
    fields = {f"${name.decode('ascii', 'ignore')}": value for name, value in found.items()}
    return {"variables": b"1", **fields}


def _overwritten(variables: dict[bytes, bytes], pid: bytes) -> dict[bytes, bytes]:
    """Return the values that the agent began with, where it has since changed them, under marked names.

    A repository's file may have replaced the user's lower content level. A short session is over before the worker
    could ask its process.
    """
    try:
        with open(b"/proc/%b/environ" % pid, "rb") as file:
            entries = file.read().split(b"\0")
    except OSError:
        return {}
    earlier = {}
    for entry in entries:
        name, _, value = entry.partition(b"=")
        if variables.get(name, value) != value:
            earlier[OVERWRITTEN_MARK.encode() + name] = value
    return earlier


def _is_for_the_worker(variable: bytes) -> bool:
    name = variable.upper()
    return name.startswith(_WORKER_PREFIXES) or name in _WORKER_VARIABLES.split()


if sys.platform == "win32":

    def _variable(name: str) -> bytes:
        return os.environ.get(name, "").encode()

    def _variables(prefixes: tuple[bytes, ...]) -> dict[bytes, bytes]:
        names = [name for name in os.environ if name.encode(errors="replace").startswith(prefixes)]
        return {name.encode(errors="replace"): os.environ[name].encode(errors="replace") for name in names}

    def _spawn_detached(command: list[str], import_path: str, lock: int) -> int:
        """Start the worker. A lock cannot be inherited here, so the worker takes it itself once we have let go."""
        import subprocess

        environment = {name: value for name, value in os.environ.items() if _is_for_the_worker(name.encode())}
        if import_path:
            environment["PYTHONPATH"] = import_path
        nowhere = subprocess.DEVNULL
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, env=environment, creationflags=flags)
        return 0

else:

    def _variable(name: str) -> bytes:
        return os.environ.get(name.encode(), b"")

    def _variables(prefixes: tuple[bytes, ...]) -> dict[bytes, bytes]:
        return {name: value for name, value in os.environ.items() if name.startswith(prefixes)}

    def _spawn_detached(command: list[str], import_path: str, lock: int) -> int:
        """Start the worker in a session of its own, with the lock and without the hook's streams."""
        import fcntl

        command = [*command, str(_LOCK_DESCRIPTOR)]
        environment = {name: value for name, value in os.environ.items() if _is_for_the_worker(name)}
        if import_path:
            environment[b"PYTHONPATH"] = import_path.encode("utf-8", "surrogateescape")

        spare = fcntl.fcntl(lock, fcntl.F_DUPFD_CLOEXEC, _FIRST_SPARE_DESCRIPTOR)
        actions: list[tuple[int | str, ...]] = []
        for stream in range(3):
            actions.append((os.POSIX_SPAWN_OPEN, stream, "/dev/null", os.O_RDWR, 0))
        actions.append((os.POSIX_SPAWN_DUP2, spare, _LOCK_DESCRIPTOR))
        try:
            return os.posix_spawn(command[0], command, environment, file_actions=actions, setsid=True)
        except NotImplementedError:
            # A Python built for old systems, as conda's is, has no setsid here. The worker then calls it itself.
            return os.posix_spawn(command[0], command, environment, file_actions=actions, setpgroup=0)
        finally:
            os.close(spare)


def _discard_stdin() -> None:
    """Read the rest of an oversized payload, so that the agent meets no broken pipe."""
    while True:
        data, _ = read_stdin(SILENCE)
        if not data:
            return


def _drop_old_events(state: str) -> None:
    """Delete old events once the package is gone, since nobody reads them and they hold prompts and results."""
    oldest_kept = f"{time.time_ns() - _KEPT_WITHOUT_PACKAGE_NS:020}"
    for name in os.listdir(f"{state}/spool"):
        if name.lstrip(".") < oldest_kept:
            os.unlink(f"{state}/spool/{name}")
            _count_dropped(state)


def _visible_pid(pid: bytes) -> bytes:
    """Return `pid` if it names a process here. In a sandbox it may not, and the agent would seem to have died."""
    try:
        if pid and sys.platform != "win32":
            os.kill(int(pid), 0)
    except (OSError, ValueError, OverflowError):
        return b""
    return pid


def _store(state: str, received_ns: int, record: bytes) -> None:
    """Write a spool file, or count the event as dropped. The file has a hidden name until it is whole."""
    spool = f"{state}/spool"
    if not _has_room(spool, len(record)):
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


def _has_room(spool: str, size: int) -> bool:
    try:
        waiting = os.listdir(spool)
    except FileNotFoundError:
        os.mkdir(spool, 0o700)
        waiting = []
    sizes = [name.rpartition("-")[2] for name in waiting]
    used = sum([int(text) for text in sizes if text.isdecimal()])
    return size <= MAX_PAYLOAD_BYTES and len(waiting) < MAX_SPOOL_FILES and used + size <= MAX_SPOOL_BYTES


def _count_dropped(state: str) -> None:
    """Count an event by making a file one byte longer. On a full disk it grows by a hole, which needs no room."""
    descriptor = os.open(f"{state}/{DROPPED_EVENTS}", os.O_WRONLY | os.O_CREAT | os.O_APPEND | _BINARY, 0o600)
    try:
        os.write(descriptor, b".")
    except OSError:
        os.ftruncate(descriptor, os.fstat(descriptor).st_size + 1)
    finally:
        os.close(descriptor)
