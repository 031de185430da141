"""The ledger keeps what a session's spans have accounted for, and settles each statement against that."""

import sys
from collections import defaultdict
from typing import Any

import msgspec

from otel_bridge.assembly.builder import AgentRun, ModelCall, SpanBuilder
from otel_bridge.model import ids, names
from otel_bridge.model.span import REMAINDER, Kind, Outcome
from otel_bridge.sources.claude_code.assembly.costs.remainder import ServedModel, remainder_call
from otel_bridge.sources.claude_code.assembly.costs.statements import (
    FamilyStatements,
    Spending,
    Statement,
    model_key,
    read_statement,
)
from otel_bridge.sources.claude_code.assembly.rows import TranscriptRow
from otel_bridge.sources.claude_common.providers import provider_of

# Every checkpoint holds the batches, at about 150 bytes each. Beyond this many, the older half is merged.
_MOST_BATCHES = 100


class _Batch(msgspec.Struct, gc=False):
    """A batch is the calls that one run made to one model. No run outlasts its process, so it lies in one period."""

    model: str
    last_ns: int
    spending: Spending


class _LedgerState(msgspec.Struct, omit_defaults=True):
    """This is all that the ledger needs after a restart. Checkpoints hold these fields."""

    settled: Statement | None = None
    accounted: dict[str, Spending] = {}  # This is the sum over the period of `settled`, up to that statement.
    batches: dict[str, _Batch] = {}  # These are the calls since then, the oldest first.
    served: dict[str, ServedModel] = {}
    unseen_until_ns: int = 0  # Work up to this time was copied from another session, or was not read.
    inheritable: list[Statement] | None = None  # These are the statements of the session that this one is a fork of.
    last_call_ns: int = 0  # The latest call of the main agent ended then, and the remainder joins its round.
    last_round: str = ""


