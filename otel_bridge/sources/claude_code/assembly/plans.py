"""This module tells a plan that was accepted with "clear context" from one that was rejected.

Claude Code records both as a rejection. After the first, it ends the session at once and begins a new one whose prompt
is the plan. An import sees that new session, and live tracing sees the SessionEnd hook.
"""

from collections.abc import Sequence
from hashlib import blake2b
from typing import NamedTuple

from otel_bridge.model.times import SECOND

PLAN_TOOL = "ExitPlanMode"

# The new session's prompt follows within a second, unless hooks at the end or the start of a session hold it up.
_LONGEST_HANDOVER = 60 * SECOND
# Nobody rejects a plan and types `/clear` this fast.
_LONGEST_CLEARING = SECOND


class PlanHandover(NamedTuple):
    """This is the prompt with which a new session takes over a plan. Both sessions have the same slug."""

    time_ns: int
    slug: str
    digest: bytes


def plan_digest(plan: str) -> bytes:
    """Return a digest by which plans can be compared without being kept."""
    return blake2b(plan.strip().encode(errors="replace"), digest_size=8).digest()


class AcceptedPlans:
    """This holds the evidence, from outside a session's own rows, that one of its plans was accepted."""

    def __init__(self) -> None:
        self.handovers: Sequence[PlanHandover] = ()
        self.slug = ""  # This is the session's own.
        self.cleared_ns = 0  # A hook reported that the session was cleared then.

    def was_accepted(self, plan: str, rejected_ns: int) -> bool:
        """Say whether a plan that is recorded as rejected at this time was in fact accepted."""
        if abs(self.cleared_ns - rejected_ns) <= _LONGEST_CLEARING:
            return True
        digest = plan_digest(plan)
        for handover in self.handovers:
            # The person may have edited the plan before accepting it, and then only the slug is the same.
            is_same_plan = handover.digest == digest or (handover.slug and handover.slug == self.slug)
            if is_same_plan and -SECOND <= handover.time_ns - rejected_ns <= _LONGEST_HANDOVER:
                return True
        return False
