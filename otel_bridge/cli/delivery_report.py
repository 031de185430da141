"""Says what became of the spans that a command tried to deliver."""

from collections import Counter

from otel_bridge.cli.messages import say, warn
from otel_bridge.delivery.outbox import Balance
from otel_bridge.views.text import counted

_MOST_REASONS = 5  # of each kind of loss; a backend may word each refusal differently
_RETRY = "`otel-bridge flush --retry-refused` offers them again."


def report_delivery(destination: str, before: Balance, after: Balance, problem: str, *, drained: bool = False) -> bool:
    """Returns whether every span was delivered. Once the outbox was `drained`, what waits is another process's."""
    if (delivered := after.delivered - before.delivered) > 0:
        say(f"Delivered {counted(delivered, 'span')} to {destination}.")
    losses = Balance(
        refused=Counter(after.refused) - Counter(before.refused),
        rejected=Counter(after.rejected) - Counter(before.rejected),
        dropped={
            reason: n - before.dropped.get(reason, 0) for reason, n in after.dropped.items() - before.dropped.items()
        },
    )
    lines = describe_losses(losses)
    for line in lines:
        say(f"error: {line}")
    if earlier := sum(after.refused.values()) - sum(losses.refused.values()):
        warn(f"the outbox still holds {counted(earlier, 'span')} that the backend refused earlier. {_RETRY}")
    if waiting := 0 if drained else after.waiting:
        say(f"error: cannot deliver to {destination}: {after.problem or problem or 'no answer'}")
        nothing = "Nothing else" if losses.rejected or losses.dropped else "Nothing"
        say(f"{nothing} was lost: the outbox holds {counted(waiting, 'span')}. `otel-bridge flush` sends them.")
        if not after.delivered:
            say(f"If the endpoint is wrong, move them: `otel-bridge flush --from {destination} --endpoint URL`.")
    return not (lines or waiting)


def describe_losses(balance: Balance) -> list[str]:
    return [
        f"{counted(spans, 'span') if spans else 'an unknown number of spans'} {what} ({reason}). {remedy}"
        for reasons, what, remedy in (
            (balance.refused, "refused and set aside", _RETRY),
            (balance.rejected, "rejected by the backend", "`otel-bridge import --again` offers them again."),
            (balance.dropped, "dropped", "`otel-bridge import --again` restores those that came from files."),
        )
        for reason, spans in _commonest(reasons)
    ]


def _commonest(reasons: dict[str, int]) -> list[tuple[str, int]]:
    ranked = Counter(reasons).most_common()
    if len(ranked) <= _MOST_REASONS + 1:
        return ranked
    rest = ranked[_MOST_REASONS:]
    return [*ranked[:_MOST_REASONS], (f"for {len(rest):,} other reasons", sum(spans for _, spans in rest))]
