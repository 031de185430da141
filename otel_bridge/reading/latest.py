"""`show` and `explain` choose their rounds here, reading no more of the history than they need."""

from otel_bridge.model.rounds import RoundSummary
from otel_bridge.model.span import Kind
from otel_bridge.reading.history import History
from otel_bridge.views.selection import Criteria


def choose_rounds(history: History, criteria: Criteria, last: int | None) -> list[RoundSummary]:
    """Update the history as far as needed, and return one round of each chosen trace, the oldest first."""
    verdicts: dict[RoundSummary, bool] = {}

    def is_wanted(summary: RoundSummary) -> bool:
        if criteria and summary not in verdicts:
            traces = history.traces([summary], with_text=False)
            verdicts[summary] = any(criteria.matches(span) for spans in traces for span in spans)
        return verdicts.get(summary, True)

    if last is None:
        history.update()
    else:
        history.update_latest(last, is_wanted if criteria else None)

    # A server's health checks would crowd out its rounds, so traces without an agent's work are the last resort.
    rounds = history.rounds()
    rounds = [summary for summary in rounds if summary.kind != Kind.OTHER] or rounds
    # Any real work ranks above a warm-up.
    ranked = sorted(rounds, key=lambda summary: (summary.kind != Kind.WARMUP, summary.start_ns))
    chosen: dict[bytes, RoundSummary] = {}
    for summary in reversed(ranked):
        if len(chosen) == last:
            break
        if is_wanted(summary):
            chosen[summary.trace_id] = summary
    return [summary for summary in rounds if chosen.get(summary.trace_id) is summary]


def rounds_to_explain(history: History) -> list[RoundSummary]:
    """Return the rounds that the filters name. If they name no id and no period, return the latest session's."""
    filters = history.filters
    if filters.session or filters.trace or filters.since_ns or filters.until_ns:
        history.update()
        return history.rounds()

    history.update_latest(1, lambda summary: summary.kind == Kind.ROUND)
    rounds = history.rounds()
    if not rounds:
        return []
    latest = max(rounds, key=lambda summary: (summary.kind == Kind.ROUND, summary.start_ns))
    return [summary for summary in rounds if (summary.agent, summary.session) == (latest.agent, latest.session)]
