"""This module gives the list of sessions as JSON."""

from collections.abc import Sequence
from datetime import tzinfo
from typing import Any

from otel_bridge.model.times import MILLISECOND
from otel_bridge.views.report.figures import figures_as_json, in_milliseconds
from otel_bridge.views.sessions.activity import Activity
from otel_bridge.views.sessions.listing import SessionEntry
from otel_bridge.views.text import iso_time

FORMAT_VERSION = 1


def sessions_document(sessions: Sequence[SessionEntry], zone: tzinfo | None, now_ns: int) -> dict[str, Any]:
    """Return one object that has a list of the sessions."""
    return {"version": FORMAT_VERSION, "sessions": [_session(session, zone, now_ns) for session in sessions]}


def _session(session: SessionEntry, zone: tzinfo | None, now_ns: int) -> dict[str, Any]:
    figures = {
        "time_ms": in_milliseconds(session.time_ns),
        "waiting_ms": in_milliseconds(session.waiting_ns),
        "cost_usd": session.cost_usd,
    }
    return {
        "session": session.id or None,
        "agent": session.agent,
        "project": session.project or None,
        "started": iso_time(session.start_ns, zone),
        "last_active": iso_time(session.last_ns, zone),
        "prompt": session.prompt or None,
        "rounds": len(session.rounds),
        **figures_as_json(figures),
        "running": None if session.activity is None else _activity(session.activity, zone, now_ns),
    }


def _activity(activity: Activity, zone: tzinfo | None, now_ns: int) -> dict[str, Any]:
    since_ns = activity.since_ns
    return {
        "state": activity.state,
        "name": activity.name or None,
        "summary": activity.summary or None,
        "subagent": activity.subagent or None,
        "since": None if since_ns is None else iso_time(since_ns, zone),
        "elapsed_ms": None if since_ns is None else max(now_ns - since_ns, 0) // MILLISECOND,
        "others": activity.others,
        "trace_id": activity.span.trace_id.hex(),
        "span_id": activity.span.span_id.hex(),
    }
