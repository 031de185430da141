"""Each span of a live session takes the route of the settings that the session had when the span ended."""

from bisect import bisect_left
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from otel_bridge.archive.policy import assembly_level
from otel_bridge.archive.sink import ArchiveSink, LiveArchive
from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.findings import Location
from otel_bridge.pipeline.configuration import options_from, policy_from
from otel_bridge.pipeline.destination import Destination, OutboxSink
from otel_bridge.pipeline.pipeline import Pipeline
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level
from otel_bridge.settings.load import Settings, load_settings
from otel_bridge.settings.repository import check_home
from otel_bridge.worker.destinations import OpenDestinations
from otel_bridge.worker.origins import Origin, Period


class _Route(NamedTuple):
    """Holds the settings of one period of a session, and the pipeline that they give."""

    settings: Settings
    pipeline: Pipeline
    problem: str = ""  # If there is one, the pipeline sends nothing.


class SessionRoutes:
    """Resolves the settings of one session. A mistake in config.toml raises BridgeError."""

    def __init__(
        self, origin: Origin, config: Path, state: Path, destinations: OpenDestinations, archive: LiveArchive
    ) -> None:
        self._archive = archive
        self.destinations: list[Destination] = []
        self._directory = origin.directory
        self._places = {"config_file": config, "state_folder": state, "directory": origin.directory}
        self._routes = [self._route_of(period, destinations) for period in origin.periods]
        self._changes_ns = [period.since_ns for period in origin.periods[1:]]

    @property
    def settings(self) -> Settings:
        """Return the settings that the session has now."""
        return self._routes[-1].settings

    @property
    def problem(self) -> str:
        """Say what is wrong with the variables that the session has now, if anything."""
        return self._routes[-1].problem

    def policy(self) -> ContentPolicy:
        """Return the policy for the hook events that come now."""
        return policy_from(self.settings)

    def options(self) -> Options:
        levels = [assembly_level(route.settings) for route in self._routes]
        options = options_from(self.settings, max(levels, key=list(Level).index))
        return replace(options, events_have_text=self.settings.content is not Level.NONE)

    def submit(self, batch: Output, location: Location) -> None:
        """Do as `Pipeline.submit` does, with each span in the pipeline of its time."""
        spans = batch.take_spans()
        if self.settings.archive_days:
            self._archive.rule_out(batch.superseded)
        errors = []
        for index, route in enumerate(self._routes):
            batch.spans += [span for span in spans if bisect_left(self._changes_ns, span.end_ns) == index]
            try:
                route.pipeline.submit(batch, location)
            except BridgeError as error:
                errors.append(error)
        if errors:
            raise errors[0]
        for destination in self.destinations:
            destination.outbox.rule_out(batch.superseded)

    def _route_of(self, period: Period, destinations: OpenDestinations) -> _Route:
        try:
            settings = load_settings(period.variables, **self._places)
            check_home(period.reported, period.variables, self._directory, settings.config)
        except BridgeError as error:
            # If the file is at fault, this raises too, and the events wait until it is fixed. Variables cannot be
            # fixed, and what they were meant to say is unknown, so such a session's spans are left to `import`.
            saved = load_settings({}, **self._places)
            return _Route(replace(saved, content=Level.NONE), Pipeline(), str(error))
        destination = destinations.of(settings)
        self.destinations.append(destination)
        archive_sink = ArchiveSink(settings, self._archive, self._directory)
        return _Route(settings, Pipeline(OutboxSink(settings, destination), archive_sink))
