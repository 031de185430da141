"""These rules find the commands, hooks and waits for a person that took most of a round's time."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from msgspec import field
from msgspec.structs import replace

from otel_bridge.model import names
from otel_bridge.model.span import Kind, Span
from otel_bridge.model.times import MILLISECOND
from otel_bridge.views.explain.diagnosis import Diagnosis, ExplainRule, SpanAddress, address_of
from otel_bridge.views.explain.labels import group_label, is_usually_quick
from otel_bridge.views.report.figures import Figure, duration_ms
from otel_bridge.views.report.gathering import SpanTree, subject
from otel_bridge.views.report.tools import execution_ms
from otel_bridge.views.text import counted, duration, name_subject


class _Threshold(NamedTuple):
    """Spans count if each is long enough, and together they take a share of their round and add up to enough."""

    each_ms: float
    share_of_round: float
    total_ms: float


# Hooks run around every call, so many short ones matter.
_THRESHOLDS = {
    ExplainRule.SLOW_CALL: _Threshold(each_ms=10_000, share_of_round=0.25, total_ms=45_000),
    ExplainRule.SLOW_HOOK: _Threshold(each_ms=0, share_of_round=0.1, total_ms=10_000),
    ExplainRule.LONG_WAIT: _Threshold(each_ms=60_000, share_of_round=0.25, total_ms=60_000),
}
_ADVICE = {
    ExplainRule.SLOW_CALL: "Make it faster, have the agent run less of it, or run it in the background.",
    ExplainRule.SLOW_HOOK: "Make it faster, narrow its matcher, or let it run asynchronously.",
}
# One run of a command can take many calls, if the agent polls it.
_NOUNS = {ExplainRule.SLOW_CALL: "call", ExplainRule.SLOW_HOOK: "run", ExplainRule.LONG_WAIT: "wait"}
_PERMISSION_ADVICE = "Allow such calls in the agent's settings, or have a hook notify you when it asks."
_QUESTION_ADVICE = "Have a hook notify you when the agent asks."


class Delay(NamedTuple):
    """This is the time of one call, hook or wait."""

    milliseconds: float
    is_estimate: bool
    address: SpanAddress


class DelayAnalysis(msgspec.Struct):
    """Groups the time of calls, hooks and waits by what they run or wait for."""

    total_ms: defaultdict[tuple[ExplainRule, str], float] = field(default_factory=lambda: defaultdict(float))
    _dominant: defaultdict[tuple[ExplainRule, str], list[Delay]] = field(default_factory=lambda: defaultdict(list))

    def add(self, tree: SpanTree, round_ms: float, people_ms: float) -> None:
        groups: defaultdict[tuple[ExplainRule, str], list[Delay]] = defaultdict(list)
        for rule, label, span, figure in _timed_spans(tree):
            self.total_ms[rule, label] += figure.value
            if figure.value >= _THRESHOLDS[rule].each_ms:
                groups[rule, label].append(Delay(figure.value, figure.estimate, address_of(span)))

        for (rule, label), delays in groups.items():
            # A person's lunch must not hide that a command took most of the rest.
            whole_ms = round_ms if rule is ExplainRule.LONG_WAIT else round_ms - people_ms
            if sum(delay.milliseconds for delay in delays) >= whole_ms * _THRESHOLDS[rule].share_of_round:
                self._dominant[rule, label] += delays

    def diagnoses(self) -> Iterator[Diagnosis]:
        for (rule, label), delays in self._dominant.items():
            total_ms = sum(delay.milliseconds for delay in delays)
            if total_ms < _THRESHOLDS[rule].total_ms:
                continue
            delays.sort(key=lambda delay: delay.milliseconds, reverse=True)
            diagnosis = Diagnosis(
                rule,
                _evidence(rule, label, delays, total_ms),
                _ADVICE.get(rule) or (_PERMISSION_ADVICE if label.startswith("permission") else _QUESTION_ADVICE),
                [delay.address for delay in delays],
                time_ms=total_ms,
                time_is_estimate=any(delay.is_estimate for delay in delays),
            )
            if rule is ExplainRule.SLOW_CALL and delays[0].is_estimate:
                diagnosis = _with_doubt(diagnosis, label)
            yield diagnosis


def _with_doubt(slow_call: Diagnosis, label: str) -> Diagnosis:
    """Allow for the waits that a history hides within a call. It is no use telling anyone to make `ls` faster."""
    if is_usually_quick(label):
        evidence = f"{slow_call.evidence} It is usually quick, so the agent probably waited for permission."
        return replace(slow_call, rule=ExplainRule.LONG_WAIT, evidence=evidence, advice=_PERMISSION_ADVICE)
    evidence = f"{slow_call.evidence} That may include a wait for permission, which only live tracing sees."
    return replace(slow_call, evidence=evidence)


def _timed_spans(tree: SpanTree) -> Iterator[tuple[ExplainRule, str, Span, Figure]]:
    """Yield the calls, hooks and waits that held a round up and whose time is known, each with its rule and label."""
    in_background = tree.enclosing(lambda span: span.kind == Kind.AGENT and names.BACKGROUND in span.attributes)
    children: defaultdict[bytes, list[Span]] = defaultdict(list)
    for span in tree.spans.values():
        children[span.parent_id].append(span)

    for span in tree.spans.values():
        if span.span_id in in_background:
            continue
        if span.kind == Kind.TOOL:
            inner = children.get(span.span_id, [])
            delays = [child for child in inner if child.kind in (Kind.WAIT, Kind.HOOK)]
            # The time of a call that runs a subagent or other calls is that of its children.
            if len(delays) == len(inner) and (figure := execution_ms(span, delays)):
                yield ExplainRule.SLOW_CALL, group_label(span), span, figure
        elif span.kind == Kind.HOOK and (figure := duration_ms(span)):
            yield ExplainRule.SLOW_HOOK, name_subject(span), span, figure
        elif span.kind == Kind.WAIT and not span.is_idle and (figure := duration_ms(span)):
            yield ExplainRule.LONG_WAIT, _what_was_awaited(span, tree), span, figure


def _what_was_awaited(wait: Span, tree: SpanTree) -> str:
    awaited = name_subject(wait) or "a person"
    call = tree.spans.get(wait.parent_id)
    if awaited == "permission" and call is not None and call.kind == Kind.TOOL:
        return f"permission for {subject(call, names.TOOL_NAME)}"
    return awaited


def _evidence(rule: ExplainRule, label: str, delays: list[Delay], total_ms: float) -> str:
    total = duration(total_ms * MILLISECOND)
    if rule is ExplainRule.LONG_WAIT:
        sentence = f"The agent waited {total} for {label}"
    elif rule is ExplainRule.SLOW_HOOK:
        sentence = f"The hook `{label}` took {total}"
    else:
        sentence = f"`{label}` took {total}"

    if len(delays) > 1:
        noun = _NOUNS[rule]
        longest = duration(delays[0].milliseconds * MILLISECOND)
        sentence += f" in {counted(len(delays), noun)}; the longest was {longest}"
    return f"{sentence}."
