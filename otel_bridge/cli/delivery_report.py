"""Says what became of the spans that a command tried to deliver."""

from collections import Counter

from otel_bridge.cli.messages import say
from otel_bridge.delivery.outbox import Balance
from otel_bridge.views.text import counted


def report_delivery(destination: str, before: Balance, after: Balance, problem: str) -> bool:
    """Returns whether every span was delivered."""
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
    if after.waiting:
        say(f"error: cannot deliver to {destination}: {after.problem or problem or 'no answer'}")
        say(f"Nothing was lost: the outbox holds {counted(after.waiting, 'span')}. `otel-bridge flush` sends them.")
    return not (lines or after.waiting)


def describe_losses(balance: Balance) -> list[str]:
    return [
        f"{counted(spans, 'span') if spans else 'an unknown number of spans'} {what} ({reason}). {remedy}"
        for reasons, what, remedy in (
            (balance.refused, "refused and set aside", "`otel-bridge flush --retry-refused` offers them again."),
            (balance.rejected, "rejected by the backend", "`otel-bridge import --again` offers them again."),
            (balance.dropped, "dropped", "`otel-bridge import --again` restores those that came from files."),
        )
        for reason, spans in reasons.items()
    ]
