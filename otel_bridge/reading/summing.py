"""A report of the archive goes on from what an earlier report with the same question has summed up.

The archived traces are taken in the order of their starts. A saved report stands for the first so many of them, and is
used only if those are still the same traces with the same revisions. They mostly are, since new work comes last.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import tzinfo
from hashlib import blake2b

from otel_bridge import __version__
from otel_bridge.archive.sums import SumCache, SumKey
from otel_bridge.model.rounds import RoundSummary
from otel_bridge.model.times import HOUR, SECOND
from otel_bridge.reading.history import History
from otel_bridge.views.report.report import Report
from otel_bridge.views.report.saving import load_report, save_report

# Each tier has the traces that have been quiet this long. When late work changes one of the second, the first serves.
_QUIET_NS_BY_TIER = (48 * HOUR, 600 * SECOND)
_FEWEST_NEW_TRACES = 20  # Fewer are summed up in the time that saving would take.

_Trace = list[RoundSummary]


def sum_up(history: History, rounds: Sequence[RoundSummary], empty: Report, zone: tzinfo | None) -> Report:
    """Return a report like `empty` that has had these rounds. `zone` is the one that `empty` was made with."""
    by_trace: dict[bytes, _Trace] = defaultdict(list)
    for summary in rounds:
        by_trace[summary.trace_id].append(summary)
    archived = [trace for trace in by_trace.values() if trace[0].revision]
    laid_over = [trace for trace in by_trace.values() if not trace[0].revision]

    report = empty
    done = 0
    if history.sums is not None and len(archived) >= _FEWEST_NEW_TRACES:
        local_zone = (time.tzname, time.timezone, time.altzone)
        question = _digest((__version__, save_report(empty), zone or local_zone, history.masks))
        report, done = _saved_report(history.sums, question, archived, zone) or (empty, 0)
        for tier, quiet_ns in enumerate(_QUIET_NS_BY_TIER):
            count = _count_ended_before(archived, time.time_ns() - quiet_ns)
            if count >= done + _FEWEST_NEW_TRACES:
                _add(history, archived[done:count], report)
                done = count
                history.sums.put(SumKey(question, tier, count, _digest_of(archived[:count])), save_report(report))
    _add(history, archived[done:] + laid_over, report)
    return report


def _saved_report(
    sums: SumCache, question: bytes, traces: Sequence[_Trace], zone: tzinfo | None
) -> tuple[Report, int] | None:
    """Return the saved report that has had the most of these traces, with their number."""
    for key in sums.keys(question):
        state = sums.get(key) if key.digest == _digest_of(traces[: key.traces]) else None
        if state and (report := load_report(state, zone)):
            return report, key.traces
    return None


def _add(history: History, traces: Sequence[_Trace], report: Report) -> None:
    for spans in history.traces([summary for trace in traces for summary in trace], with_text=False):
        report.add(spans)


def _count_ended_before(traces: Sequence[_Trace], time_ns: int) -> int:
    """Count the traces up to the first that has work at this time or later."""
    for index, trace in enumerate(traces):
        if trace[-1].last_ns >= time_ns:
            return index
    return len(traces)


def _digest_of(traces: Sequence[_Trace]) -> bytes:
    return _digest([(summary.trace_id, summary.start_ns, summary.revision) for trace in traces for summary in trace])


def _digest(value: object) -> bytes:
    return blake2b(repr(value).encode(), digest_size=16).digest()
