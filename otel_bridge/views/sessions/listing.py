"""This module sums up the rounds of each session."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from otel_bridge.model.rounds import RoundSummary
from otel_bridge.model.span import Kind
from otel_bridge.model.times import MILLISECOND
from otel_bridge.views.report.figures import Figure, Sum
from otel_bridge.views.sessions.activity import Activity
from otel_bridge.views.text import distinct_prefixes

# These trees hold no work that anybody asked for, although they can cost money.
_NOT_ASKED_FOR = (Kind.WARMUP, Kind.OTHER)


class SessionEntry(msgspec.Struct):
    """Describes one session, or the rounds of one agent and project that belong to none."""

    id: str
    short_id: str  # This is enough of the id to tell it from all others.
    agent: str
    trees: list[RoundSummary]  # The oldest comes first. Not every tree is a round.
    prompt: str = ""
    activity: Activity | None = None

    @property
    def rounds(self) -> list[RoundSummary]:
        return [tree for tree in self.trees if tree.kind == Kind.ROUND]

    @property
    def project(self) -> str:
        """This is the project in which the session began."""
        return next((tree.project for tree in self.trees if tree.project), "")

    @property
    def start_ns(self) -> int:
        return self.trees[0].start_ns

    @property
    def last_ns(self) -> int:
        """The session was last heard of at this time."""
        return max(tree.last_ns for tree in self.trees)

    @property
    def time_ns(self) -> Figure | None:
        """This is the time of the rounds without their waits, which also leaves out the time between them."""
        # A program that marks no rounds has only its calls.
        rounds = self.rounds or [tree for tree in self.trees if tree.kind not in _NOT_ASKED_FOR]
        total_ns = sum(each.end_ns - each.start_ns - each.waiting_ns for each in rounds)
        is_estimate = any(each.time_is_estimate or each.waiting_ns for each in rounds)
        if is_estimate and total_ns < MILLISECOND:
            return None  # A log without times has only the order of its records.
        return Figure(total_ns, lower_bound=self.activity is not None, estimate=is_estimate)

    @property
    def waiting_ns(self) -> Figure | None:
        """This is how long the rounds waited. The end of most waits is inferred, even where their start is measured."""
        total_ns = sum(each.waiting_ns for each in self.rounds)
        return Figure(total_ns, estimate=True) if total_ns else None

    @property
    def cost_usd(self) -> Figure | None:
        cost = Sum()
        for tree in self.trees:
            if tree.cost_usd is not None:
                cost.add(Figure(tree.cost_usd, tree.cost_is_lower_bound, tree.cost_is_estimate))
            elif tree.cost_is_lower_bound:
                cost.add(None)
        return cost.figure


def gather_sessions(trees: Iterable[RoundSummary]) -> list[SessionEntry]:
    """Sort summaries, which come oldest first, into sessions. One that never got a prompt is left out."""
    by_session: defaultdict[tuple[str, str, str], list[RoundSummary]] = defaultdict(list)
    for tree in trees:
        by_session[tree.session, tree.agent, "" if tree.session else tree.project].append(tree)

    short_ids = distinct_prefixes(session_id for session_id, _, _ in by_session)
    sessions = []
    for (session_id, agent, _), members in by_session.items():
        if any(member.kind not in _NOT_ASKED_FOR for member in members):
            sessions.append(SessionEntry(session_id, short_ids[session_id], agent, members))
    return sessions


def newest_first(sessions: Iterable[SessionEntry]) -> list[SessionEntry]:
    """Order sessions by when they were last active. One that still runs is active now."""
    return sorted(sessions, key=lambda session: (session.activity is not None, session.last_ns), reverse=True)
