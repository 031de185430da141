"""These messages say what became of the spans that a command tried to deliver."""

import shlex
from collections import Counter

from otel_bridge.cli.messages import say, warn
from otel_bridge.delivery.balance import SEND_AGAIN, UNKNOWN_COUNT, Balance
from otel_bridge.views.text import counted

# A backend may word each refusal differently. This many of each kind of loss still fit a screen.
_MAX_REASONS = 5
_RETRY_REFUSED = "`otel-bridge flush --retry-refused` offers them again, and `--discard-refused` deletes them."
_RETRY_REJECTED = "`otel-bridge import --again` offers them again."


def report_delivery(destination: str, before: Balance, after: Balance, problem: str, *, drained: bool = False) -> bool:
    """Say what has changed between two balances, and return whether every span was delivered.

    Once the outbox was `drained`, whatever waits in it belongs to another process and is no failure.
    """
    change = after.since(before)
    if change.delivered > 0:
        say(f"Delivered {counted(change.delivered, 'span')} to {destination}.")

    for warning in describe_warnings(change):
        warn(warning)

    losses = describe_losses(change)
    for loss in losses:
        say(f"error: {loss}")

    refused_earlier = sum(after.refused.values()) - sum(change.refused.values())
    if refused_earlier:
        spans = counted(refused_earlier, "span")
        warn(f"the outbox still holds {spans} that the backend refused earlier. {_RETRY_REFUSED}")

    if drained or not after.waiting:
        return not losses

    say(f"error: cannot deliver to {destination}: {after.problem or problem or 'no answer'}")
    nothing = "Nothing else" if change.rejected or change.dropped else "Nothing"
    say(f"{nothing} was lost: the outbox holds {counted(after.waiting, 'span')}. `otel-bridge flush` sends them.")
    if not after.delivered:
        name = shlex.quote(destination)
        say(f"If the endpoint is wrong, move them: `otel-bridge flush --from {name} --endpoint URL`.")
    return False


def describe_losses(balance: Balance) -> list[str]:
    """Return a line with a remedy for each reason why spans were not delivered. Refusals come first."""
    return [
        *_describe(balance.refused, "refused and set aside", _RETRY_REFUSED),
        *_describe(balance.rejected, "rejected by the backend", _RETRY_REJECTED),
        *_describe(balance.dropped, "dropped", SEND_AGAIN),
    ]


def describe_warnings(balance: Balance) -> list[str]:
    """Return a line for each warning with which the backend has accepted spans."""
    return [
        f"the backend took {counted(count, 'span')} with a warning ({warning})."
        for warning, count in _most_common(balance.warned)
    ]


def _describe(reasons: dict[str, int], what_happened: str, remedy: str) -> list[str]:
    lines = []
    for reason, count in _most_common(reasons):
        spans = "an unknown number of spans" if count == UNKNOWN_COUNT else counted(count, "span")
        lines.append(f"{spans} {what_happened} ({reason}). {remedy}")
    return lines


def _most_common(reasons: dict[str, int]) -> list[tuple[str, int]]:
    """Return the most common reasons, one entry for all the rest, and every loss of unknown size."""
    unknown = [(reason, count) for reason, count in reasons.items() if count == UNKNOWN_COUNT]
    ranked = [(reason, count) for reason, count in Counter(reasons).most_common() if count != UNKNOWN_COUNT]
    rest = ranked[_MAX_REASONS:]
    if len(rest) > 1:
        ranked[_MAX_REASONS:] = [(f"for {len(rest):,} other reasons", sum(count for _, count in rest))]
    return ranked + unknown
