"""This runs one of the user's hooks as if we were not there, and spools how long it took and what it decided.

The worker tells such hooks of a session's open traces through a file in `traces/`. Its first line is `TRACES_HEADER`,
and each other line is a key, a space and a value. The keys `TRACE_FIELDS` and `START_EVENTS` have the lists of those
names in the agent's `Live`. Any other key is the id of a round or a subagent, and its value is a trace id.

When a hook exits with 2, Claude Code tells the model `[COMMAND]: STDERR`, and the command would be our line. A reason
in JSON on stdout takes the place of that text, so we give the original text as one. The exit status stays 2, so the
hook blocks whatever becomes of the JSON.
"""

import os
import sys
import time

if __package__:
    from . import child, spooling
else:
    import child  # type: ignore[import-not-found, no-redef]
    import spooling  # type: ignore[import-not-found, no-redef]

KEPT_OUTPUT = 256 * 1024  # enough for any verdict
TRACES_HEADER = "otel-bridge-traces-1"
TRACE_FIELDS = "#fields"
START_EVENTS = "#starts"

_PAUSE_BEFORE_START = 0.2  # seconds; the hook starts without its whole input if that is slow to come
_LONGEST_ID = 200  # bytes; a UUID has 36
_BLOCKS = 2  # the exit status
_AGENT_VARIABLE = "AI_AGENT"  # such as `claude-code_2-1-358_harness`
_FIRST_RESTATED_VERSION = [2, 1, 327]  # earlier ones, such as 2.1.196, word a block by JSON differently
# At these events, the decision `block` does just what the exit status does. At Stop, the model would read it twice.
_RESTATED_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure")
# A shell uses these exit statuses.
CANNOT_EXECUTE = 126
NOT_FOUND = 127
KILLED_BY_SIGNAL = 128  # plus the number of the signal


def main(
    state: str,
    command: list[str],
    name: str = "",
    *,
    is_async: bool = False,
    agent: str = "",
    pid: str = "",
    is_whole_hook: bool = True,
) -> None:
    """Run the hook, spool the run, and end this process in the way in which the hook ended.

    `is_whole_hook` says that our output and exit status go straight to the agent, and not to more of a shell line.
    """
    started_ns = time.time_ns()
    span_id = os.urandom(8).hex()
    head, is_whole = _read_head()
    environment = original_environment()
    if traceparent := known_traceparent(state, head, span_id, agent):
        environment["TRACEPARENT"] = traceparent

    restates = is_whole_hook and not is_async and not agent and _can_restate(head)
    try:
        if sys.platform == "win32":
            status, payload, output = run_portably(command, environment, head, is_whole)
        else:
            status, payload, output = _run(command, environment, head, is_whole, restates)
    except OSError as error:
        print(f"otel-bridge wrap: {command[0]}: {error.strerror}", file=sys.stderr, flush=True)
        status = NOT_FOUND if isinstance(error, FileNotFoundError) else CANNOT_EXECUTE
        payload = head
        output = b""

    try:
        fields = run_fields(span_id, status, output)
        fields["name"] = os.fsencode(name)
        fields["async"] = b"1" if is_async else b""
        fields["command"] = b"\n".join([os.fsencode(word.replace("\n", " ")) for word in command])
        if payload and state:
            spooling.submit(state, started_ns, payload, fields, agent, pid)
    finally:
        end_as(status)


def run_fields(span_id: str, status: int, output: bytes) -> dict[str, bytes]:
    """Return the fields of the spool file for a run that ends now."""
    return {"span_id": span_id.encode(), "end_ns": b"%d" % time.time_ns(), "status": b"%d" % status, "stdout": output}


def known_traceparent(state: str, payload: bytes, span_id: str, agent: str = "") -> str:
    """Name the hook's own span in the trace of its subagent or round. Return "" until the worker knows that trace."""
    own_fields, _, _ = payload.partition(b'"tool_input":')  # a tool may have arguments of the same names
    session_id = _text_field(own_fields, "session_id")
    if not session_id.replace("-", "").isalnum():
        return ""
    state = spooling.running_folder() or state
    traces = _read_traces(f"{state}/traces/{spooling.session_file_name(agent, session_id)}")
    if not traces and not agent:
        traces = _traces_of_any_agent(state, session_id)
    if TRACE_FIELDS not in traces:
        return ""

    key = ""
    for field in traces[TRACE_FIELDS].split():
        key = key or _text_field(own_fields, field)
    if not key and _text_field(own_fields, "hook_event_name") in traces.get(START_EVENTS, "").split():
        return ""  # the trace that is open belongs to the round before
    trace_id = traces.get(key)
    return f"00-{trace_id}-{span_id}-01" if trace_id else ""


