"""Emits finished span records through the application's TracerProvider, which gives them ids of its own.

A source gives out children before their parents, and the API needs parents first. So a record waits for its parent.
"""

import time
from collections.abc import Iterable

from opentelemetry import trace
from opentelemetry.context import Context

from otel_bridge import __version__
from otel_bridge.delivery.otlp import SCOPE_NAME, clamp_time
from otel_bridge.model import names
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import GUESS, Kind, Span, without_enums
from otel_bridge.privacy.content import ContentPolicy

MAX_WAITING = 10_000  # real rounds reach 468 spans
_REMEMBERED = 10_000


class Replayer:
    """Lives as long as the program, and remembers recent spans so that later traces can link to them."""

    def __init__(self, policy: ContentPolicy, tracer_provider: trace.TracerProvider | None = None) -> None:
        self.policy = policy
        self.tracer = trace.get_tracer(SCOPE_NAME, __version__, tracer_provider)
        self.emitted: Recent[bytes, trace.SpanContext] = Recent(_REMEMBERED)

    def begin(self, parent: Context | None = None, root: trace.Span | None = None, root_id: bytes = b"") -> "Replay":
        """For one stream of records. Its roots go under `parent`; without one, each starts a trace.

        `root` is a span that the caller has started. It takes on the name, attributes and end of the first root record.
        If that record's id is known, give it as `root_id`: its children then go out at once, not at its end.
        """
        return Replay(self, Context() if parent is None else parent, root, root_id)


class Replay:
    """For one thread at a time."""

    def __init__(self, replayer: Replayer, parent: Context, root: trace.Span | None, root_id: bytes) -> None:
        self._replayer = replayer
        self._parent = parent
        self._root = root
        self._root_began_ns = time.time_ns()
        self._started: Recent[bytes, trace.SpanContext] = Recent(_REMEMBERED)
        self._waiting: dict[bytes, list[Span]] = {}  # by the id of their parent
        self._count = 0
        self._live = {root_id: root.get_span_context()} if root is not None and root_id else {}  # never forgotten

    def add(self, spans: Iterable[Span]) -> None:
        """Apply the content policy to the records, and emit each as soon as its parent has been emitted."""
        for span in map(self._replayer.policy.apply, spans):
            if span.is_root:
                root = self._root
                self._root = None
                self._emit(span, self._parent, root)
            elif (parent := self._live.get(span.parent_id) or self._started.get(span.parent_id)) is not None:
                self._emit(span, self._under(parent))
            else:
                self._waiting.setdefault(span.parent_id, []).append(span)
                self._count += 1
                if self._count > MAX_WAITING:
                    self._give_up_waiting()

    def close(self) -> None:
        """Emit what still waits, and end the caller's root if no record did."""
        self._give_up_waiting()
        root = self._root
        self._root = None
        if root is not None:
            root.end()

    def _give_up_waiting(self) -> None:
        """What has no parent yet goes under the root, and says that its place is a guess."""
        waiting = [span for spans in self._waiting.values() for span in spans]
        if not waiting:
            return
        if self._root is None:
            self._root_began_ns = clamp_time(min(span.start_ns for span in waiting))
            self._root = self._replayer.tracer.start_span("incomplete", self._parent, start_time=self._root_began_ns)
        under_root = self._under(self._root.get_span_context())
        present = {span.span_id for span in waiting}
        for parent_id in sorted(self._waiting, key=present.__contains__):
            for span in self._take(parent_id):
                span.attributes[names.MATCH] = GUESS
                self._emit(span, under_root)

    def _emit(self, top: Span, parent: Context, live_root: trace.Span | None = None) -> None:
        started: list[tuple[Span, trace.Span]] = []
        stack = [(top, parent)]
        if live_root is not None:
            live_root.update_name(top.name)
            live_root.set_attributes(without_enums(top.attributes))
            top.end_ns = max(top.end_ns, self._root_began_ns)
        try:
            while stack:
                span, parent = stack.pop()
                live = live_root if span is top and live_root is not None else self._start(span, parent)
                started.append((span, live))
                context = self._started[span.span_id] = self._replayer.emitted[span.span_id] = live.get_span_context()
                stack += [(child, self._under(context)) for child in reversed(self._take(span.span_id))]
        finally:
            for span, live in reversed(started):
                self._end(span, live)

    def _start(self, span: Span, parent: Context) -> trace.Span:
        kind = trace.SpanKind.CLIENT if span.kind == Kind.MODEL else trace.SpanKind.INTERNAL
        attributes = without_enums(span.attributes)
        return self._replayer.tracer.start_span(span.name, parent, kind, attributes, None, clamp_time(span.start_ns))

    def _end(self, span: Span, live: trace.Span) -> None:
        for event in span.events:
            live.add_event(
                self._replayer.policy.label(event.name), without_enums(event.attributes), clamp_time(event.time_ns)
            )
        for link in span.links:
            # A derived id means nothing to the backend, so there is no link to a span that was not emitted here.
            if (target := self._replayer.emitted.get(link.span_id)) is not None:
                live.add_link(target, {names.LINK_REASON: link.reason})
        if span.failed:
            live.set_status(trace.StatusCode.ERROR, span.error or None)
        live.end(clamp_time(span.end_ns))

    def _take(self, parent_id: bytes) -> list[Span]:
        spans = self._waiting.pop(parent_id, [])
        self._count -= len(spans)
        return spans

    def _under(self, parent: trace.SpanContext) -> Context:
        return trace.set_span_in_context(trace.NonRecordingSpan(parent), self._parent)
