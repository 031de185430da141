"""These are the events that our plugin reports. They hold ids and times, and never any text."""

import msgspec

from otel_bridge.sources.opencode.assembly.records import Milliseconds

BUSY = "session.busy"
IDLE = "session.idle"
RETRY = "session.retry"
PERMISSION_ASKED = "permission.asked"
PERMISSION_REPLIED = "permission.replied"


class PluginEvent(msgspec.Struct):
    """This is the payload of one event. Each is a process of its own, so they arrive in any order."""

    hook_event_name: str
    session_id: str  # of the main session
    own_session_id: str = ""  # of the session in which it happened, which may be a subagent's
    time_ms: Milliseconds = 0
    cwd: str = ""
    data_folder: str = ""
    database: str = ""  # the value of OPENCODE_DB
    # A retry has the time at which the next attempt is due.
    next_ms: Milliseconds = 0
    # Both events of a permission have these, and the second has the reply.
    request_id: str = ""
    message_id: str = ""
    call_id: str = ""
    asked_ms: Milliseconds = 0
    reply: str = ""
