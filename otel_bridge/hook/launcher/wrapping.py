"""Runs somebody's hook as if we were not there, and spools how long it took and what it decided."""

import os
import sys
import time

if __package__:
    from . import child, spooling
else:
    import child  # type: ignore[import-not-found, no-redef]
    import spooling  # type: ignore[import-not-found, no-redef]

KEPT_OUTPUT = 256 * 1024  # enough for any verdict
TRACES_HEADER = "otel-bridge-traces-1"  # then a line for each open round and agent: its id, a space, its trace id
_PAUSE_BEFORE_START = 0.2  # the hook starts without its whole input if that is slow to come


def main(state: str, command: list[str], name: str = "", *, is_async: bool = False) -> None:
    """Ends this process in the way in which the hook ended."""
    started_ns = time.time_ns()
    span_id = os.urandom(8).hex()
    try:
        head, is_whole = (b"", True) if os.isatty(0) else spooling.read_stdin(_PAUSE_BEFORE_START)
    except OSError:
        head = b""
        is_whole = True
    environment = _original_environment()
    if traceparent := known_traceparent(state, head, span_id):
        environment["TRACEPARENT"] = traceparent
    run = run_portably if sys.platform == "win32" else _run
    try:
        status, payload, output = run(command, environment, head, is_whole)
    except OSError as error:
        print(f"otel-bridge wrap: {command[0]}: {error.strerror}", file=sys.stderr, flush=True)
        status = 127 if isinstance(error, FileNotFoundError) else 126
        payload = head
        output = b""
    try:
        fields = run_fields(span_id, status, output) | {"name": os.fsencode(name), "async": b"1" * is_async}
        fields["command"] = b"\n".join([os.fsencode(word.replace("\n", " ")) for word in command])
        if payload and state:
            spooling.submit(state, started_ns, payload, fields)
    finally:
        _end_as(status)


def run_fields(span_id: str, status: int, output: bytes) -> dict[str, bytes]:
    return {"span_id": span_id.encode(), "end_ns": b"%d" % time.time_ns(), "status": b"%d" % status, "stdout": output}


def known_traceparent(state: str, payload: bytes, span_id: str) -> str:
    """The hook's own span, in the trace of its agent or round, if the worker has named that yet."""
    own_fields = payload.partition(b'"tool_input":')[0]  # a tool may have arguments of the same names
    session, agent, prompt, event = [
        _text_field(own_fields, key) for key in (b"session_id", b"agent_id", b"prompt_id", b"hook_event_name")
    ]
    if not session.replace("-", "").isalnum() or (event == "UserPromptSubmit" and not prompt):
        return ""
    try:
        header, *lines = spooling.read_file(f"{state}/traces/{session}").decode().splitlines()
    except (OSError, ValueError):
        return ""
    if header != TRACES_HEADER:
        return ""
    trace_id = dict([line.partition(" ")[::2] for line in lines]).get(agent or prompt)
    return f"00-{trace_id}-{span_id}-01" if trace_id else ""


def run_portably(command: list[str], environment: dict[str, str], head: bytes, _: bool) -> tuple[int, bytes, bytes]:
    """For Windows, where pipes cannot be polled. Output goes to a file, so that background children hold up nothing."""
    import shutil
    import subprocess
    import tempfile

    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as taken:
        given.write(head)
        given.seek(0)
        program = shutil.which(command[0]) or command[0]
        status = subprocess.call([program, *command[1:]], stdin=given, stdout=taken, env=environment)
        taken.seek(0)
        output = taken.read()
    spooling.write_all(1, output)
    return status, head, output[:KEPT_OUTPUT]


def _text_field(payload: bytes, key: bytes) -> str:
    rest = payload.partition(b'"%b":' % key)[2][:200].lstrip()
    return rest[1:].partition(b'"')[0].decode("ascii", "replace") if rest.startswith(b'"') else ""


def _original_environment() -> dict[str, str]:
    """In the C locale, Python adds LC_CTYPE to its own environment."""
    environment = dict(os.environ)
    if environment.get("LC_CTYPE") == "C.UTF-8":
        try:
            pairs = [os.fsdecode(pair).partition("=") for pair in spooling.read_file("/proc/self/environ").split(b"\0")]
        except OSError:
            return environment
        del environment["LC_CTYPE"]
        environment.update([(name, value) for name, _, value in pairs if name == "LC_CTYPE"])
    return environment


def _run(command: list[str], environment: dict[str, str], head: bytes, is_whole: bool) -> tuple[int, bytes, bytes]:
    hook = child.Child(head, is_whole, KEPT_OUTPUT)
    return hook.run(command, environment), bytes(hook.payload), bytes(hook.output)


def _end_as(status: int) -> None:
    if status < 0 and sys.platform != "win32":
        import signal

        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
        status = 128 - status
    os._exit(status - (1 << 32) if status >= 1 << 31 else status)  # Windows has unsigned statuses
