"""Makes the `main` of a Python hook a span."""

import functools
import inspect
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar, cast, overload

from otel_bridge.instrument.guard import Guard
from otel_bridge.live.hooks.submitting import submit
from otel_bridge.live.launcher import spooling, wrapping
from otel_bridge.model.errors import BridgeError
from otel_bridge.settings.folders import state_folder

F = TypeVar("F", bound=Callable[..., Any])

_guard = Guard("tracing a hook")


@overload
def traced_hook(main: F, /) -> F: ...
@overload
def traced_hook(*, name: str = "") -> Callable[[F], F]: ...
def traced_hook(main: F | None = None, /, *, name: str = "") -> F | Callable[[F], F]:
    """Decorate the function that reads a hook's payload from stdin. It reads, prints and exits as before.

    The span is named after the script, or `name`. Its verdict comes from the JSON that the function prints, or from its
    exit status: that of `sys.exit`, or an `int` that it returns. Spans made inside it become its children.
    """
    if main is None:
        return lambda later: _decorate(later, name)
    return _decorate(main, name)


def _decorate(main: F, name: str) -> F:
    @functools.wraps(main)
    def run(*args: Any, **kwargs: Any) -> Any:
        with _hook_run(name) as results:
            results.append(main(*args, **kwargs))
            return results[0]

    @functools.wraps(main)
    async def run_async(*args: Any, **kwargs: Any) -> Any:
        with _hook_run(name) as results:
            results.append(await main(*args, **kwargs))
            return results[0]

    return cast(F, run_async if inspect.iscoroutinefunction(main) else run)


@contextmanager
def _hook_run(name: str) -> Iterator[list[Any]]:
    started_ns, span_id = time.time_ns(), os.urandom(8).hex()
    stack, payload, output, inner = ExitStack(), b"", bytearray(), None
    with _guard:
        payload = _peek_at_stdin()
        if payload:
            from otel_bridge.live.hooks.inner_spans import collecting

            stack.enter_context(_copying_stdout(output))
            traceparent = wrapping.known_traceparent(str(state_folder()), payload, span_id)
            inner = stack.enter_context(collecting(span_id, traceparent))
    results: list[Any] = []
    status = 1
    try:
        yield results
        status = results[0] if type(results[0]) is int else 0
    except SystemExit as stop:
        status = int(stop.code) if isinstance(stop.code, int) else int(stop.code is not None)
        raise
    finally:
        # A full or read-only disk gets no warning, since what a blocking hook writes to stderr goes to the model.
        with _guard, suppress(OSError, BridgeError):
            stack.close()
            if payload:
                fields = wrapping.run_fields(span_id, status & 0xFF, bytes(output))
                fields["name"] = os.fsencode(name or _script_name())
                submit(started_ns, payload, fields | {"spans": inner.as_json() if inner else b""})


def _script_name() -> str:
    folder, name = os.path.split(sys.argv[0])
    return os.path.basename(folder) if name == "__main__.py" else name


def _peek_at_stdin() -> bytes:
    """Works on the descriptor, since hook libraries bind `sys.stdin` when they are imported."""
    import stat
    import tempfile

    mode = os.fstat(0).st_mode
    if stat.S_ISCHR(mode):
        return b""
    if stat.S_ISREG(mode):
        start = os.lseek(0, 0, os.SEEK_CUR)
        try:
            return spooling.read_stdin(0)[0]
        finally:
            os.lseek(0, start, os.SEEK_SET)
    payload, is_whole = spooling.read_stdin(spooling.SILENCE)
    if not payload:
        return b""
    try:
        if is_whole:
            with tempfile.TemporaryFile(buffering=0) as copy:
                spooling.write_all(copy.fileno(), payload)
                copy.seek(0)
                os.dup2(copy.fileno(), 0)
            return payload
    except OSError:
        pass  # a full disk
    _give_back_through_a_pipe(payload)
    return payload


def _give_back_through_a_pipe(payload: bytes) -> None:
    import threading

    rest, (reader, writer) = os.dup(0), os.pipe()
    os.dup2(reader, 0)
    os.close(reader)

    def pump() -> None:
        try:
            chunk = payload
            while chunk:
                spooling.write_all(writer, chunk)
                chunk = os.read(rest, 1 << 16)
        except OSError:
            pass
        finally:
            os.close(writer)

    threading.Thread(target=pump, daemon=True).start()


@contextmanager
def _copying_stdout(output: bytearray) -> Iterator[None]:
    """Listens in on the stream itself. Redirecting the descriptor would lose the verdict on `os._exit`."""
    text = sys.stdout
    stream: Any = getattr(text, "buffer", None)
    if not hasattr(stream, "__dict__"):
        yield
        return
    write, was_patched = stream.write, "write" in vars(stream)

    def write_and_copy(data: bytes) -> Any:
        written = write(data)
        if len(output) < wrapping.KEPT_OUTPUT:
            output.extend(data)
        return written

    stream.write = write_and_copy
    try:
        yield
        if not text.closed:
            text.flush()
    finally:
        if was_patched:
            stream.write = write
        else:
            del stream.write