class CostLedger:
    """The ledger hears of every model call of one session, and adds the spans of the remainder."""

    def __init__(self, builder: SpanBuilder, family: FamilyStatements) -> None:
        self._builder = builder
        self._family = family
        self._state = _LedgerState()
        self._pending: Statement | None = None
        self._last_round: AgentRun | None = None
        builder.on_model_call = self._add_call

    @property
    def is_pending(self) -> bool:
        """Say whether a statement waits to be settled."""
        return self._pending is not None

    def read(self, row: TranscriptRow, clock_ns: int) -> Statement | None:
        """Return the statement in a `cost-state` row, unless it says nothing new."""
        statement = read_statement(row, clock_ns)
        latest = self._pending or self._state.settled
        if statement and latest and (statement.has_totals_of(latest) or statement.is_older_than(latest)):
            return None
        return statement

    def hold(self, statement: Statement) -> None:
        """Keep a statement until `settle` is called. The one before it must have been settled."""
        self._pending = statement
        self._family.setdefault(self._builder.session_id, []).append(statement)

    def note_copy(self, original_id: str, time_ns: int) -> None:
        """Note that a response was copied from another session."""
        if original_id != self._builder.session_id and time_ns >= self._state.unseen_until_ns:
            self._state.unseen_until_ns = time_ns
            self._state.inheritable = self._family.get(original_id, [])

    def start_midway(self) -> None:
        """Note that earlier rows were skipped."""
        self._state.unseen_until_ns = sys.maxsize

    def settle(self) -> None:
        """Make the spans for what the held statement has beyond all that was accounted for."""
        statement = self._pending
        if statement is None:
            return
        self._pending = None
        state = self._state
        accounted = self._accounted_for(statement)
        if accounted is None:
            accounted = _copy(statement.by_model)
        else:
            self._match_aliases(statement, accounted)
            for key in statement.by_model:
                self._add_remainder(statement, key, accounted[key])
        state.settled = statement
        state.accounted = dict(accounted)
        state.batches = {}

    def save(self) -> dict[str, Any]:
        return {"costs": msgspec.to_builtins(self._state)}

    def restore(self, saved: dict[str, Any]) -> None:
        if "costs" not in saved:
            # An earlier release wrote this checkpoint, and kept no sums.
            self._state.unseen_until_ns = saved["clock_ns"]
            return
        self._state = msgspec.convert(saved["costs"], _LedgerState)
        if self._state.last_round:
            self._last_round = self._builder.restore_anchor(self._state.last_round).run

    def _add_call(self, run: AgentRun, call: ModelCall) -> None:
        # Claude Code's total leaves out a response that an error cut off.
        if call.usage is None or call.status.outcome is Outcome.ERROR or call.purpose == REMAINDER:
            return
        state = self._state
        key = model_key(call.request_model)
        batch_id = f"{run.span_id.hex()} {key}"
        batch = state.batches.get(batch_id)
        if batch is None:
            if len(state.batches) >= _MOST_BATCHES:
                self._merge_older_batches()
            batch = _Batch(key, call.end_ns, Spending())
            state.batches[batch_id] = batch
            state.served[key] = ServedModel(call.request_model, call.response_model, call.provider)
        batch.last_ns = max(batch.last_ns, call.end_ns)
        batch.spending.add_call(call.usage, call.cost)

        if run.kind is Kind.ROUND and call.end_ns >= state.last_call_ns:
            state.last_call_ns = call.end_ns
            if run is not self._last_round:
                self._last_round = run
                state.last_round = run.anchor.save()

    def _merge_older_batches(self) -> None:
        """Merge the older half by model. A merged batch that straddles the start of a period counts as within it."""
        batches = list(self._state.batches.items())
        half = len(batches) // 2
        merged: dict[str, _Batch] = {}
        for _, batch in batches[:half]:
            total = merged.setdefault(batch.model, _Batch(batch.model, 0, Spending()))
            total.last_ns = max(total.last_ns, batch.last_ns)
            total.spending.add(batch.spending)
        self._state.batches = merged | dict(batches[half:])

    def _accounted_for(self, statement: Statement) -> defaultdict[str, Spending] | None:
        """Sum up the part of a statement that has spans already. Return None if that cannot be known."""
        state = self._state
        if state.settled is not None and state.settled.period_start_ns == statement.period_start_ns:
            accounted = _copy(state.accounted)
        elif inherited := self._inherited_by(statement):
            accounted = _copy(inherited.by_model)
        elif statement.period_start_ns <= state.unseen_until_ns:
            return None
        else:
            accounted = _copy({})
        for batch in state.batches.values():
            if batch.last_ns >= statement.period_start_ns:
                accounted[batch.model].add(batch.spending)
        return accounted

    def _inherited_by(self, statement: Statement) -> Statement | None:
        """Find the last statement that the original of this fork had written when the fork began to work."""
        state = self._state
        candidates = state.inheritable
        if candidates is None:
            # Not every version says in a copied row where it is from.
            others = (each for session_id, each in self._family.items() if session_id != self._builder.session_id)
            candidates = [candidate for statements in others for candidate in statements]
        own_times = (batch.last_ns for batch in state.batches.values() if batch.last_ns > state.unseen_until_ns)
        began_ns = min(own_times, default=sys.maxsize)
        possible = [
            candidate
            for candidate in candidates
            if candidate.period_start_ns == statement.period_start_ns
            and candidate.written_after_ns <= began_ns
            and not statement.is_older_than(candidate)
        ]
        return max(possible, key=lambda candidate: candidate.duration_ms, default=None)

    def _match_aliases(self, statement: Statement, accounted: defaultdict[str, Spending]) -> None:
        """Count the calls of a model that the statement does not name towards the one that lacks the most tokens.

        Claude Code may know a model by an alias, such as a gateway's, and its calls must not come again as a remainder.
        """
        unnamed = [key for key in accounted if key not in statement.by_model] if statement.by_model else []
        for key in sorted(unnamed, key=lambda key: -accounted[key].input):
            alias = max(statement.by_model, key=lambda other: statement.by_model[other].input - accounted[other].input)
            accounted[alias].add(accounted.pop(key))
            if key in self._state.served:
                self._state.served.setdefault(alias, self._state.served[key])

    def _add_remainder(self, statement: Statement, key: str, accounted: Spending) -> None:
        state = self._state
        time_ns = state.last_call_ns or statement.period_start_ns
        served = state.served.get(key) or self._served_like_the_others(statement.model_names[key])
        call = remainder_call(statement, key, accounted, served, time_ns, self._builder.options)
        if call is None or call.usage is None:
            return
        if self._builder.claim(call.span_id):
            self._run_for_remainder(call).add_model_call(call)
        accounted.add_call(call.usage, call.cost)
        if call.attributes and names.COVERED_CALLS in call.attributes:
            accounted.unpriced_calls = 0

    def _served_like_the_others(self, model: str) -> ServedModel:
        """Describe a model that has no recorded call. A session has one provider, which its other calls show."""
        providers = (served.provider for served in self._state.served.values())
        return ServedModel(model, "", next(providers, None) or provider_of("", model, ""))

    def _run_for_remainder(self, call: ModelCall) -> AgentRun:
        """Return a stand-in for the last round, whose totals must not depend on whether it is still open."""
        run = self._last_round
        if run is None:
            return self._builder.closed_run(ids.trace_id(REMAINDER, call.span_id.hex()), b"")
        return self._builder.closed_run(run.trace_id, run.span_id)


def _copy(by_model: dict[str, Spending]) -> defaultdict[str, Spending]:
    return defaultdict(Spending, {key: msgspec.structs.replace(spending) for key, spending in by_model.items()})
