"""`sessions` reads its list from the history here. It decodes only the first round of a session, and open work."""

import time
from typing import NamedTuple

from otel_bridge.model import names
from otel_bridge.model.rounds import RoundSummary
from otel_bridge.privacy.level import Level
from otel_bridge.reading.history import History
from otel_bridge.views.sessions.activity import activity_of
from otel_bridge.views.sessions.listing import SessionEntry, gather_sessions, newest_first
from otel_bridge.views.traces import Trace

_ROUNDS_SEARCHED_FOR_A_PROMPT = 3  # A session can begin with a command such as /clear, which says nothing of it.


class SessionList(NamedTuple):
    """Holds the newest sessions, and says how many older ones there are."""

    sessions: list[SessionEntry]
    left_out: int


def list_sessions(history: History, last: int | None) -> SessionList:
    """Update the history, and return its last sessions. Those that are running are never left out."""
    history.update()
    sessions = gather_sessions(history.rounds())
    for session in sessions:
        if open_trees := [tree for tree in session.trees if tree.trace_id in history.open_traces]:
            traces = history.traces(open_trees, with_text=True)
            session.activity = activity_of(map(Trace.of, traces), time.time_ns())

    count = len(sessions) if last is None else max(last, sum(bool(session.activity) for session in sessions))
    listed = newest_first(sessions)[:count]
    for session in listed:
        session.prompt = _first_prompt(history, session.rounds[:_ROUNDS_SEARCHED_FOR_A_PROMPT])
    return SessionList(listed, len(sessions) - len(listed))


def _first_prompt(history: History, rounds: list[RoundSummary]) -> str:
    """Return the first prompt that is more than the name of a command, or else the first."""
    fallback = ""
    for summary in rounds:
        for spans in history.traces_to_display([summary], Level.SUMMARY):
            roots = [span for span in spans if span.is_root and span.start_ns == summary.start_ns]
            prompt = str(roots[0].attributes.get(names.SUMMARY, "")) if roots else ""
            is_bare_command = prompt.startswith("/") and " " not in prompt
            if prompt and not is_bare_command:
                return prompt
            fallback = fallback or prompt
    return fallback
