"""The views look at the open work of live sessions here, since only the journals know of a wait that is going on.

A journal is replayed as the worker would after a crash. Nothing is written, so the worker is not disturbed.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from otel_bridge.archive.chunks import Chunk, encode_chunks
from otel_bridge.archive.policy import masked_resource
from otel_bridge.assembly.assembler import Options, Output, Record
from otel_bridge.extension.jobs import EndOfInput, finish
from otel_bridge.extension.live import Follower, Live
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.span import Span
from otel_bridge.pipeline.configuration import options_from
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level
from otel_bridge.settings.load import Settings, load_settings
from otel_bridge.sources.registry import find_live
from otel_bridge.worker.journal import SessionJournal, SessionKey, open_sessions
from otel_bridge.worker.origins import Origin, read_origin
from otel_bridge.worker.processes import AgentProcess
from otel_bridge.worker.session import DAMAGE, stored_id


class _Closable:
    """Lets `finish` bring a follower's open work to an end."""

    def __init__(self, follower: Follower, process_has_gone: bool) -> None:
        self._follower = follower
        self._process_has_gone = process_has_gone

    def advance(self, now_ns: int) -> Sequence[str]:
        if self._process_has_gone:
            self.close()
        else:
            self._follower.advance(now_ns)
        return ()

    def close(self) -> None:
        self._follower.close(None)


def open_work(settings: Settings, now_ns: int) -> Iterator[Chunk]:
    """Yield each trace that a journal has open, as the archive would hold it. `settings` are those of the view."""
    for key in open_sessions(settings.state):
        live = find_live(key.agent)
        if live is None:
            continue
        # The worker tells of a session that it cannot follow. The views then have the agent's own files.
        with suppress(BridgeError, OSError, *DAMAGE):
            own = _settings_of(read_origin(settings.state, key, live), settings)
            options = replace(options_from(own, Level.SUMMARY), events_have_text=own.content is not Level.NONE)
            spans = _replay(live, SessionJournal(settings.state, key), key, options, now_ns)
            policy = ContentPolicy(Level.SUMMARY, (*own.mask, *settings.mask))
            yield from encode_chunks(map(policy.apply, spans), masked_resource(own.resource_attributes, policy))


def _settings_of(origin: Origin, of_view: Settings) -> Settings:
    """Return a session's own settings, which have the masks for its text."""
    variables = origin.periods[-1].variables if origin.periods else {}
    return load_settings(variables, config_file=of_view.config, state_folder=of_view.state, directory=origin.directory)


def _replay(live: Live, journal: SessionJournal, key: SessionKey, options: Options, now_ns: int) -> list[Span]:
    checkpoint, events = journal.read()
    out = Output()
    follower = live.follow(stored_id(live, checkpoint, events) or key.name, out, options, checkpoint)
    for event in events:
        with suppress(ValueError):
            follower.add(event)
    follower.look()
    for _ in follower.read():
        pass

    already_finished = len(out.spans)
    finish(_Closable(follower, _has_gone(live, checkpoint, events)), out, EndOfInput(now_ns, preview=True))
    open_traces = {span.trace_id for span in out.spans[already_finished:]}
    return [span for span in out.spans if span.trace_id in open_traces]


def _has_gone(live: Live, checkpoint: Record | None, events: list[Record]) -> bool:
    """Say whether the agent's process is known to have ended, as after a reboot that no worker has seen yet."""
    seen = checkpoint.get("process") if checkpoint else None
    for event in events:
        if "pid" in event:
            seen = (event["pid"], event["received_ns"])
        elif live.identify(event["payload"]).name in live.start_events:
            seen = None  # The session may go on in a process that we cannot see.
    if not seen:
        return False
    pid, seen_ns = seen
    return not AgentProcess(pid, seen_ns, live.is_sdk_child).is_alive()
