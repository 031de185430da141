"""The spans of a run go to the backend of their session's settings, to the archive, and to the file of `--output`."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from otel_bridge.archive.sink import ArchiveSink, LiveArchive
from otel_bridge.assembly.assembler import Output
from otel_bridge.delivery.balance import Balance
from otel_bridge.delivery.json_lines import json_lines
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.findings import Location
from otel_bridge.model.span import Span
from otel_bridge.pipeline.configuration import policy_from
from otel_bridge.pipeline.destination import Destination, OutboxSink
from otel_bridge.pipeline.pipeline import CallbackSink, Pipeline, Sink
from otel_bridge.reading.routing import resources_of
from otel_bridge.running.ci_attributes import ci_attributes
from otel_bridge.settings.load import Settings, load_settings
from otel_bridge.settings.standard import is_sdk_disabled

# The times are in seconds. A job is waiting, so a backend that has come back is noticed soon.
_LONGEST_PAUSE = 2.0
_POLL_INTERVAL = 0.1


class Delivery(NamedTuple):
    """Says what has become of the spans for one backend since the run first had one for it."""

    destination: str
    change: Balance
    waiting: int
    problem: str


class _Backend(NamedTuple):
    settings: Settings
    destination: Destination
    before: Balance


class Route(NamedTuple):
    """Holds the settings of one session, and the way that its spans take."""

    settings: Settings
    pipeline: Pipeline
    destination: Destination | None


class OutputFile:
    """Holds the file of `--output`. Each write reaches the disk at once, so a run that is killed leaves whole lines."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._written: set[bytes] = set()
        self._whole_path = os.path.abspath(path)
        self._store("wb", [])

    @property
    def spans(self) -> int:
        return len(self._written)

    def write(self, settings: Settings, spans: list[Span]) -> None:
        if fresh := {span.span_id: span for span in spans if span.span_id not in self._written}:
            self._store("ab", list(json_lines(list(fresh.values()), resources_of(settings))))
            self._written.update(fresh)

    def _store(self, mode: str, lines: list[bytes]) -> None:
        try:
            os.makedirs(os.path.dirname(self._whole_path), exist_ok=True)
            with open(self._whole_path, mode) as file:
                file.writelines(lines)
        except OSError as error:
            raise BridgeError(f"cannot write {self.path}: {error.strerror}") from error


class Routes:
    """Resolves the settings of a run's sessions, and owns all that their spans are written to."""

    def __init__(
        self,
        here: Settings,
        environment: Mapping[str, str],
        flags: Mapping[str, object],
        output: OutputFile | None,
        warn: Callable[[str], None],
    ) -> None:
        """`here` are the settings that the environment and the flags give in the current folder."""
        self._environment = environment
        self._flags = {**flags, "config_file": here.config, "state_folder": here.state}
        self._output = output
        self._warn = warn
        self._archive = LiveArchive(here.state, warn)
        self._backends: list[_Backend] = []

    def open(self, directory: str, variables: Mapping[str, str]) -> Route:
        """Make the route of a session. Raise BridgeError if its settings are wrong."""
        settings = load_settings({**self._environment, **variables}, directory=directory or None, **self._flags)
        labels = ci_attributes(self._environment) | settings.resource_attributes
        settings = replace(settings, resource_attributes=labels, inherit_traceparent=True)

        sinks: list[Sink] = [ArchiveSink(settings, self._archive, directory)]
        destination = None
        if sends(settings, self._environment, has_output=self._output is not None):
            destination = self._destination_of(settings)
            sinks.append(OutboxSink(settings, destination))
        if self._output is not None:
            sinks.append(CallbackSink(policy_from(settings), partial(self._output.write, settings)))
        return Route(settings, Pipeline(*sinks), destination)

    def submit(self, route: Route, batch: Output, location: Location) -> None:
        """Do as `Pipeline.submit` does, and keep a later `import` from sending what hooks alone have told."""
        if route.settings.archive_days:
            self._archive.rule_out(batch.superseded)
        route.pipeline.submit(batch, location)
        if route.destination is not None:
            route.destination.outbox.rule_out(batch.superseded)

    def deliver(self, seconds: float, is_told_to_leave: Callable[[], bool]) -> Iterator[Delivery]:
        """Wait until the backends have all spans, or cannot get them within this time."""
        deadline = time.monotonic() + seconds
        for backend in self._backends:
            backend.destination.sender.try_again_now()
        for _, destination, before in self._backends:
            sender = destination.sender
            while not sender.drain(_POLL_INTERVAL, stall_timeout=seconds):
                if time.monotonic() >= deadline or sender.is_stuck(seconds) or is_told_to_leave():
                    break
            sender.stop()
            destination.drop_backlog()
            after = destination.outbox.balance()
            problem = after.problem or sender.problem
            yield Delivery(destination.outbox.destination, after.since(before), after.waiting, problem)

    def close(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._archive.close)
            for backend in self._backends:
                stack.callback(backend.destination.outbox.close)
                stack.callback(backend.destination.sender.stop, 0)

    def _destination_of(self, settings: Settings) -> Destination:
        for backend in self._backends:
            if backend.settings.endpoint == settings.endpoint:
                return backend.destination
        destination = Destination(settings, warn=self._warn, longest_pause=_LONGEST_PAUSE)
        self._backends.append(_Backend(settings, destination, destination.outbox.balance()))
        return destination


def sends(settings: Settings, environment: Mapping[str, str], *, has_output: bool) -> bool:
    """Say whether spans go to a backend. Whoever asks for a file and names no endpoint wants only the file."""
    return not is_sdk_disabled(environment) and (settings.endpoint_is_chosen or not has_output)
