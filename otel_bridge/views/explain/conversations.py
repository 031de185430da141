"""This module follows the context of each conversation, and finds the cache breaks and large results in it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from msgspec import field

from otel_bridge.assembly.assembler import Options
from otel_bridge.model import names
from otel_bridge.model.span import Kind, Span
from otel_bridge.model.times import MILLISECOND
from otel_bridge.model.usage import Usage
from otel_bridge.views.explain.diagnosis import Diagnosis, ExplainRule, SpanAddress, address_of
from otel_bridge.views.explain.labels import call_label
from otel_bridge.views.report.gathering import SpanTree, subject
from otel_bridge.views.text import compact, counted, duration

_BYTES_PER_TOKEN = 4
# A source file of a thousand lines has about this many tokens. Reading less is ordinary work.
_LARGE_RESULT_TOKENS = 10_000
_FEWEST_LATER_CALLS = 5
_FEWEST_CARRIED_TOKENS = 150_000
_SMALLEST_SAME_CONTEXT = 0.8  # A context that has shrunk below this share no longer holds the old results.

_ADVICE_BY_CAUSE = {
    "idle": "Answer within the cache's lifetime, or compact or start a new session before a long pause.",
    "model_change": "Each model has its own cache, so change the model at the start of a session.",
    "unknown": "Look for what changed early in the context, such as the tools, the mode or the project's instructions.",
}


class ContextPoint(NamedTuple):
    """This is the size of the context at one model call."""

    tokens: int
    follows_compaction: bool
    is_cache_break: bool


class _LargeResult(msgspec.Struct):
    """This is a result that is in the context, and what it has cost so far."""

    address: SpanAddress
    label: str
    size_bytes: int
    tokens: int = 0  # This stays 0 until the next model call shows how much the context grew.
    later_calls: int = 0
    cost_usd: float | None = None


class _Conversation(msgspec.Struct):
    """This is the main conversation of a session, or one run of a subagent."""

    points: list[ContextPoint] = field(default_factory=list)
    carried: list[_LargeResult] = field(default_factory=list)
    was_compacted: bool = False


class ContextAnalysis:
    """Takes the rounds of each session in their order."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._sessions: defaultdict[str, _Conversation] = defaultdict(_Conversation)
        self._large_results: list[_LargeResult] = []
        self._cache_breaks: list[Diagnosis] = []

    def add(self, tree: SpanTree, session: str) -> None:
        subagent_of = tree.enclosing(lambda span: span.kind == Kind.AGENT)
        subagents: defaultdict[bytes, _Conversation] = defaultdict(_Conversation)
        # A result enters the context when its call ends, and a request sends it when that begins.
        for span in sorted(tree.spans.values(), key=_time_in_context):
            kind = span.kind
            if kind not in (Kind.MODEL, Kind.TOOL, Kind.COMPACTION):
                continue
            subagent = subagent_of.get(span.span_id)
            conversation = self._sessions[session] if subagent is None else subagents[subagent]
            if kind == Kind.COMPACTION:
                conversation.was_compacted = True
            elif kind == Kind.TOOL:
                self._add_result(span, conversation)
            elif _is_step_of_conversation(span, tree):
                self._add_model_call(span, conversation)

    def growth_of(self, session: str) -> list[ContextPoint]:
        """Return the context of a session's main conversation at each of its model calls."""
        return self._sessions[session].points

    def diagnoses(self) -> Iterator[Diagnosis]:
        yield from self._cache_breaks
        for result in self._large_results:
            carried_tokens = result.tokens * result.later_calls
            is_large = result.tokens >= _LARGE_RESULT_TOKENS
            if is_large and result.later_calls >= _FEWEST_LATER_CALLS and carried_tokens >= _FEWEST_CARRIED_TOKENS:
                yield _large_result_diagnosis(result)

    def _add_result(self, call: Span, conversation: _Conversation) -> None:
        size_bytes = int(call.number(names.RESULT_BYTES) or 0)
        if size_bytes >= _LARGE_RESULT_TOKENS * _BYTES_PER_TOKEN:
            result = _LargeResult(address_of(call), call_label(call), size_bytes)
            conversation.carried.append(result)
            self._large_results.append(result)

    def _add_model_call(self, call: Span, conversation: _Conversation) -> None:
        tokens = int(call.number(names.INPUT_TOKENS) or 0)
        tokens_before = conversation.points[-1].tokens if conversation.points else 0
        if conversation.was_compacted or tokens < tokens_before * _SMALLEST_SAME_CONTEXT:
            conversation.carried = []

        growth = max(tokens - tokens_before, 0)
        for result in conversation.carried:
            if not result.later_calls:
                # An image has many bytes and few tokens, and an agent may cut a result before it sends it.
                result.tokens = min(result.size_bytes // _BYTES_PER_TOKEN, growth)
                growth -= result.tokens
            self._charge(result, call)

        is_cache_break = names.CACHE_LOST_TOKENS in call.attributes
        conversation.points.append(ContextPoint(tokens, conversation.was_compacted, is_cache_break))
        conversation.was_compacted = False
        if is_cache_break:
            self._cache_breaks.append(_cache_break_diagnosis(call))

    def _charge(self, result: _LargeResult, call: Span) -> None:
        """Count one more call that carried a result. The first writes it to the cache, and later ones read it."""
        usage = Usage(input=result.tokens, is_sum=True)
        if result.later_calls and names.CACHE_READ_TOKENS in call.attributes:
            usage.cache_read = result.tokens
        elif names.CACHE_CREATION_TOKENS in call.attributes:
            usage.cache_write = result.tokens
        result.later_calls += 1

        model = subject(call, names.RESPONSE_MODEL, names.REQUEST_MODEL)
        cost = self._options.cost_of(usage, model, call.end_ns, str(call.attributes.get(names.PROVIDER, "")))
        if cost is not None:
            result.cost_usd = (result.cost_usd or 0) + cost.usd


def _time_in_context(span: Span) -> tuple[int, bool]:
    if span.kind == Kind.MODEL:
        return span.start_ns, True
    return span.end_ns, False


def _is_step_of_conversation(call: Span, tree: SpanTree) -> bool:
    """Tell a model call of the conversation from one that serves a title, a compaction or another call."""
    if names.PURPOSE in call.attributes or not call.number(names.INPUT_TOKENS):
        return False
    parent = tree.spans.get(call.parent_id)
    return parent is None or parent.kind not in (Kind.MODEL, Kind.COMPACTION, Kind.TOOL, Kind.WARMUP)


def _cache_break_diagnosis(call: Span) -> Diagnosis:
    tokens = int(call.number(names.CACHE_LOST_TOKENS) or 0)
    cause = str(call.attributes.get(names.CACHE_BREAK_CAUSE))
    idle_ms = call.number(names.CACHE_IDLE_MS)
    evidence = f"A model call paid again for {compact(tokens)} tokens that had been cached"
    if cause == "idle" and idle_ms is not None:
        evidence += f", probably because the cache expired in a pause of {duration(idle_ms * MILLISECOND)}."
    elif cause == "model_change":
        evidence += f", because the model changed to {subject(call, names.RESPONSE_MODEL, names.REQUEST_MODEL)}."
    else:
        evidence += ", for a reason that the spans do not show."
    advice = _ADVICE_BY_CAUSE.get(cause, _ADVICE_BY_CAUSE["unknown"])
    cost_usd = call.number(names.CACHE_EXTRA_COST)
    return Diagnosis(ExplainRule.CACHE_BREAK, evidence, advice, [address_of(call)], tokens=tokens, cost_usd=cost_usd)


def _large_result_diagnosis(result: _LargeResult) -> Diagnosis:
    return Diagnosis(
        ExplainRule.LARGE_RESULT,
        f"{result.label} returned about {compact(result.tokens)} tokens, "
        f"which were sent with {counted(result.later_calls, 'later model call')}.",
        "Ask for less of it, or have a subagent read it, or compact once it has served.",
        [result.address],
        tokens=result.tokens * result.later_calls,
        cost_usd=result.cost_usd,
        cost_is_estimate=True,
    )
