"""This module puts each run of a subagent under the call that started it.

A `task` call names the subagent's session. But old versions drop that name when the call fails, plugins start sessions
from tools of their own, and a user can prompt a subagent directly. The best evidence wins:

1. A call that names the session, and was running as the run began or has left it to the background.
2. Another call that was running then, preferably one with the same prompt. This is a guess.
3. The run of the parent session that was going on then. This is a guess too.
4. With none of these, the run is a trace of its own.
"""

from collections import defaultdict, deque
from typing import Protocol

import msgspec

from otel_bridge.assembly.builder import INTERRUPTED, SUCCESS, UNFINISHED, AgentRun, Anchor, EndStatus
from otel_bridge.model import ids, names
from otel_bridge.model.span import Outcome
from otel_bridge.sources.opencode.assembly.calls import SITES_REMEMBERED, CallSite
from otel_bridge.sources.opencode.assembly.prompts import Prompt
from otel_bridge.sources.opencode.assembly.records import Session
from otel_bridge.sources.opencode.assembly.tools import TASK_TOOL

_STATUS_BY_OUTCOME_OF_CALL: dict[Outcome | None, EndStatus] = {
    Outcome.OK: SUCCESS,
    Outcome.INTERRUPTED: INTERRUPTED,
}


class Speaker(Protocol):
    """This is what has to be known here of a conversation."""

    session: Session
    run: AgentRun | None
    active_ms: int

    @property
    def is_working(self) -> bool:
        """Say whether its run has yet to come to an end."""

    def end_run(self, status: EndStatus, exited_ms: int = 0) -> None:
        """Finish its run. The status holds unless the messages tell another."""


class Subagent(msgspec.Struct, eq=False):
    """This is one run of a subagent."""

    speaker: Speaker
    run: AgentRun
    prompt: Prompt
    run_of_parent: AgentRun | None  # which was going on as this one began
    site: CallSite | None = None
    end_ms: int = 0  # This is set once it is finished.

    @property
    def is_awaited(self) -> bool:
        """Say whether its caller waits for it. A plugin's tool does not tell, so its times must."""
        site = self.site
        if site is None or site.is_background:
            return False
        if site.tool == TASK_TOOL or site.outcome is not Outcome.OK:
            return True
        if self.end_ms:
            return self.end_ms <= site.end_ms
        return not self.speaker.is_working and self.speaker.active_ms <= site.end_ms


class Subagents:
    """Holds the subagents of a family from their start until their callers have counted them."""

    def __init__(self) -> None:
        self._sites: dict[str, deque[CallSite]] = defaultdict(lambda: deque(maxlen=SITES_REMEMBERED))  # by session
        self._unplaced: list[Subagent] = []
        self._by_caller: dict[bytes, list[Subagent]] = {}  # by the span id of the run that made the call

    def note_call(self, session_id: str, site: CallSite) -> None:
        self._sites[session_id].append(site)

    def add(self, subagent: Subagent) -> None:
        self._unplaced.append(subagent)
        self.place_waiting()

    def place_waiting(self, *, ended_session_id: str = "") -> None:
        """Place each subagent whose caller is known by now. No running call of the ended session will name one."""
        if not self._unplaced:
            return
        for subagent in self._unplaced:
            self._place(subagent, may_wait=subagent.speaker.session.parent_id != ended_session_id)
        self._unplaced = [subagent for subagent in self._unplaced if not subagent.run.is_placed]

    def note_end(self, subagent: Subagent, end_ms: int) -> None:
        """Take note that a subagent is about to be finished."""
        subagent.end_ms = end_ms
        if subagent.site is not None:
            subagent.site.heard_ms = end_ms
            if not subagent.is_awaited:
                subagent.run.attributes[names.BACKGROUND] = True

    def is_waiting(self, run: AgentRun) -> bool:
        """Say whether a subagent that this run waits for is still at work."""
        subagents = self._by_caller.get(run.span_id, ())
        return any(not each.end_ms and each.is_awaited and each.speaker.is_working for each in subagents)

    def end_awaited(self, session_id: str, run: AgentRun, exited_ms: int) -> None:
        """Finish the subagents that this run has waited for, and count them towards its totals."""
        self.place_waiting(ended_session_id=session_id)
        for subagent in self._by_caller.pop(run.span_id, ()):
            if subagent.site is None or not subagent.is_awaited:
                continue
            if not subagent.end_ms:
                subagent.speaker.end_run(_STATUS_BY_OUTCOME_OF_CALL.get(subagent.site.outcome, UNFINISHED), exited_ms)
            run.include_totals_of(subagent.run)

    def _place(self, subagent: Subagent, *, may_wait: bool) -> None:
        session = subagent.speaker.session
        start_ms = subagent.prompt.created_ms
        sites = self._sites[session.parent_id]
        named = [site for site in sites if site.subagent_id == session.id]
        callers = [site for site in named if site.was_running_at(start_ms)]
        callers = callers or [site for site in named if _has_left_to_background(site, start_ms)]
        if callers:
            self._place_under(subagent, min(callers, key=lambda site: site.has_subagent), is_guess=False)
            return

        unnamed = [site for site in sites if not site.subagent_id and site.was_running_at(start_ms)]
        if may_wait and any(site.outcome is None for site in unnamed):
            return  # One of these may name it when it ends.
        if unnamed:
            self._place_under(subagent, min(unnamed, key=lambda site: _unlikeliness(site, subagent)), is_guess=True)
        elif subagent.run_of_parent is not None:
            subagent.run.place_under(subagent.run_of_parent.anchor, is_guess=True)
        else:
            subagent.run.place_alone(ids.trace_id(subagent.run.span_id.hex()))

    def _place_under(self, subagent: Subagent, site: CallSite, *, is_guess: bool) -> None:
        subagent.run.place_under(Anchor(site.run, site.span_id), is_guess=is_guess)
        subagent.site = site
        site.has_subagent = True
        site.heard_ms = subagent.end_ms
        if not site.run.closed:
            self._by_caller.setdefault(site.run.span_id, []).append(subagent)


def _has_left_to_background(site: CallSite, start_ms: int) -> bool:
    may_return_early = site.is_background or site.tool != TASK_TOOL
    return site.created_ms <= start_ms and may_return_early and not site.has_subagent


def _unlikeliness(site: CallSite, subagent: Subagent) -> tuple[bool, ...]:
    return site.prompt != subagent.prompt.text, site.has_subagent, site.tool != TASK_TOOL
