"""Compaction, and the other requests that Claude Code makes on its own account and keeps a record of."""

from collections.abc import Callable

from otel_bridge.assembly.turns import previous_round
from otel_bridge.model import ids, names
from otel_bridge.model.span import Kind, Outcome, Span, Timing
from otel_bridge.model.times import MILLISECOND, SECOND
from otel_bridge.sources.claude_code.assembly.calls import Ending
from otel_bridge.sources.claude_code.assembly.responses import Response, response_span_id
from otel_bridge.sources.claude_code.assembly.rows import Attachment, Compaction, TranscriptRow
from otel_bridge.sources.claude_code.assembly.runs import Run
from otel_bridge.sources.claude_code.assembly.scope import SERVICE, Scope
from otel_bridge.sources.claude_code.assembly.thread import INTERRUPTED


class SideCalls:
    def __init__(self, scope: Scope, host: Callable[[int], Run]) -> None:
        self.scope = scope
        self._host = host
        self._sent: dict[str, tuple[int, str]] = {}  # by purpose: when, and to which model
        self._summaries: list[Response] = []  # waiting for their compaction

    @property
    def idle(self) -> bool:
        return not self._summaries and "compact" not in self._sent

    def model_call(self, row: TranscriptRow, attachment: Attachment, time_ns: int) -> None:
        purpose = attachment.source if isinstance(attachment.source, str) else "unknown"
        if attachment.sent is not None:
            self._sent[purpose] = (time_ns, attachment.sent.model)
        reply = attachment.came
        if reply is None:
            return
        sent = self._sent.pop(purpose, None)
        start_ns, model = sent or (time_ns, "")
        span_id = response_span_id(reply.request_id or row.uuid or str(time_ns))
        if not self.scope.is_new(span_id):
            return
        response = Response(reply.request_id or "", span_id, model, min(start_ns, time_ns), time_ns, sent is not None)
        response.usage = reply.usage
        response.stop_reason = reply.stop_reason
        response.attributes = {names.PURPOSE: purpose}
        if reply.is_aborted:
            response.ending = INTERRUPTED
        elif reply.usage is None:
            response.ending = Ending(Outcome.ERROR, "api_error")
        if purpose == "compact":
            self.add_summary(response)
        else:
            run = self._host(time_ns)
            response.finish(run, run.span_id)

    def add_summary(self, response: Response) -> None:
        response.attributes = {names.PURPOSE: "compact"}
        self._summaries.append(response)

    def compaction(self, row: TranscriptRow, time_ns: int, run: Run | None, previous: Run | None) -> None:
        """A child of `run`. Between rounds it is a trace of its own, since it belongs to neither."""
        key = row.uuid or f"{self.scope.session_id} {time_ns}"
        span_id = ids.span_id("compaction", key)
        if not self.scope.is_new(span_id):
            return
        facts = row.compact_metadata or Compaction()
        summaries = [response for response in self._summaries if response.end_ns <= time_ns + SECOND]
        self._summaries = [response for response in self._summaries if response not in summaries]
        start_ns = time_ns
        timing = Timing.UNKNOWN
        if facts.duration_ms is not None and 0 <= facts.duration_ms < 1e9:
            start_ns = time_ns - int(facts.duration_ms * MILLISECOND)
            timing = Timing.MEASURED
        elif summaries:
            timing = Timing.INFERRED
        start_ns = min([start_ns, *(response.start_ns for response in summaries)])
        attributes = self.scope.attributes(Kind.COMPACTION, Outcome.OK, timing)
        for name, value in (
            (names.TRIGGER, facts.trigger),
            (names.TOKENS_BEFORE, facts.pre_tokens),
            (names.TOKENS_AFTER, facts.post_tokens),
        ):
            if value is not None:
                attributes[name] = value
        span = Span(b"", span_id, run.span_id if run else b"", "compaction", start_ns, time_ns, attributes, SERVICE)
        host = run or Run(self.scope, Kind.COMPACTION, span_id, start_ns, ids.trace_id("compaction", key))
        for response in summaries:
            response.finish(host, span_id)
        if run is None:
            host.totals.describe(attributes)
            span.links = [previous_round(previous.trace_id, previous.span_id)] if previous else []
        host.emit(span)

    def flush(self, before_ns: int = 2**63) -> None:
        """Emit the calls whose compaction never came about. Their tokens were spent all the same."""
        for response in [response for response in self._summaries if response.end_ns < before_ns]:
            self._summaries.remove(response)
            run = self._host(response.end_ns)
            response.finish(run, run.span_id)
        self._sent = {purpose: sent for purpose, sent in self._sent.items() if sent[0] >= before_ns}
