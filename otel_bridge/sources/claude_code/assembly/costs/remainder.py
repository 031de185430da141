"""This module decides what the remainder of one model costs, and describes it as a model call."""

from typing import NamedTuple

from otel_bridge.assembly.assembler import Options
from otel_bridge.assembly.builder import ModelCall
from otel_bridge.model import ids, names
from otel_bridge.model.prices import billed_name
from otel_bridge.model.span import REMAINDER, Timing
from otel_bridge.model.usage import COST_DIGITS, Cost, CostSource
from otel_bridge.sources.claude_code.assembly.costs.statements import Spending, Statement, model_key

_LEAST_USD = 1e-5  # A smaller difference is what the rounding of ten thousand calls can add up to.


class ServedModel(NamedTuple):
    """This says how the calls of one of a statement's models were served. Checkpoints hold it."""

    request_model: str
    response_model: str
    provider: str


def remainder_call(
    statement: Statement, key: str, accounted: Spending, served: ServedModel, time_ns: int, options: Options
) -> ModelCall | None:
    """Return the call that makes up what a statement has for one model beyond `accounted`, if there is anything."""
    stated = statement.by_model[key]
    usage = stated.usage_beyond(accounted)
    has_usage = bool(usage.input or usage.output or usage.web_searches)
    billed_model = billed_name(served.request_model, served.response_model)
    our_cost = options.cost_of(usage, billed_model, time_ns, served.provider)

    # Behind a gateway, Claude Code charges for the model that it asked for, whichever one answers.
    is_estimate = statement.is_estimate or model_key(billed_model) != key
    cost = _choose_cost(our_cost, stated.usd - accounted.usd, is_estimate)
    if not has_usage and (cost is None or cost.usd < _LEAST_USD):
        return None

    # The id leaves out the session, so that a copy of the row in another file makes no second span.
    span_id = ids.span_id(REMAINDER, key, str(statement.period_start_ns), str(statement.duration_ms))
    call = ModelCall(span_id, time_ns, time_ns, Timing.UNKNOWN, provider=served.provider, usage=usage, cost=cost)
    call.request_model = served.request_model
    call.response_model = served.response_model
    call.purpose = REMAINDER
    if accounted.unpriced_calls and cost is not our_cost and _covers(stated, accounted):
        call.attributes = {names.COVERED_CALLS: accounted.unpriced_calls}
    return call


def _choose_cost(our_cost: Cost | None, difference_usd: float, is_estimate: bool) -> Cost | None:
    """Choose between our price for the remaining tokens and the dollars that are missing from Claude Code's total."""
    if difference_usd < _LEAST_USD:
        return our_cost
    # The difference would undo a price that the user set, or replace a known price with a guess.
    if our_cost is not None and (our_cost.source is CostSource.USER or is_estimate):
        return our_cost
    return Cost(round(difference_usd, COST_DIGITS), CostSource.AGENT_ESTIMATE if is_estimate else CostSource.AGENT)


def _covers(stated: Spending, accounted: Spending) -> bool:
    """Say whether the statement can hold all recorded calls. Those of a process that was killed are in none."""
    return stated.input >= accounted.input
