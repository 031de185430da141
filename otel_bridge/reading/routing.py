"""Each job is read with the settings of its own working directory."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Generic, TypeVar

from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.delivery.otlp import Resources
from otel_bridge.extension.jobs import EndOfInput, Job
from otel_bridge.files.discovery import InputFile
from otel_bridge.reading.pool import run_jobs
from otel_bridge.settings.by_directory import SettingsByDirectory
from otel_bridge.settings.load import Settings

Result = TypeVar("Result")


@dataclass(slots=True)
class _RoutedJob(Job):
    """Carries the number of a job's settings into the process that runs it."""

    job: Job
    route: int

    @property
    def files(self) -> Sequence[InputFile]:
        return self.job.files

    def run(self, out: Output, options: Options, end_of_input: EndOfInput) -> Iterator[None]:
        return self.job.run(out, options, end_of_input)


@dataclass(slots=True)
class _RoutedWork(Generic[Result]):
    """Gives each job to the work of its route."""

    works: list[Callable[[Job], Iterator[Result]]]

    def __call__(self, routed: Job) -> Iterator[tuple[int, Result]]:
        assert isinstance(routed, _RoutedJob)
        for result in self.works[routed.route](routed.job):
            yield routed.route, result


def resources_of(settings: Settings) -> Resources:
    return Resources(settings.service_name, settings.resource_attributes)


def run_routed(
    jobs: Sequence[Job],
    by_directory: SettingsByDirectory,
    work_for: Callable[[Settings], Callable[[Job], Iterator[Result]]],
) -> Generator[tuple[Settings, Result], None, None]:
    """Do as `run_jobs` does, with the work that fits each job's settings. Yield each result with those settings."""
    routes: list[Settings] = []
    routed_jobs = []
    for job in jobs:
        settings = by_directory.of_session(job.working_directory) if by_directory.has_projects else by_directory.here
        if settings not in routes:
            routes.append(settings)
        routed_jobs.append(_RoutedJob(job, routes.index(settings)))

    work = _RoutedWork([work_for(settings) for settings in routes])
    with closing(run_jobs(routed_jobs, work)) as results:
        for route, result in results:
            yield routes[route], result
