"""This module makes the spans of waits for a person.

Only the plugin hears of a request for permission. Without its events, a wait is inferred. Either way the first wait of
a call has the same id, so an import adds none to what was traced live.
"""

from otel_bridge.assembly.builder import (
    SUCCESS,
    EndStatus,
    Operation,
    ToolExecution,
    ToolNature,
    WaitClues,
    add_inferred_wait,
)
from otel_bridge.model import ids
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import Outcome, Timing
from otel_bridge.model.times import MILLISECOND, SECOND
from otel_bridge.sources.opencode.assembly.calls import SITES_REMEMBERED, CallSite
from otel_bridge.sources.opencode.assembly.events import PluginEvent
from otel_bridge.sources.opencode.assembly.outcomes import REJECTED
from otel_bridge.sources.opencode.assembly.tools import ASKING_TOOLS, NATURES

CallKey = tuple[str, str]  # the ids of the message and of the call

_CUT_SHORT = (Outcome.DENIED, Outcome.INTERRUPTED, Outcome.UNFINISHED)


class Waits:
    """Joins the requests for permission to their calls, whichever is heard of first."""

    def __init__(self, *, has_plugin: bool) -> None:
        self._has_plugin = has_plugin
        self._requests: Recent[CallKey, dict[str, PluginEvent]] = Recent(SITES_REMEMBERED)
        self._spanned: Recent[str, bool] = Recent(SITES_REMEMBERED)  # the ids of requests
        self._late: Recent[CallKey, CallSite] = Recent(SITES_REMEMBERED)  # calls whose spans are out

    def note_request(self, event: PluginEvent) -> None:
        """Take a request for permission, or the reply to one."""
        key = (event.message_id, event.call_id)
        site = self._late.get(key)
        if site is None:
            requests = self._requests.get(key) or {}
            self._requests[key] = requests
            if event.reply or event.request_id not in requests:
                requests[event.request_id] = event
        elif event.reply and not site.has_inferred_wait:
            self._add_measured(site, event)

    def add_waits(self, message_id: str, site: CallSite, call: ToolExecution) -> None:
        """Make the waits of a call that has ended, before its own span is made."""
        if self._has_plugin and self._add_requested((message_id, call.call_id), site, call):
            return

        was_refused = call.status.error_type == REJECTED
        if call.end_ns - call.start_ns < SECOND and not was_refused and site.tool not in ASKING_TOOLS:
            return  # No rule finds a wait in such a call, and nearly every call is one.
        clues = WaitClues(NATURES.get(site.tool, ToolNature.OTHER), was_asked=was_refused or None)
        if clues.only_asks and site.outcome is Outcome.UNFINISHED:
            # Its end is not known, but it did nothing other than wait.
            wait = Operation(_next_wait_id(site), call.start_ns, call.end_ns, call.timing, call.status)
            site.run.add_wait(wait, call, "input" if clues.nature is ToolNature.QUESTION else "approval")
        elif add_inferred_wait(site.run, call, _next_wait_id(site), clues) is not None:
            site.has_inferred_wait = True

    def _add_requested(self, key: CallKey, site: CallSite, call: ToolExecution) -> bool:
        """Make the waits that the plugin has told of, and say whether it has told of any."""
        self._late[key] = site
        requests = self._requests.pop(key)
        if not requests:
            return False
        in_order = sorted(requests.values(), key=lambda request: request.asked_ms)
        site.start_ms = min(site.start_ms, in_order[0].asked_ms)
        call.start_ns = site.start_ms * MILLISECOND
        for request in in_order:
            # A call that ran was allowed to, so its reply is on the way.
            if request.reply or site.outcome in _CUT_SHORT:
                self._add_measured(site, request)
        return True

    def _add_measured(self, site: CallSite, request: PluginEvent) -> None:
        if self._spanned.claim(request.request_id, True):
            return
        wait = Operation(_next_wait_id(site), request.asked_ms * MILLISECOND, request.time_ms * MILLISECOND)
        if request.reply:
            wait.timing = Timing.MEASURED
            wait.status = EndStatus(Outcome.DENIED) if request.reply == "reject" else SUCCESS
        else:
            wait.end_ns = site.end_ms * MILLISECOND
            wait.status = EndStatus(site.outcome or Outcome.UNFINISHED)
        call = ToolExecution(site.span_id, site.start_ms * MILLISECOND, site.end_ms * MILLISECOND, name=site.tool)
        site.run.add_wait(wait, call)
        site.waits += 1


def _next_wait_id(site: CallSite) -> bytes:
    return ids.span_id(site.span_id.hex(), "wait", str(site.waits))
