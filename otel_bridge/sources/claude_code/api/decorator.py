"""Makes the `main` of a Python hook a span."""

import functools
import inspect
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar, cast, overload

from otel_bridge.faults.guard import Guard
from otel_bridge.hook.launcher import wrapping
from otel_bridge.model.errors import BridgeError
from otel_bridge.settings.folders import state_folder
from otel_bridge.sources.claude_code.api.stdio import copying_stdout, peek_at_stdin
from otel_bridge.sources.claude_code.api.submitting import submit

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
    started_ns = time.time_ns()
    span_id = os.urandom(8).hex()
    stack = ExitStack()
    payload = b""
    output = bytearray()
    inner = None
    with _guard:
        payload = peek_at_stdin()
        if payload:
            from otel_bridge.sources.claude_code.api.inner_spans import collecting

            stack.enter_context(copying_stdout(output))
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
