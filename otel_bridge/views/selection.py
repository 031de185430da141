"""This module chooses the traces to show while spans stream by, and forgets the others."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from otel_bridge.model import names
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import Kind, Span
from otel_bridge.views.traces import Trace

# A background agent can make a finished trace match after all. It reports within a few rounds, so this many traces
# are ample, and a search through a whole history does not keep that history in memory.
_UNMATCHED_TRACES_KEPT = 200


@dataclass(frozen=True, slots=True)
class Criteria:
    """The criteria say which traces the user asked for. The beginning of an id is enough."""

    last: int | None = None
    session: str = ""
    trace: str = ""
    call: str = ""
    failed: bool = False

    @property
    def names_an_id(self) -> bool:
        """This is true if a particular session, trace or call is asked for."""
        return bool(self.session or self.trace or self.call)

    def is_named_call(self, span: Span) -> bool:
        """Tell whether `call` is given, and names this span."""
        return bool(self.call) and self.matches(span)

    def admits(self, span: Span) -> bool:
        """Tell whether the span may belong to a wanted trace. Any other span can be dropped at once."""
        if self.session and span.session and not span.session.startswith(self.session):
            return False
        return not self.trace or span.trace_id.hex().startswith(self.trace.lower())

    def matches(self, span: Span) -> bool:
        """Tell whether an admitted span is reason enough to show its trace."""
        if self.failed and not span.failed:
            return False
        if self.call:
            call_id = str(span.attributes.get(names.TOOL_CALL_ID, ""))
            return call_id.startswith(self.call) or span.span_id.hex() == self.call.lower()
        if self.session:
            return names.SESSION_ID in span.attributes or names.CONVERSATION_ID in span.attributes
        return True


class _Rank(NamedTuple):
    """Under `--last`, the traces of the highest rank stay. Any real work ranks above a warm-up."""

    is_real_work: bool
    start_ns: int


class Selection:
    """A selection collects the traces that match its criteria.

    A trace is open until its root arrives. It is then either chosen or unmatched. A late span can still turn an
    unmatched trace into a chosen one. Under `--last`, a chosen trace is dropped once enough newer ones are chosen.
    """

    def __init__(self, criteria: Criteria) -> None:
        self._criteria = criteria
        # The key of each table is the trace id.
        self._open: dict[bytes, Trace] = {}
        self._unmatched: Recent[bytes, Trace] = Recent(_UNMATCHED_TRACES_KEPT)
        self._chosen: dict[bytes, Trace] = {}
        self._ranks: dict[bytes, _Rank] = {}  # Each chosen trace has one.
        self._dropped: set[bytes] = set()

    def add(self, spans: Iterable[Span]) -> None:
        """Put each span into its trace, and decide about the traces whose root has arrived."""
        undecided: dict[bytes, Trace] = {}
        for span in spans:
            trace_id = span.trace_id
            if trace_id in self._dropped or not self._criteria.admits(span):
                continue

            if trace_id in self._chosen:
                trace = self._chosen[trace_id]
            elif unmatched := self._unmatched.get(trace_id):
                trace = unmatched
                undecided[trace_id] = trace
            else:
                trace = self._open.setdefault(trace_id, Trace())
                if not span.parent_id:
                    undecided[trace_id] = trace
            trace.spans[span.span_id] = span
        self._decide(undecided)

    def finish_open(self) -> None:
        """Decide about the open traces, since no more of their spans will come.

        A round that joins its caller's trace stays open until then, because that trace's root is not in the input.
        """
        self._decide(dict(self._open))

    def is_complete_from(self, time_ns: int) -> bool:
        """Tell whether no trace that began before `time_ns` could still be chosen."""
        if len(self._chosen) != self._criteria.last:
            return False
        return min(self._ranks.values()) >= _Rank(is_real_work=True, start_ns=time_ns)

    def traces(self) -> list[Trace]:
        """Return the chosen traces, oldest first."""
        trace_ids = sorted(self._ranks, key=lambda trace_id: self._ranks[trace_id].start_ns)
        return [self._chosen[trace_id] for trace_id in trace_ids]

    def _decide(self, traces: dict[bytes, Trace]) -> None:
        for trace_id, trace in traces.items():
            self._open.pop(trace_id, None)
            if any(self._criteria.matches(span) for span in trace.spans.values()):
                self._choose(trace_id, trace)
            else:
                self._unmatched[trace_id] = trace
        self._drop_surplus()

    def _choose(self, trace_id: bytes, trace: Trace) -> None:
        root = trace.root
        self._unmatched.pop(trace_id)
        self._chosen[trace_id] = trace
        self._ranks[trace_id] = _Rank(root.kind != Kind.WARMUP, root.start_ns)

    def _drop_surplus(self) -> None:
        last = self._criteria.last
        if last is None:
            return
        highest_first = sorted(self._ranks, key=lambda trace_id: self._ranks[trace_id], reverse=True)
        for trace_id in highest_first[last:]:
            del self._chosen[trace_id]
            del self._ranks[trace_id]
            self._dropped.add(trace_id)