def run_portably(command: list[str], environment: dict[str, str], head: bytes, _: bool) -> tuple[int, bytes, bytes]:
    """Run the hook on Windows, where pipes cannot be polled, and return its status, input and output.

    The output goes to a file, so that the hook's background children hold up nothing.
    """
    import shutil
    import subprocess
    import tempfile

    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stdout:
        stdin.write(head)
        stdin.seek(0)
        program = shutil.which(command[0]) or command[0]
        status = subprocess.call([program, *command[1:]], stdin=stdin, stdout=stdout, env=environment)
        stdout.seek(0)
        output = stdout.read()
    spooling.write_all(1, output)
    return status, head, output[:KEPT_OUTPUT]


def _run(
    command: list[str], environment: dict[str, str], head: bytes, is_whole: bool, restates: bool
) -> tuple[int, bytes, bytes]:
    hook = child.Child(head, is_whole, KEPT_OUTPUT, keeps_errors=restates)
    status = hook.run(command, environment)
    if status == _BLOCKS and hook.wrote_only_errors:
        _restate_block(command, bytes(hook.errors))
    return status, bytes(hook.payload), bytes(hook.output)


def _can_restate(payload: bytes) -> bool:
    agent, _, rest = os.environ.get(_AGENT_VARIABLE, "").partition("_")
    version, _, _ = rest.partition("_")
    numbers = [int(part) for part in version.split("-") if part.isdecimal()]
    if agent != spooling.UNNAMED_AGENT or numbers < _FIRST_RESTATED_VERSION:
        return False
    return _text_field(payload, "hook_event_name") in _RESTATED_EVENTS


def _restate_block(command: list[str], errors: bytes) -> None:
    """Print what Claude Code would tell the model if the hook were not wrapped."""
    try:
        import json

        match command:
            case [shell, "-c", line] if os.path.isabs(shell):
                original = line
            case _:
                original = " ".join(command)
        reason = f"[{original}]: {errors.decode(errors='replace') or 'No stderr output'}"
        spooling.write_all(1, json.dumps({"decision": "block", "reason": reason}).encode())
    except Exception:
        return  # the exit status must still reach the agent


def _read_head() -> tuple[bytes, bool]:
    """Return the input that has come so far, and whether that is all."""
    if os.isatty(0):
        return b"", True
    try:
        return spooling.read_stdin(_PAUSE_BEFORE_START)
    except OSError:
        return b"", True


def _read_traces(path: str) -> dict[str, str]:
    try:
        header, *lines = spooling.read_file(path).decode().splitlines()
    except (OSError, ValueError):
        return {}
    traces = {}
    if header == TRACES_HEADER:
        for line in lines:
            key, _, value = line.partition(" ")
            traces[key] = value
    return traces


def _traces_of_any_agent(state: str, session_id: str) -> dict[str, str]:
    """Find a session by its id alone, for a hook that was wrapped without the name of its agent."""
    try:
        names = [name for name in os.listdir(f"{state}/traces") if name.endswith(f".{session_id}")]
    except OSError:
        return {}
    return _read_traces(f"{state}/traces/{names[0]}") if names else {}


def _text_field(payload: bytes, key: str) -> str:
    """Find a short string in JSON without parsing it, since importing `json` costs too much."""
    _, _, rest = payload.partition(b'"%b":' % key.encode())
    rest = rest[:_LONGEST_ID].lstrip()
    if not rest.startswith(b'"'):
        return ""
    value, _, _ = rest.removeprefix(b'"').partition(b'"')
    return value.decode("ascii", "replace")


def original_environment() -> dict[str, str]:
    """Return the environment that we were given. In the C locale, Python adds LC_CTYPE to its own."""
    environment = dict(os.environ)
    if environment.get("LC_CTYPE") != "C.UTF-8":
        return environment
    try:
        entries = spooling.read_file("/proc/self/environ").split(b"\0")
    except OSError:
        return environment
    del environment["LC_CTYPE"]
    for entry in entries:
        if entry.startswith(b"LC_CTYPE="):
            environment["LC_CTYPE"] = os.fsdecode(entry.removeprefix(b"LC_CTYPE="))
    return environment


def end_as(status: int) -> None:
    """End this process with an exit status, or by the signal whose number is minus `status`."""
    if status < 0 and sys.platform != "win32":
        import signal

        number = -status
        if number != signal.SIGKILL:
            signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)
        status = KILLED_BY_SIGNAL + number
    if status >= 2**31:
        status -= 2**32  # Windows has unsigned statuses, and `_exit` takes a signed one
    os._exit(status)
