"""Hands the work of one round to the span builder."""

from typing import Any

from otel_bridge.assembly.builder import (
    SUCCESS,
    UNFINISHED,
    AgentRun,
    Anchor,
    EndStatus,
    ModelCall,
    Operation,
    ToolExecution,
    text_part,
)
from otel_bridge.assembly.json_values import parse_if_json, summary_of
from otel_bridge.assembly.turns import timing_without_end
from otel_bridge.model import ids, names
from otel_bridge.model.span import GUESS, RUN_TOTAL, Attributes, Kind, Timing
from otel_bridge.model.usage import CostSource
from otel_bridge.sources.event_log.assembly.pairing import Work


def add_round(run: AgentRun, tree: list[Work]) -> None:
    """Make the spans of a round, whose own is `run`. In `tree`, each piece of work comes before its children."""
    has_usage_below = _settle_from_below(tree)
    top = tree[0]
    runs = {top: run}  # This has the run that each piece of work is, or else the one that it is a part of.
    for work in tree:
        if work.parent is not None:
            runs[work] = _add(work, runs[work.parent], work.parent)
        # Totals that repeat the tokens of the calls below must not count again.
        if work.kind is not Kind.MODEL and work not in has_usage_below:
            _add_total(work, runs[work])

    for work in reversed(tree):
        if runs[work].span_id == work.span_id:
            _finish_run(runs[work], work)
            if work.parent is not None:
                runs[work.parent].include_totals_of(runs[work])


def _settle_from_below(tree: list[Work]) -> set[Work]:
    """Let work without an end last as long as all below it. Return the work that has tokens below it."""
    has_usage_below = set()
    last_heard = {work: work.end_ns for work in tree}
    for work in reversed(tree):
        if not work.has_end:
            work.end_ns = last_heard[work]
            work.timing = timing_without_end(work.start_ns, work.end_ns)
        if work.parent is not None:
            last_heard[work.parent] = max(last_heard[work.parent], last_heard[work])
            if work.event.usage is not None or work in has_usage_below:
                has_usage_below.add(work.parent)
    return has_usage_below


def _add(work: Work, run: AgentRun, parent: Work) -> AgentRun:
    """Add work to a run, and return the run that its children belong to."""
    if work.kind in (Kind.AGENT, Kind.ROUND):
        subagent = run.builder.open_subagent(work.span_id, work.start_ns)
        subagent.place_under(Anchor(run, parent.span_id))
        return subagent

    event = work.event
    attributes: Attributes = {names.EVENT_ID: event.id} if event.id else {}
    common: dict[str, Any] = {
        "span_id": work.span_id,
        "start_ns": work.start_ns,
        "end_ns": work.end_ns,
        "timing": work.timing,
        "status": _status(work),
        "parent_id": b"" if parent.span_id == run.span_id else parent.span_id,
        "is_guess": work.is_guess,
        "attributes": attributes,
    }
    if run.builder.keeps_summaries:
        common["summary"] = summary_of(event.output if work.kind is Kind.MODEL else event.input)

    if work.kind is Kind.MODEL:
        call = ModelCall(**common, provider=event.provider, request_model=work.name, usage=event.usage)
        call.stated_cost = event.cost_usd
        call.parts = [text_part(call.summary)] if call.summary else None
        if event.usage is None and event.cost_usd is not None:
            attributes.update({names.COST: event.cost_usd, names.COST_SOURCE: CostSource.AGENT})
        run.add_model_call(call)
    elif work.kind is Kind.TOOL:
        execution = ToolExecution(**common, name=work.name or "unknown", call_id=event.id)
        execution.arguments = parse_if_json(event.input)
        execution.result = parse_if_json(event.output)
        run.add_tool_call(execution)
    else:
        span = run.add_operation(work.kind, work.name, Operation(**common))
        if run.builder.keeps_content:
            span.content = {names.ARGUMENTS: parse_if_json(event.input), names.RESULT: parse_if_json(event.output)}
    return run


def _add_total(work: Work, run: AgentRun) -> None:
    """Put the tokens of a round, an agent or a step on a `chat` span under it, where backends look for them."""
    event = work.event
    if event.usage is None:
        return
    event.usage.is_sum = True
    total = ModelCall(
        ids.span_id("total of", work.span_id.hex()),
        work.end_ns,
        work.end_ns,
        Timing.UNKNOWN,
        parent_id=work.span_id,
        provider=event.provider,
        request_model=event.model,
        usage=event.usage,
        stated_cost=event.cost_usd,
        purpose=RUN_TOTAL,
    )
    run.add_model_call(total)


def _finish_run(run: AgentRun, work: Work) -> None:
    event = work.event
    run.agent_name = work.name or run.agent_name
    if event.id:
        run.attributes[names.EVENT_ID] = event.id
    if work.is_guess:
        run.attributes[names.MATCH] = GUESS
    if event.input:
        run.add_prompt(summary_of(event.input), work.start_ns)
    run.reply = summary_of(event.output)
    run.finish(work.end_ns, _status(work), work.timing)


def _status(work: Work) -> EndStatus:
    if not work.has_end:
        return UNFINISHED
    return work.event.status or SUCCESS
