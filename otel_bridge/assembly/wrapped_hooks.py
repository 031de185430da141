"""This module makes the spans of the user's own hooks, which `otel-bridge wrap` or a decorator has timed.

The record of a hook run arrives through the spool, often before the agent has written down the call or the prompt that
set it off. `PendingHookRuns` holds it until the source can name that parent.
"""

import re
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from otel_bridge.assembly.builder import AgentRun, Anchor, EndStatus, Operation
from otel_bridge.assembly.hook_verdicts import REFUSALS, hook_attributes, hook_status, verdict_of
from otel_bridge.model import ids, names
from otel_bridge.model.span import Kind, Outcome, Span, SpanEvent, Timing
from otel_bridge.model.times import SECOND
from otel_bridge.privacy.content_names import content_among

# A blocking hook can hold back the record that it belongs to until it ends. That record follows within about a second.
PARENT_TIMEOUT = 10 * SECOND

_SPAN_ID = re.compile(r"[0-9a-f]{16}")

Cause = TypeVar("Cause")


class InnerSpan(msgspec.Struct, omit_defaults=True):
    """This is a span that was made inside a decorated hook. Its ids are in hex."""

    span_id: str
    parent_id: str
    name: str
    start_ns: int
    end_ns: int
    attributes: dict[str, Any] = {}
    events: list[tuple[str, int, dict[str, Any]]] = []
    error: str = ""


class HookRun(msgspec.Struct, omit_defaults=True):
    """This is the record of one run of a user's hook, as journals hold it. The run began at the time of its event."""

    name: str
    end_ns: int
    span_id: str = ""
    exit_code: int | None = None
    verdict: str = ""
    reason: str = ""
    spans: list[InnerSpan] = []

    @property
    def decision(self) -> str:
        """Return the recorded verdict, or else the one that the exit code implies."""
        if self.verdict:
            return self.verdict
        verdict, _ = verdict_of(self.exit_code or 0, b"")
        return verdict

    @property
    def refuses(self) -> bool:
        """Say whether the hook kept the agent from doing what it was about to do."""
        return self.decision in REFUSALS


class HookInvocation(NamedTuple):
    """This is a hook run together with the name and the time of the agent's event that started it."""

    event_name: str
    start_ns: int
    run: HookRun


class PendingHookRuns(Generic[Cause]):
    """This holds hook runs until their parents are known, and then makes their spans.

    A cause is whatever the source needs to find a parent, such as the hook's payload. `find_parent` returns None while
    the parent has not been read. After `PARENT_TIMEOUT`, `guess_parent` decides, and the span is marked as a guess.
    """

    def __init__(
        self,
        find_parent: Callable[[Cause, HookInvocation], Anchor | None],
        guess_parent: Callable[[Cause, HookInvocation], Anchor],
    ) -> None:
        self._find_parent = find_parent
        self._guess_parent = guess_parent
        self._pending: list[tuple[Cause, HookInvocation]] = []

    @property
    def deadline_ns(self) -> int | None:
        """Return when `place` will next have to guess, or None if nothing is pending."""
        return min((hook.run.end_ns + PARENT_TIMEOUT for _, hook in self._pending), default=None)

    def add(self, cause: Cause, hook: HookInvocation) -> None:
        self._pending.append((cause, hook))

    def place(self, now_ns: int) -> None:
        """Make the spans of the runs whose parent is known, and of those that have waited long enough."""
        if self._pending:
            self._place(lambda hook: now_ns >= hook.run.end_ns + PARENT_TIMEOUT)

    def place_known(self) -> None:
        """Make the spans of the runs whose parent is known, and guess nothing."""
        self._place(lambda hook: False)

    def place_all(self) -> None:
        """Make the spans of all runs, because no more input will come."""
        self._place(lambda hook: True)

    def _place(self, is_overdue: Callable[[HookInvocation], bool]) -> None:
        pending = self._pending
        self._pending = []
        for cause, hook in pending:
            if parent := self._find_parent(cause, hook):
                add_hook_span(parent, hook)
            elif is_overdue(hook):
                add_hook_span(self._guess_parent(cause, hook), hook, is_guess=True)
            else:
                self._pending.append((cause, hook))


def add_hook_span(parent: Anchor, hook: HookInvocation, *, is_guess: bool = False) -> None:
    """Make the span of a hook run and those inside it, unless they were made before."""
    builder = parent.run.builder
    run = hook.run
    # A wrapper chooses the id itself, so that it can hand it to the hook in TRACEPARENT.
    span_id = _parse_span_id(run.span_id) or ids.span_id("hook", builder.session_id, run.name, str(hook.start_ns))
    if not builder.claim(span_id):
        return
    _add_inner_spans(parent.run, span_id, run.spans)
    operation = Operation(
        span_id,
        hook.start_ns,
        run.end_ns,
        timing=Timing.MEASURED,
        status=hook_status(run.decision),
        parent_id=parent.span_id,
        is_guess=is_guess,
        summary=run.reason,
        attributes=hook_attributes(hook.event_name, run.decision, run.exit_code),
    )
    parent.run.add_operation(Kind.HOOK, run.name, operation)


def finish_blocked_round(blocked: AgentRun, prompt: str, hook: HookInvocation, prompt_length: int = 0) -> None:
    """Fill in and finish the round of a prompt that a hook blocked, of which the agent keeps no record."""
    blocked.add_prompt(prompt, hook.start_ns, length=prompt_length)
    add_hook_span(blocked.anchor, hook)
    blocked.finish(hook.run.end_ns, EndStatus(Outcome.DENIED))


def _add_inner_spans(run: AgentRun, hook_span_id: bytes, inner_spans: list[InnerSpan]) -> None:
    """Pass on the spans that the hook's own tracer made. Those without a recorded parent go under the hook."""
    builder = run.builder
    recorded_ids = {inner.span_id for inner in inner_spans}
    for inner in inner_spans:
        span_id = _parse_span_id(inner.span_id)
        if not span_id or not builder.claim(span_id):
            continue
        parent_id = hook_span_id
        if inner.parent_id in recorded_ids:
            parent_id = _parse_span_id(inner.parent_id) or hook_span_id
        attributes = inner.attributes | {names.SESSION_ID: builder.session_id}
        end_ns = max(inner.start_ns, inner.end_ns)
        span = Span(b"", span_id, parent_id, inner.name, inner.start_ns, end_ns, attributes, builder.service)
        # The user's text moves to where the content policy looks for it.
        span.content = {name: attributes.pop(name) for name in sorted(content_among(attributes))}
        span.events = [SpanEvent(*event) for event in inner.events]
        span.error = inner.error
        run.emit(span)


def _parse_span_id(text: str) -> bytes:
    """Return the span id that is written in hex, or nothing if it is not a valid one."""
    if _SPAN_ID.fullmatch(text) and int(text, 16):
        return bytes.fromhex(text)
    return b""
