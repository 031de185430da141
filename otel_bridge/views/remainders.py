"""This module puts into words a remainder, which is what an agent's own total has beyond a session's recorded calls."""

from otel_bridge.model import names
from otel_bridge.model.span import Span
from otel_bridge.model.usage import CostSource
from otel_bridge.views.text import compact, counted, dollars, name_subject


def describe_remainder(span: Span) -> str:
    """Return one line that says what a remainder cost, and what for."""
    cost = span.number(names.COST)
    amount = "an unknown cost" if cost is None else dollars(cost)
    if span.attributes.get(names.COST_SOURCE) == CostSource.AGENT_ESTIMATE:
        amount = f"~{amount}"

    reasons = []
    if covered_calls := span.number(names.COVERED_CALLS):
        reasons.append(f"{counted(int(covered_calls), 'call')} without a price")
    input_tokens = span.number(names.INPUT_TOKENS) or 0
    output_tokens = span.number(names.OUTPUT_TOKENS) or 0
    if input_tokens or output_tokens:
        reasons.append(f"{compact(input_tokens)} in, {compact(output_tokens)} out not recorded")
    reason = "; ".join(reasons) or "the agent's own total is higher"
    return f"session remainder: {amount} for {name_subject(span)} ({reason})"
