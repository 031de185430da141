"""A trace that several tracers had a part in is given the shape of our own traces here, for the views."""

from collections import defaultdict
from collections.abc import Iterable

from otel_bridge.assembly.fields import number, text
from otel_bridge.assembly.other_tracers.conventions import usage_of
from otel_bridge.assembly.other_tracers.duplicates import has_usage, layers_of, merge_duplicates, remove_usage
from otel_bridge.assembly.other_tracers.summaries import TOOL_ARGUMENTS, TOOL_RESULT
from otel_bridge.assembly.other_tracers.tree import Tree
from otel_bridge.model import names
from otel_bridge.model.span import Kind, Outcome, Span, span_name
from otel_bridge.model.usage import Cost, CostSource, Totals, Usage

_TOTAL_NAMES = (
    names.TOTAL_INPUT_TOKENS,
    names.TOTAL_OUTPUT_TOKENS,
    names.TOTAL_CACHE_READ_TOKENS,
    names.TOTAL_CACHE_WRITE_TOKENS,
    names.TOTAL_COST,
    names.UNPRICED_CALLS,
    names.OUTPUT_IS_LOWER_BOUND,
)
_SUBJECT_NAMES = {
    Kind.MODEL: (names.REQUEST_MODEL, names.RESPONSE_MODEL),
    Kind.TOOL: (names.TOOL_NAME,),
    Kind.AGENT: (names.AGENT_NAME,),
}


def reconcile(spans: list[Span]) -> list[Span]:
    """Return the spans of one trace with each call and token once, and change them in place to that end.

    A trace that one of our sources made alone stays as it is.
    """
    tree = Tree(spans)
    layers = layers_of(tree)
    adopted = [span for span in spans if names.TRACER in span.attributes]
    for span in adopted:
        _use_our_names(span)

    has_moved_work = _move_work_into_rounds(tree)
    _make_rounds(tree)
    merge_duplicates(tree, layers)
    if adopted or has_moved_work or len(tree.spans) < len(spans):
        _remove_repeated_totals(tree)
        _write_totals(tree)
        _describe_requests(tree)
    return list(tree.spans.values())


def totals_of(model_calls: Iterable[Span]) -> Totals:
    """Add up model calls, of which several may stand for one. This changes them in place."""
    tree = Tree(model_calls)
    merge_duplicates(tree, layers_of(tree))
    totals = Totals()
    for span in tree.spans.values():
        _add_usage(totals, span)
    return totals


def _use_our_names(span: Span) -> None:
    """Name a span by its model, tool or agent, and give a tool's content the names that the views read."""
    subject_names = _SUBJECT_NAMES.get(Kind(span.kind))
    if subject_names is None:
        return

    subject = text(span.attributes, *subject_names)
    if span.kind != Kind.MODEL:
        subject = subject or span.name.removeprefix(span_name(Kind(span.kind))).strip()
        span.attributes[subject_names[0]] = subject or "unknown"
    operation = text(span.attributes, names.OPERATION) if span.kind == Kind.MODEL else ""
    if span.attributes.get("openinference.span.kind") == "EMBEDDING":
        operation = "embeddings"
    if subject:
        span.name = f"{operation} {subject}" if operation else span_name(Kind(span.kind), subject)

    if span.kind == Kind.TOOL and span.content:
        for spellings in (TOOL_ARGUMENTS, TOOL_RESULT):
            span.content[spellings[0]] = next((span.content[name] for name in spellings if name in span.content), None)


def _move_work_into_rounds(tree: Tree) -> bool:
    """Put the work of a request under the round that watched its stream, and return whether there was any.

    That round is never the current span, so the agent's own spans lie beside it, under the span of the request.
    """
    runs_by_parent = defaultdict(list)
    for span in tree.of_kind(Kind.ROUND):
        if span.parent_id and names.RUN_ID in span.attributes:
            runs_by_parent[span.parent_id].append(span)
    if not runs_by_parent:
        return False

    work_kinds = (Kind.AGENT, Kind.MODEL, Kind.TOOL, Kind.STEP, Kind.FUNCTION)
    enclosing = tree.nearest_above(Kind.ROUND, *work_kinds)
    runs_above: dict[bytes, list[Span]] = {}
    has_moved_work = False
    for span in tree.top_down():
        runs = runs_by_parent.get(span.parent_id) or runs_above.get(span.parent_id, [])
        runs_above[span.span_id] = runs
        if span.kind in work_kinds and span.span_id not in enclosing:
            fitting = [run for run in runs if run.start_ns <= span.start_ns <= run.end_ns]
            if len(fitting) == 1:
                span.parent_id = fitting[0].span_id
                has_moved_work = True
    return has_moved_work


