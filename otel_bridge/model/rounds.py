"""A round summary says enough about a round to list it and to choose it, without its spans."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from otel_bridge.model import names
from otel_bridge.model.filters import Filters
from otel_bridge.model.intervals import covered
from otel_bridge.model.span import Kind, Outcome, Span, Timing, roots_among
from otel_bridge.model.usage import CostSource

_ESTIMATE = CostSource.AGENT_ESTIMATE  # Python 3.11 is slow to find a member of an enum.
_BILLED_OR_WAITING = (Kind.MODEL, Kind.WAIT)


class RoundSummary(NamedTuple):
    """Describes a round, or any other tree of spans."""

    trace_id: bytes
    session: str
    agent: str
    project: str
    kind: str  # This is the kind of the root, and empty while that has not come.
    start_ns: int
    end_ns: int
    last_ns: int  # This is the latest end of any span, since background work outlives its round.
    waiting_ns: int  # For this much of its time, the round waited for a person.
    cost_usd: float | None
    time_is_estimate: bool
    cost_is_estimate: bool
    cost_is_lower_bound: bool
    revision: int = 0  # This changes whenever the archive's spans of the trace do. It is 0 outside the archive.

    def passes(self, filters: Filters) -> bool:
        """Say whether the round passes every filter that is set."""
        if filters.agents and self.agent not in filters.agents:
            return False
        if filters.project and self.project.casefold() != filters.project.casefold():
            return False
        if self.last_ns < filters.since_ns or (filters.until_ns and self.start_ns >= filters.until_ns):
            return False
        return self.session.startswith(filters.session) and self.trace_id.hex().startswith(filters.trace)


def project_of(root: Span) -> str:
    """Return the name of the project that a round belongs to, or an empty string."""
    return str(root.attributes.get(names.PROJECT) or root.attributes.get(names.REPOSITORY) or "")


def summarise_trace(spans: Sequence[Span], revision: int = 0) -> list[RoundSummary]:
    """Summarise each tree of one trace. It has several where rounds have joined their caller's trace."""
    roots = roots_among(spans)
    if len(roots) <= 1:
        return [summarise_tree(roots[0] if roots else None, spans, revision)]

    children = defaultdict(list)
    for span in spans:
        if not span.is_root:
            children[span.parent_id].append(span)
    summaries = []
    for root in roots:
        tree = [root]
        for span in tree:  # The list grows while it is walked.
            tree += children.pop(span.span_id, ())
        summaries.append(summarise_tree(root, tree, revision))
    # The request around a round is no round of its own.
    return [summary for summary in summaries if summary.kind != Kind.OTHER] or summaries


def _kind_of_tree(root: Span | None, tree: Sequence[Span]) -> str:
    """Return the kind of the root. A request or the like counts as `other` only if no agent's work lies below it."""
    if root is None:
        return ""
    if root.kind != Kind.OTHER:
        return root.kind
    return Kind.OTHER if all(span.kind == Kind.OTHER for span in tree) else Kind.STEP


def summarise_tree(root: Span | None, tree: Sequence[Span], revision: int = 0) -> RoundSummary:
    """Summarise a root and the spans under it, or spans whose root has not come."""
    top = root or min(tree, key=lambda span: span.start_ns)
    last_ns = max([span.end_ns for span in tree])
    end_ns = root.end_ns if root else last_ns
    costs = []
    waits = []
    cost_is_estimate = False
    cost_is_lower_bound = False
    for span in tree:
        attributes = span.attributes
        if names.OUTPUT_IS_LOWER_BOUND in attributes:
            cost_is_lower_bound = True
        cost = attributes.get(names.COST)
        if cost is None and attributes.get(names.KIND) not in _BILLED_OR_WAITING:
            continue
        if isinstance(cost, (float, int)):
            costs.append(cost)
            cost_is_estimate |= attributes.get(names.COST_SOURCE) == _ESTIMATE
        elif span.kind == Kind.MODEL and span.outcome != Outcome.ERROR:
            cost_is_lower_bound = True  # The call was billed, and its price is not known.
        elif span.kind == Kind.WAIT and span.timed:
            waits.append((span.start_ns, span.end_ns))

    return RoundSummary(
        trace_id=top.trace_id,
        session=top.session or next((span.session for span in tree if span.session), ""),
        agent=top.service,
        project=project_of(top),
        kind=_kind_of_tree(root, tree),
        start_ns=top.start_ns,
        end_ns=end_ns,
        last_ns=last_ns,
        waiting_ns=covered(waits, top.start_ns, end_ns),
        cost_usd=sum(costs) if costs else None,
        time_is_estimate=root is None or root.attributes.get(names.TIMING) != Timing.MEASURED,
        cost_is_estimate=cost_is_estimate,
        cost_is_lower_bound=cost_is_lower_bound,
        revision=revision,
    )
