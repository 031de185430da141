"""This module handles compaction, and the other requests that Claude Code makes on its own account."""

from typing import NamedTuple

from otel_bridge.assembly.builder import INTERRUPTED, AgentRun, Compaction, EndStatus
from otel_bridge.model import ids
from otel_bridge.model.span import Outcome, Timing
from otel_bridge.model.times import MILLISECOND, SECOND
from otel_bridge.sources.claude_code.assembly.responses import PendingResponse, response_span_id
from otel_bridge.sources.claude_code.assembly.rounds import Rounds
from otel_bridge.sources.claude_code.assembly.rows import Attachment, CompactMetadata, SideReply, TranscriptRow
from otel_bridge.sources.claude_code.assembly.scope import SessionScope

_COMPACT = "compact"  # This is the purpose of a call that writes the summary for a compaction.
_LONGEST_MS = 1e9  # A compaction that took more than these 11 days is damage.


class _SideRequest(NamedTuple):
    """This is a side request that has had no answer yet."""

    time_ns: int
    model: str


class SideCalls:
    """This pairs side requests with their answers, and holds summaries until their compaction is recorded."""

    def __init__(self, scope: SessionScope, rounds: Rounds) -> None:
        self._scope = scope
        self._rounds = rounds
        self._requests_by_purpose: dict[str, _SideRequest] = {}
        self._summaries: list[PendingResponse] = []

    @property
    def is_idle(self) -> bool:
        """Say whether no compaction is under way."""
        return not self._summaries and _COMPACT not in self._requests_by_purpose

    def add_model_call(self, row: TranscriptRow, attachment: Attachment, time_ns: int) -> None:
        """Take a `model_call` attachment, which holds a request or its answer."""
        purpose = attachment.source if isinstance(attachment.source, str) else "unknown"
        if attachment.sent is not None:
            self._requests_by_purpose[purpose] = _SideRequest(time_ns, attachment.sent.model)
        if attachment.came is not None:
            self._add_reply(row, attachment.came, purpose, time_ns)

    def add_summary(self, response: PendingResponse) -> None:
        """Hold a call that wrote a summary until its compaction is recorded."""
        response.purpose = _COMPACT
        self._summaries.append(response)

    def add_compaction(self, row: TranscriptRow, time_ns: int, run: AgentRun | None) -> None:
        """Take a `compact_boundary` row. Without a run, the compaction is a trace of its own."""
        builder = self._scope.builder
        key = self._scope.id_key(row.uuid, time_ns)
        compaction = Compaction(ids.span_id("compaction", key), time_ns, time_ns, Timing.UNKNOWN)
        if not builder.claim(compaction.span_id):
            return
        metadata = row.compact_metadata or CompactMetadata()
        compaction.trigger = metadata.trigger
        compaction.tokens_before = metadata.pre_tokens
        compaction.tokens_after = metadata.post_tokens
        # The summary is in another file, where it can be stamped a moment after the boundary.
        summaries = self._take_summaries(time_ns + SECOND)
        compaction.model_calls = [response.to_model_call() for response in summaries]
        if metadata.duration_ms is not None and 0 <= metadata.duration_ms < _LONGEST_MS:
            compaction.start_ns = time_ns - int(metadata.duration_ms * MILLISECOND)
            compaction.timing = Timing.MEASURED
        elif any(response.timing is not Timing.UNKNOWN for response in summaries):
            compaction.timing = Timing.INFERRED
        if run is None:
            builder.add_compaction_between_rounds(ids.trace_id("compaction", key), compaction)
        else:
            run.add_compaction(compaction)

    def flush(self, until_ns: int | None = None) -> None:
        """Stop waiting for what was heard of up to a time, or for everything.

        A summary whose compaction never came about still becomes a span, since its tokens were spent.
        """
        for response in self._take_summaries(until_ns):
            self._add_to_current_run(response)
        for purpose, request in list(self._requests_by_purpose.items()):
            if until_ns is None or request.time_ns <= until_ns:
                del self._requests_by_purpose[purpose]

    def _add_reply(self, row: TranscriptRow, reply: SideReply, purpose: str, time_ns: int) -> None:
        request = self._requests_by_purpose.pop(purpose, None)
        key = reply.request_id or ""
        if self._scope.repeated_ids.can_repeat(key, time_ns):
            key = row.uuid or str(time_ns)
        span_id = response_span_id(key)
        if not self._scope.builder.claim(span_id):
            return
        response = PendingResponse(reply.request_id or "", span_id, "", time_ns, time_ns, Timing.UNKNOWN)
        response.purpose = purpose
        response.usage = reply.usage
        response.stop_reason = reply.stop_reason
        if request is not None:
            response.model = request.model
            response.start_ns = min(request.time_ns, time_ns)
            response.timing = Timing.MEASURED
        if reply.is_aborted:
            response.status = INTERRUPTED
        elif reply.usage is None:
            response.status = EndStatus(Outcome.ERROR, "api_error")
        if purpose == _COMPACT:
            self.add_summary(response)
        else:
            self._add_to_current_run(response)

    def _add_to_current_run(self, response: PendingResponse) -> None:
        run = self._rounds.current or self._rounds.warmup_at(response.end_ns)
        run.add_model_call(response.to_model_call())

    def _take_summaries(self, until_ns: int | None) -> list[PendingResponse]:
        """Take the summaries that were complete by a time, or all of them if it is None."""
        taken = []
        later = []
        for response in self._summaries:
            if until_ns is None or response.end_ns <= until_ns:
                taken.append(response)
            else:
                later.append(response)
        self._summaries = later
        return taken