def _make_rounds(tree: Tree) -> None:
    """Make a round of each outermost agent of another tracer, and of an outermost chain that calls a model."""
    enclosing = tree.nearest_above(Kind.ROUND, Kind.AGENT, Kind.STEP, Kind.TOOL)
    calls_a_model = set()
    holds_a_round = set()
    session_below: dict[bytes, str] = {}
    for span in reversed(tree.top_down()):
        if span.kind in (Kind.MODEL, Kind.AGENT) or span.span_id in calls_a_model:
            calls_a_model.add(span.parent_id)
        if span.kind == Kind.ROUND or span.span_id in holds_a_round:
            holds_a_round.add(span.parent_id)
        if session := span.session or session_below.get(span.span_id):
            session_below[span.parent_id] = session

        is_outermost = span.span_id not in enclosing and span.span_id not in holds_a_round
        is_agent = span.kind == Kind.AGENT or (span.kind == Kind.STEP and span.span_id in calls_a_model)
        if is_outermost and is_agent and names.TRACER in span.attributes:
            span.attributes[names.KIND] = Kind.ROUND
            span.attributes.setdefault(names.AGENT_NAME, span.name)
            if session:
                span.attributes[names.SESSION_ID] = session


def _describe_requests(tree: Tree) -> None:
    """Give the request around a single round that round's session, turn and prompt, since it heads the trace."""
    rounds = tree.of_kind(Kind.ROUND)
    if len(rounds) != 1:
        return

    (the_round,) = rounds
    for agent in tree.of_kind(Kind.AGENT):
        if agent.parent_id == the_round.span_id and names.TRACER in agent.attributes:
            _inherit(the_round, agent, names.SUMMARY)
    for span in tree.of_kind(Kind.OTHER):
        if span.parent_id not in tree.spans:
            _inherit(span, the_round, names.SUMMARY, names.SESSION_ID, names.TURN)


def _inherit(heir: Span, span: Span, *attribute_names: str) -> None:
    """Fill in what `heir` lacks. A summary is a field until it has passed a policy, and then an attribute."""
    heir.summary = heir.summary or span.summary
    for name in attribute_names:
        if name in span.attributes:
            heir.attributes.setdefault(name, span.attributes[name])


def _remove_repeated_totals(tree: Tree) -> None:
    """Take the usage off each agent or step that only repeats what is stated below it."""
    has_usage_below = set()
    for span in reversed(tree.top_down()):
        if span.span_id in has_usage_below or has_usage(span):
            has_usage_below.add(span.parent_id)
        if span.span_id in has_usage_below and span.kind != Kind.MODEL:
            remove_usage(span)
            span.attributes.pop(names.ESTIMATED_OUTPUT_TOKENS, None)


def _write_totals(tree: Tree) -> None:
    totals: defaultdict[bytes, Totals] = defaultdict(Totals)
    for span in reversed(tree.top_down()):
        below = totals[span.span_id]
        if not span.is_remainder:
            _add_usage(below, span)
        if span.kind in (Kind.ROUND, Kind.AGENT) and (below.input or below.output):
            for name in _TOTAL_NAMES:
                span.attributes.pop(name, None)
            below.describe(span.attributes)
        if span.kind != Kind.ROUND and names.BACKGROUND not in span.attributes:
            totals[span.parent_id].merge(below)


def _add_usage(totals: Totals, span: Span) -> None:
    """Count a span's usage. A model call that states none makes the totals a lower bound, unless it was refused."""
    if usage := usage_of(span.attributes):
        usd = number(span.attributes, names.COST)
        totals.add(usage, None if usd is None else Cost(usd, CostSource.AGENT))
    elif span.kind == Kind.MODEL and span.outcome != Outcome.ERROR:
        totals.add(Usage(output_is_lower_bound=True), None)
