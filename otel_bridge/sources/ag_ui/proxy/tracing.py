"""Taps whose spans go to the outbox. A thread stores them, so that no stream waits for the disk."""

import threading
from collections import deque
from collections.abc import Callable

from otel_bridge.assembly.assembler import Options
from otel_bridge.delivery.database import OutboxError
from otel_bridge.faults.guard import Guard
from otel_bridge.model.prices import cost_of
from otel_bridge.model.span import Span
from otel_bridge.model.usage import Usage
from otel_bridge.pipeline.dispatch import UNWRITABLE, Dispatch
from otel_bridge.settings.load import Settings
from otel_bridge.sources.ag_ui.api.tap import Setup, Stopwatch, Tap
from otel_bridge.sources.ag_ui.assembly.run import RunAssembler
from otel_bridge.sources.ag_ui.assembly.threads import ThreadRegistry

_MOST_IN_MEMORY = 20_000  # spans, while the disk is slow or fails: those of some thousand runs
_BATCH = 500
_SECONDS_BETWEEN_TRIES = 1.0
_STORING = Guard("storing spans")


class Tracing:
    def __init__(
        self, settings: Settings, dispatch: Dispatch, agent: str, record: str | None, warn: Callable[[str], None]
    ) -> None:
        options = Options(settings.content, stall_ms=settings.stall_ms)
        self._setup = Setup(options, dispatch.policy, ThreadRegistry(), agent, record)
        self._dispatch = dispatch
        self._warn = warn
        self._waiting: deque[Span] = deque()
        self._overflows: deque[int] = deque()
        self._work = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_storing, name="otel-bridge-proxy", daemon=True)

    def __enter__(self) -> "Tracing":
        cost_of(Usage(), "gpt-4o", Stopwatch().started_ns)  # loads the prices, which would hold up the first streams
        self._dispatch.sender.wake()  # an earlier run may have left spans
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._work.set()
        self._thread.join()
        if not self._store_all():
            self._dispatch.count_dropped(len(self._waiting), UNWRITABLE)
            self._warn(f"{len(self._waiting):,} spans are lost, since {UNWRITABLE}")

    def tap(self, watch: Stopwatch, request: Callable[[], object], caller: dict[str, str]) -> Tap:
        return Tap(self._setup, self._take, watch, request, caller.get("traceparent", ""))

    def _take(self, spans: list[Span], run: RunAssembler | None) -> None:
        if len(self._waiting) < _MOST_IN_MEMORY:
            self._waiting.extend(spans)
        else:
            self._overflows.append(len(spans))
        self._work.set()

    def _keep_storing(self) -> None:
        while self._work.wait() and not self._stopping.is_set():
            self._work.clear()
            if not self._store_all():
                self._stopping.wait(_SECONDS_BETWEEN_TRIES)
                self._work.set()
            if self._stopping.is_set():
                return

    def _store_all(self) -> bool:
        if lost := sum(self._overflows.popleft() for _ in range(len(self._overflows))):
            self._dispatch.count_dropped(lost, "the outbox could not be written in time")
            self._warn("dropping spans: the outbox cannot be written in time")
        while batch := [self._waiting.popleft() for _ in range(min(len(self._waiting), _BATCH))]:
            with _STORING:
                try:
                    self._dispatch.submit(batch)
                except OutboxError as error:
                    self._waiting.extendleft(reversed(batch))
                    self._warn(f"keeping up to {_MOST_IN_MEMORY:,} spans in memory: {error}")
                    return False
                continue
            self._dispatch.count_dropped(len(batch), "they could not be encoded")
        return True
