"""A replay emits finished span records through the host's TracerProvider, which gives them ids of its own.

A source gives out children before their parents, but the OpenTelemetry API needs a parent first. So a record waits
until its parent has been emitted. One whose parent never comes goes under the root, marked as a guess.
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

# Both limits keep a server's memory bounded. The largest real round that we have seen has 468 spans.
_MAX_WAITING_SPANS = 10_000
_REMEMBERED_SPANS = 10_000


class Replayer:
    """A replayer lives as long as the program, and remembers recent spans so that later traces can link to them.

    `policy` is the one that a pipeline must apply to every record before a replay gets it.
    """

    def __init__(self, policy: ContentPolicy, tracer_provider: trace.TracerProvider | None = None) -> None:
        self.policy = policy
        self.tracer = trace.get_tracer(SCOPE_NAME, __version__, tracer_provider)
        self.link_targets: Recent[bytes, trace.SpanContext] = Recent(_REMEMBERED_SPANS)

    def begin(
        self, parent: Context | None = None, root: trace.Span | None = None, root_id: bytes | None = None
    ) -> "Replay":
        """Begin a replay for one stream of records. Its roots go under `parent`, or else each starts a trace.

        `root` is a span that the caller has started. It takes on the name, attributes and end of the first root record.
        If that record's id is known, give it as `root_id`: its children then go out at once, not at its end.
        """
        return Replay(self, Context() if parent is None else parent, root, root_id)


class Replay:
    """A replay emits one stream of records, for one thread at a time."""

    def __init__(self, replayer: Replayer, parent: Context, root: trace.Span | None, root_id: bytes | None) -> None:
        self._replayer = replayer
        self._parent = parent
        # This span has been started, and waits for the root record that describes and ends it.
        self._open_root = root
        self._open_root_start_ns = time.time_ns()
        # The caller's root is kept apart from the other parents, because a long run would push it out of their table.
        self._root_id = root_id
        self._root_context = None if root is None else root.get_span_context()
        self._parents: Recent[bytes, trace.SpanContext] = Recent(_REMEMBERED_SPANS)
        self._waiting_by_parent: dict[bytes, list[Span]] = {}
        self._waiting_count = 0

    def write(self, records: Iterable[Span]) -> None:
        """Emit each record as soon as its parent has been emitted. The records must have passed the content policy."""
        for record in records:
            if record.is_root:
                self._emit_tree(record, self._parent, self._take_open_root())
            elif parent := self._find_parent(record):
                self._emit_tree(record, self._context_under(parent))
            else:
                self._wait_for_parent(record)

    def close(self) -> None:
        """Emit what still waits, and end the open root if no record did."""
        self._emit_orphans()
        root = self._take_open_root()
        if root is not None:
            root.end()

    def _take_open_root(self) -> trace.Span | None:
        root = self._open_root
        self._open_root = None
        return root

    def _find_parent(self, record: Span) -> trace.SpanContext | None:
        if record.parent_id == self._root_id:
            return self._root_context
        return self._parents.get(record.parent_id)

    def _wait_for_parent(self, record: Span) -> None:
        self._waiting_by_parent.setdefault(record.parent_id, []).append(record)
        self._waiting_count += 1
        if self._waiting_count > _MAX_WAITING_SPANS:
            self._emit_orphans()

    def _take_children(self, parent_id: bytes) -> list[Span]:
        children = self._waiting_by_parent.pop(parent_id, [])
        self._waiting_count -= len(children)
        return children

    def _emit_orphans(self) -> None:
        """Put every record whose parent has not come under the root, and say that its place there is a guess."""
        waiting = [record for children in self._waiting_by_parent.values() for record in children]
        if not waiting:
            return

        if self._open_root is None:
            start_ns = clamp_time(min(record.start_ns for record in waiting))
            self._open_root = self._replayer.tracer.start_span("incomplete", self._parent, start_time=start_ns)
            self._open_root_start_ns = start_ns
        under_root = self._context_under(self._open_root.get_span_context())

        # The missing parents go first. A record whose parent is waiting too then comes out under that parent.
        waiting_ids = {record.span_id for record in waiting}
        for parent_id in sorted(self._waiting_by_parent, key=lambda span_id: span_id in waiting_ids):
            for record in self._take_children(parent_id):
                record.attributes[names.MATCH] = GUESS
                self._emit_tree(record, under_root)

    def _emit_tree(self, top: Span, top_parent: Context, open_root: trace.Span | None = None) -> None:
        """Emit a record and all that waits below it. With an `open_root`, that span stands for the record itself."""
        if open_root is not None:
            open_root.update_name(top.name)
            open_root.set_attributes(without_enums(top.attributes))
            top.end_ns = max(top.end_ns, self._open_root_start_ns)

        started: list[tuple[Span, trace.Span]] = []
        stack = [(top, top_parent)]  # A tree may be deeper than Python's own stack.
        try:
            while stack:
                record, parent = stack.pop()
                span = open_root if record is top and open_root is not None else self._start_span(record, parent)
                started.append((record, span))

                span_context = span.get_span_context()
                self._parents[record.span_id] = span_context
                self._replayer.link_targets[record.span_id] = span_context
                for child in reversed(self._take_children(record.span_id)):
                    stack.append((child, self._context_under(span_context)))
        finally:
            for record, span in reversed(started):
                self._end_span(record, span)

    def _start_span(self, record: Span, parent: Context) -> trace.Span:
        return self._replayer.tracer.start_span(
            record.name,
            parent,
            kind=trace.SpanKind.CLIENT if record.kind == Kind.MODEL else trace.SpanKind.INTERNAL,
            attributes=without_enums(record.attributes),
            start_time=clamp_time(record.start_ns),
        )

    def _end_span(self, record: Span, span: trace.Span) -> None:
        for event in record.events:
            name = self._replayer.policy.label(event.name)
            span.add_event(name, without_enums(event.attributes), clamp_time(event.time_ns))

        for link in record.links:
            # A derived id means nothing to the backend, so there is no link to a span that was not emitted here.
            if target := self._replayer.link_targets.get(link.span_id):
                span.add_link(target, {names.LINK_REASON: link.reason})

        if record.failed:
            span.set_status(trace.StatusCode.ERROR, record.error or None)
        span.end(clamp_time(record.end_ns))

    def _context_under(self, parent: trace.SpanContext) -> Context:
        return trace.set_span_in_context(trace.NonRecordingSpan(parent), self._parent)
