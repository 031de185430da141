"""These rules find work that a round did again: repeated calls, a blocked Stop, and failed requests."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from operator import is_

from otel_bridge.model import names
from otel_bridge.model.intervals import covered
from otel_bridge.model.span import Kind, Outcome, Span
from otel_bridge.model.times import MILLISECOND, SECOND
from otel_bridge.views.explain.diagnosis import Diagnosis, ExplainRule, address_of
from otel_bridge.views.explain.labels import call_label
from otel_bridge.views.report.figures import is_inferred
from otel_bridge.views.report.gathering import SpanTree
from otel_bridge.views.text import counted, name_subject

_FEWEST_REPEATS = 3
_STOP_EVENTS = ("Stop", "SubagentStop", "AfterAgent")
# One quick retry is the ordinary life of an API.
_FEWEST_FAILED_REQUESTS = 2
_LONG_RETRY_NS = 10 * SECOND
_REFUSALS = (400, 401, 403, 404, 413)


def find_loops(tree: SpanTree) -> Iterator[Diagnosis]:
    """Yield what a round did more than once."""
    yield from _repeated_calls(tree)
    yield from _blocked_stops(tree)
    yield from _api_retries(tree)


def _repeated_calls(tree: SpanTree) -> Iterator[Diagnosis]:
    repeats_by_first: defaultdict[object, list[Span]] = defaultdict(list)
    calls = sorted(tree.of_kind(Kind.TOOL), key=lambda call: call.start_ns)
    for call in calls:
        if names.REPEAT_OF in call.attributes:
            repeats_by_first[call.attributes[names.REPEAT_OF]].append(call)

    for first_id, repeats in repeats_by_first.items():
        series = [call for call in calls if call.span_id.hex() == first_id] + repeats
        failures = int(max(call.number(names.FAILURES_IN_A_ROW) or 0 for call in repeats))
        same_results = int(max(call.number(names.SAME_RESULTS) or 0 for call in repeats))
        label = call_label(series[0])
        if failures >= _FEWEST_REPEATS:
            rule = ExplainRule.FAILURE_LOOP
            evidence = f"{label} failed {failures} times in a row, with nothing changed in between."
            advice = "Fix the cause of its error, or tell the agent what to do instead."
        elif same_results >= _FEWEST_REPEATS:
            rule = ExplainRule.REPEATED_CALL
            evidence = f"{label} gave the same result {same_results} times, with nothing changed in between."
            advice = "Tell the agent what it is looking for, or that it already has the answer."
        else:
            continue

        requests = _requests_for(repeats, tree)
        yield _diagnosis(rule, evidence, advice, series, _time_ms(repeats + requests), requests)


def _requests_for(calls: Sequence[Span], tree: SpanTree) -> list[Span]:
    """Return the model calls that asked for these tool calls, taking the last sibling that began before each."""
    requests: dict[bytes, Span] = {}
    model_calls = tree.of_kind(Kind.MODEL)
    for call in calls:
        earlier = [each for each in model_calls if each.parent_id == call.parent_id and each.start_ns < call.start_ns]
        if earlier:
            request = max(earlier, key=lambda each: each.start_ns)
            requests[request.span_id] = request
    return list(requests.values())


def _blocked_stops(tree: SpanTree) -> Iterator[Diagnosis]:
    blocks_by_run: defaultdict[bytes, list[Span]] = defaultdict(list)
    for hook in sorted(tree.of_kind(Kind.HOOK), key=lambda hook: hook.end_ns):
        attributes = hook.attributes
        if attributes.get(names.HOOK_EVENT) in _STOP_EVENTS and attributes.get(names.HOOK_VERDICT) == "block":
            blocks_by_run[hook.parent_id].append(hook)

    for run_id, blocks in blocks_by_run.items():
        run = tree.spans.get(run_id)
        if run is None:
            continue
        in_run = tree.enclosing(partial(is_, run))
        blocked_ns = blocks[0].end_ns
        added = [call for call in tree.of_kind(Kind.MODEL) if call.span_id in in_run and call.end_ns > blocked_ns]
        if added:
            times = "once" if len(blocks) == 1 else f"{len(blocks)} times"
            evidence = (
                f"The hook `{name_subject(blocks[0])}` refused to let the agent stop {times}, "
                f"which led to {counted(len(added), 'more model call')}."
            )
            advice = "Put what the hook demands into the prompt or the project's instructions, so it is done at once."
            time_ms = (run.end_ns - blocked_ns) / MILLISECOND if run.timed else None
            yield _diagnosis(ExplainRule.BLOCKED_STOP, evidence, advice, blocks, time_ms, added)


def _api_retries(tree: SpanTree) -> Iterator[Diagnosis]:
    troubled = []
    failed_requests = 0
    lost = []
    for call in tree.of_kind(Kind.MODEL):
        has_failed = call.outcome == Outcome.ERROR
        retries = int(call.number(names.RETRIES) or 0)
        if not (retries or has_failed):
            continue
        troubled.append(call)
        failed_requests += retries + has_failed
        if call.timed and call.outcome == Outcome.OK:
            retry_times = [event.time_ns for event in call.events if event.name == names.RETRY_EVENT]
            lost.append((call.start_ns, max(retry_times, default=call.start_ns)))
        elif call.timed:
            lost.append((call.start_ns, call.end_ns))

    lost_ns = sum(end_ns - start_ns for start_ns, end_ns in lost)
    if failed_requests >= _FEWEST_FAILED_REQUESTS or lost_ns >= _LONG_RETRY_NS:
        statuses = _statuses_of(troubled)
        evidence = f"{counted(failed_requests, 'request')} to the model failed"
        if statuses:
            evidence += f" with the status {' or '.join(map(str, statuses))}"
        advice = "Check the provider's status and your rate limits, or use another model while it lasts."
        if statuses and all(status in _REFUSALS for status in statuses):
            advice = "The API refused the request itself, so read its error with `otel-bridge show --failed`."
        yield Diagnosis(
            ExplainRule.API_RETRIES,
            f"{evidence}.",
            advice,
            list(map(address_of, troubled)),
            time_ms=lost_ns / MILLISECOND if lost else None,
            time_is_estimate=True,
        )


def _statuses_of(calls: Sequence[Span]) -> list[int]:
    holders = [call.attributes for call in calls] + [event.attributes for call in calls for event in call.events]
    statuses = [holder.get(names.HTTP_STATUS) for holder in holders]
    return sorted({status for status in statuses if isinstance(status, int)})


def _time_ms(spans: Sequence[Span]) -> float | None:
    intervals = [(span.start_ns, span.end_ns) for span in spans if span.timed]
    if not intervals:
        return None
    return covered(intervals, 0, max(end_ns for _, end_ns in intervals)) / MILLISECOND


def _diagnosis(
    rule: ExplainRule, evidence: str, advice: str, spans: list[Span], time_ms: float | None, model_calls: list[Span]
) -> Diagnosis:
    """Make a diagnosis whose tokens and cost are those of the model calls that could have been saved."""
    costs = [cost for call in model_calls if (cost := call.number(names.COST)) is not None]
    tokens = sum(
        (call.number(names.INPUT_TOKENS) or 0) + (call.number(names.OUTPUT_TOKENS) or 0) for call in model_calls
    )
    return Diagnosis(
        rule,
        evidence,
        advice,
        list(map(address_of, spans)),
        time_ms=time_ms,
        tokens=int(tokens) or None,
        cost_usd=sum(costs) if costs else None,
        time_is_estimate=any(map(is_inferred, spans + model_calls)),
        cost_is_estimate=rule is not ExplainRule.BLOCKED_STOP,  # A request may have asked for other calls too.
    )
