"""Turns the events of a round, alone or in pairs, into what the span builder takes."""

from dataclasses import dataclass

from otel_bridge.assembly.builder import SUCCESS, UNFINISHED, AgentRun, EndStatus, Operation
from otel_bridge.assembly.turns import conversation, timing_without_end
from otel_bridge.model import names
from otel_bridge.model.findings import Rule
from otel_bridge.model.span import GUESS, Attributes, Kind, Outcome, Timing
from otel_bridge.sources.claude_mpm.assembly.events import LocatedEvent, MpmEvent, MpmEventType

_TIMINGS_BY_CERTAINTY = (Timing.UNKNOWN, Timing.INFERRED, Timing.MEASURED)


@dataclass(slots=True, eq=False)
class MpmRound:
    """Holds a round or a warm-up. Once it is closed, it is only a place for late work."""

    run: AgentRun
    start: LocatedEvent | None = None  # This is the event that opened the round, and None once it is closed.
    reply: MpmEvent | None = None

    @property
    def is_open(self) -> bool:
        return self.start is not None

    @property
    def is_warmup(self) -> bool:
        return self.run.kind is Kind.WARMUP

    def report(self, rule: Rule, at: LocatedEvent, message: str) -> None:
        self.run.builder.out.report(rule, at.location, message)

    def extend_to(self, time_ns: int) -> None:
        self.run.end_ns = max(self.run.end_ns, time_ns)

    def note_context(self, event: MpmEvent) -> None:
        """Take the project and the branch from the first event that states them."""
        self.run.attributes = event.context | self.run.attributes

    def operation(self, kind: Kind, start: MpmEvent | None, end: MpmEvent | None) -> Operation:
        """Describe the work between two events, of which one may be missing."""
        first = start or end
        assert first is not None
        end_ns = self.run.end_ns if end is None else end.time_ns
        operation = Operation(first.span_id(kind), first.time_ns, end_ns, Timing.UNKNOWN, UNFINISHED)
        operation.summary = first.summary
        attributes: Attributes = {}
        if end is not None:
            operation.status = EndStatus(end.outcome, end.error_type, end.error)
            attributes |= end.attributes
            if start is not None:
                if end.time_ns >= start.time_ns:
                    operation.timing = _least_certain(start.timing, end.timing)
            elif end.duration_ns is not None:
                operation.start_ns = end.time_ns - end.duration_ns
                # A hook times its whole run. The stated duration of a call leaves out any wait for permission.
                timing_of_duration = Timing.MEASURED if kind is Kind.HOOK else Timing.INFERRED
                operation.timing = _least_certain(end.timing, timing_of_duration)
        if start is not None:
            attributes.pop(names.CORRELATION_ID, None)  # An end can carry the id of another call.
            attributes |= start.attributes
        operation.attributes = attributes
        return operation

    def add_hook_run(self, hook: MpmEvent) -> None:
        self.run.add_operation(Kind.HOOK, hook.name, self.operation(Kind.HOOK, None, hook))

    def add_late_response(self, response: MpmEvent) -> None:
        """Make a span of a response that came after the round's own span had gone out."""
        span = self.run.add_operation(Kind.MESSAGE, "", self.operation(Kind.MESSAGE, None, response))
        span.content = conversation(None, response.text)

    def finish(self, stop: MpmEvent | None) -> None:
        """Make the span of an open round. Without a stop, its response says how it ended."""
        start = self.start
        assert start is not None
        first = start.event
        last = stop or self.reply
        if last is not None:
            status = EndStatus(last.outcome, last.error_type)
        else:
            status = SUCCESS if self.is_warmup else UNFINISHED
        timing = _least_certain(first.timing, (last or first).timing)
        if status.outcome is Outcome.UNFINISHED:
            self.report(Rule.START_WITHOUT_END, start, "the round that starts here never ended")
            timing = _least_certain(timing, timing_without_end(first.time_ns, self.run.end_ns))

        if self.is_warmup:
            # The run of a hook is stamped at its end.
            self.run.start_ns -= first.duration_ns or 0
        else:
            self._add_conversation(first, stop)
            if stop is not None:
                status = EndStatus(status.outcome, status.error_type, stop.error)
            if first.type not in (MpmEventType.PROMPT, MpmEventType.HOOK):
                timing = Timing.UNKNOWN  # The round's real start was not posted.
        self.run.finish(self.run.end_ns, status, timing)
        self.start = None
        self.reply = None

    def _add_conversation(self, first: MpmEvent, stop: MpmEvent | None) -> None:
        run = self.run
        reply = self.reply
        if reply is not None:
            run.reply = reply.text
            run.attributes[names.RESPONSE_LENGTH] = reply.attributes[names.RESPONSE_LENGTH]
        elif stop is not None:
            run.reply = stop.text
        if first.type is not MpmEventType.PROMPT:
            return
        # The event may hold only a preview of the prompt, so its length and its text are given apart.
        run.add_prompt(None, first.time_ns, length=first.attributes[names.PROMPT_LENGTH])
        run.summary = first.summary
        if names.CORRELATION_ID in first.attributes:
            run.attributes[names.CORRELATION_ID] = first.attributes[names.CORRELATION_ID]
        if first.text:
            run.prompts.append(first.text)
        if reply is not None and (not first.correlation_id or reply.correlation_id != first.correlation_id):
            run.attributes[names.MATCH] = GUESS


def _least_certain(*timings: Timing) -> Timing:
    return min(timings, key=_TIMINGS_BY_CERTAINTY.index)
