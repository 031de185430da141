"""`traced_hook` makes a span of each run of a Python hook."""

import functools
import inspect
import os
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast, overload

from otel_bridge.faults.guard import Guard
from otel_bridge.faults.signals import suppress_own
from otel_bridge.hook.launcher import wrapping
from otel_bridge.model.errors import BridgeError
from otel_bridge.settings.folders import state_folder
from otel_bridge.sources.claude_code.api.stdio import copy_stdout, peek_at_stdin
from otel_bridge.sources.claude_code.api.submitting import submit_event

if TYPE_CHECKING:
    from otel_bridge.sources.claude_code.api.inner_spans import InnerSpanCollector

F = TypeVar("F", bound=Callable[..., Any])

_TRACING = Guard("tracing a hook")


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
        return lambda function: _decorate(function, name)
    return _decorate(main, name)


def _decorate(main: F, name: str) -> F:
    @functools.wraps(main)
    def traced(*args: Any, **kwargs: Any) -> Any:
        with _DecoratedHookRun(name) as run:
            run.result = main(*args, **kwargs)
            return run.result

    @functools.wraps(main)
    async def traced_async(*args: Any, **kwargs: Any) -> Any:
        with _DecoratedHookRun(name) as run:
            run.result = await main(*args, **kwargs)
            return run.result

    return cast(F, traced_async if inspect.iscoroutinefunction(main) else traced)


class _DecoratedHookRun:
    """This watches the hook's input, output and spans for the length of a `with` block, and then spools the run."""

    def __init__(self, name: str) -> None:
        self.result: Any = None
        self._name = name
        self._started_ns = time.time_ns()
        self._span_id = os.urandom(8).hex()
        self._payload = b""
        self._output = bytearray()
        self._inner_spans: InnerSpanCollector | None = None
        self._watchers = ExitStack()

    def __enter__(self) -> Self:
        try:
            with _TRACING:
                self._payload = peek_at_stdin()
                if self._payload:
                    self._start_watching()
        except BaseException:  # The hook's own time limit may have run out.
            self._watchers.close()
            raise
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        # A full or read-only disk gets no warning, since what a blocking hook writes to stderr goes to the model.
        with _TRACING, suppress_own(OSError, BridgeError):
            self._watchers.close()
            if self._payload:
                self._spool(_exit_status(self.result, error))

    def _start_watching(self) -> None:
        from otel_bridge.sources.claude_code.api.inner_spans import collect_inner_spans

        self._watchers.enter_context(copy_stdout(self._output))
        traceparent = wrapping.known_traceparent(str(state_folder()), self._payload, self._span_id)
        self._inner_spans = self._watchers.enter_context(collect_inner_spans(self._span_id, traceparent))

    def _spool(self, status: int) -> None:
        # The agent sees only the lowest byte of an exit status.
        fields = wrapping.run_fields(self._span_id, status & 0xFF, bytes(self._output))
        fields["name"] = os.fsencode(self._name or _script_name())
        fields["spans"] = self._inner_spans.as_json() if self._inner_spans else b""
        submit_event(self._started_ns, self._payload, fields)


def _exit_status(result: object, error: BaseException | None) -> int:
    """Return the status with which `sys.exit(main())` would end the process."""
    if error is None:
        return result if type(result) is int else 0
    if not isinstance(error, SystemExit):
        return 1
    if isinstance(error.code, int):
        return int(error.code)
    return 0 if error.code is None else 1


def _script_name() -> str:
    """Return the name of the running script, or that of its package under `python -m`."""
    folder, name = os.path.split(sys.argv[0])
    return os.path.basename(folder) if name == "__main__.py" else name
