"""Turn history and logs into spans, and send those that the backend has not had. Nothing is lost if it is down."""

import shlex
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING

from otel_bridge.assembly.assembler import Output
from otel_bridge.cli.arguments import (
    add_delivery_arguments,
    add_input_arguments,
    command_environment,
    flags_of,
    may_send,
)
from otel_bridge.cli.delivery_report import report_delivery
from otel_bridge.cli.filters import add_filter_arguments, filters_of
from otel_bridge.cli.input_files import chosen_agents, input_files, make_reading, plan_jobs
from otel_bridge.cli.messages import InputWarnings, say, say_some, warn
from otel_bridge.cli.progress import progress_bar
from otel_bridge.extension.source import Source
from otel_bridge.files.discovery import InputFile
from otel_bridge.install.inventory import installed_files
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.times import HOUR
from otel_bridge.reading.inputs import history_paths, no_history_error
from otel_bridge.reading.tally import Tally
from otel_bridge.settings.accounts import is_named_by_key
from otel_bridge.settings.by_directory import SettingsByDirectory
from otel_bridge.settings.endpoint import address_of, destination_name
from otel_bridge.settings.load import Settings
from otel_bridge.sources.registry import DEFAULT_AGENT
from otel_bridge.views.text import clock, counted

if TYPE_CHECKING:
    from otel_bridge.extension.jobs import EndOfInput, Job
    from otel_bridge.reading.batches import Reading
    from otel_bridge.reading.import_archive import ImportArchive
    from otel_bridge.reading.import_target import ImportTarget
    from otel_bridge.reading.importer import Importer

_MOST_SERVICES_LISTED = 5
_JAEGER_LOOKBACK = "Jaeger looks back one hour by default. Choose Lookback > Custom Time Range"


def add_arguments(parser: ArgumentParser) -> None:
    """Add the flags of `import`."""
    add_input_arguments(parser)
    add_filter_arguments(parser)
    add_delivery_arguments(parser)
    parser.add_argument("-o", "--output", metavar="FILE", help="write OTLP/JSON lines to FILE or -, and keep no state")
    parser.add_argument("--again", action="store_true", help="also send the spans that were sent before")
    parser.add_argument("--close", action="store_true", help="also send rounds that may still be running")


def run(arguments: Namespace) -> int:
    """Run `import`, and return its exit status."""
    if arguments.output and arguments.endpoint:
        raise BridgeError("give --endpoint or --output, not both")
    settings = SettingsByDirectory(command_environment(), flags_of(arguments), is_local_input=bool(arguments.paths))
    if not arguments.output and not may_send(settings.here):
        return 0

    agents = _agents_to_import(arguments, settings.here)
    paths = arguments.paths or history_paths(agents)
    with (
        input_files(paths, may_be_empty=not arguments.paths) as files,
        _open_archive(arguments, settings, files, agents) as archive,
    ):
        if not paths and not (archive and archive.jobs_without_files(())):
            raise no_history_error(agents)
        if arguments.output:
            return _write(arguments, settings, files, archive)
        return _send(arguments, settings, files, archive)


def _open_archive(
    arguments: Namespace, settings: SettingsByDirectory, files: list[InputFile], agents: Sequence[Source]
) -> AbstractContextManager["ImportArchive | None"]:
    """Open the archive, unless the command was given paths. Only whole and finished work may be added to it."""
    from otel_bridge.reading.import_archive import ImportArchive

    if arguments.paths or arguments.format or arguments.mapping or not settings.uses_archive():
        return nullcontext()
    is_filtered = replace(filters_of(arguments, settings.here.zone), agents=())
    adds = not (arguments.output or arguments.close or is_filtered)
    return closing(ImportArchive(settings, files, [agent.name for agent in agents], warn, adds=adds))


def _agents_to_import(arguments: Namespace, settings: Settings) -> list[Source]:
    """Without paths or `--agent`, choose only the agents that the user has shown a wish to trace."""
    agents = chosen_agents(arguments)
    if arguments.paths or arguments.agent:
        return agents

    traced = {DEFAULT_AGENT, *installed_files(settings.state)}
    for agent in agents:
        if agent.name not in traced and history_paths([agent]):
            say(f"The history of {agent.title} is left out. To import it, add --agent {agent.name} or --agent all.")
    return [agent for agent in agents if agent.name in traced]


def _write(
    arguments: Namespace, settings: SettingsByDirectory, files: list[InputFile], archive: "ImportArchive | None"
) -> int:
    from otel_bridge.extension.jobs import CLOSE
    from otel_bridge.reading.export import STDOUT, export, without_output

    plan = plan_jobs(without_output(files, arguments.output), arguments, settings.here)
    reading_for = _readings(arguments, settings.here, CLOSE)
    with _feedback(plan.out, plan.jobs) as on_batch:
        tally = export(plan.jobs, settings, reading_for, arguments.output, on_batch, archive)

    where = "stdout" if arguments.output == STDOUT else arguments.output
    say(f"Wrote {counted(tally.spans, 'span')} in {counted(tally.traces, 'trace')} to {where}.")
    return 0


def _send(
    arguments: Namespace, settings: SettingsByDirectory, files: list[InputFile], archive: "ImportArchive | None"
) -> int:
    from otel_bridge.reading.importer import Importer

    importer = Importer(settings, archive, again=arguments.again)
    try:
        # With --format or --mapping, a file that was passed over as foreign may now be read.
        importer.add_files(files, reread=bool(arguments.format or arguments.mapping))
        if importer.has_news:
            plan = plan_jobs(files, arguments, settings.here)
            _read(importer, arguments, settings.here, plan.jobs, plan.out)
        if archive is not None and not importer.has_given_up:
            _read_archived(importer, arguments, settings.here, archive)
        importer.resume_waiting()
        drained = importer.drain()
    finally:
        for target in importer.targets:
            target.sender.stop()

    _say_what_was_read(importer)
    if importer.has_left_out and any(target.has_new_key for target in importer.targets):
        say("This key is taken to replace an earlier one. If it is another account's, add --account NAME.")
    is_delivered = [_report(target, arguments, drained=target in drained) for target in importer.targets]
    is_left_behind = _report_other_keys(importer)
    for target in importer.targets:
        target.outbox.close()
    return 0 if all(is_delivered) and not is_left_behind else 1


def _report(target: "ImportTarget", arguments: Namespace, *, drained: bool) -> bool:
    """Say what became of one destination's spans, and return whether all were delivered."""
    before = target.balance_before
    after = target.outbox.balance()
    is_delivered = report_delivery(target.outbox.destination, before, after, target.sender.problem, drained=drained)
    if arguments.header and after.waiting and not drained:
        say("Headers are not stored with spans, so give `flush` the --header too, with its --endpoint.")
    if target.gave_up:
        say("The import stopped early. Run it again once the backend is up, and it goes on from here.")
        return False
    if after.delivered > before.delivered and target.tally.traces:
        _say_where(target.settings, target.tally)
    return is_delivered


def _report_other_keys(importer: "Importer") -> bool:
    """Name the spans that count as imported and still wait under another key. Return whether there are any."""
    if not importer.has_left_out:
        return False
    own = {target.outbox.destination for target in importer.targets}
    addresses = set(map(address_of, own))
    endpoints = [target.settings.endpoint for target in importer.targets]
    replaced = {destination_name(each.address, each.account.replaces) for each in endpoints if each.account.replaces}
    has_any = False
    for name, balance in importer.targets[0].outbox.balances().items():
        is_related = name in replaced or (address_of(name) in addresses and is_named_by_key(name))
        if balance.waiting and is_related and name not in own:
            has_any = True
            say(f"error: {counted(balance.waiting, 'span')} for {name} still wait, under another key.")
            say(f"`otel-bridge flush --from {shlex.quote(name)}` sends them with the current one.")
    return has_any


def _read_archived(importer: "Importer", arguments: Namespace, settings: Settings, archive: "ImportArchive") -> None:
    """Import the sessions whose files are gone."""
    jobs = archive.jobs_without_files(importer.tally.trace_ids)
    importer.add_files([file for job in jobs for file in job.files])
    if importer.has_news:
        _read(importer, arguments, settings, jobs, Output())


def _read(
    importer: "Importer", arguments: Namespace, settings: Settings, jobs: Sequence["Job"], planning: Output
) -> None:
    from otel_bridge.extension.jobs import CLOSE, EndOfInput

    end_of_input = CLOSE if arguments.close else EndOfInput(time.time_ns())
    reading_for = _readings(arguments, settings, end_of_input)
    jobs = importer.changed(jobs)
    with _feedback(planning, jobs) as on_batch:
        importer.read(jobs, reading_for, on_batch)


def _readings(arguments: Namespace, here: Settings, end_of_input: "EndOfInput") -> Callable[[Settings], "Reading"]:
    """Return the function that says how to read a job with its own settings."""
    filters = filters_of(arguments, here.zone)
    if not arguments.paths:
        # `--agent` has chosen the histories, and a filter would keep their files from being marked as read.
        filters = replace(filters, agents=())
    return lambda settings: make_reading(settings, settings.content, end_of_input, filters)


@contextmanager
def _feedback(planning: Output, jobs: Sequence["Job"]) -> Iterator[Callable[[Output], None]]:
    """Yield the function that shows a batch's warnings and moves the progress bar."""
    from otel_bridge.extension.jobs import size_of

    warnings = InputWarnings()
    warnings.note(planning)
    with progress_bar(sum(map(size_of, jobs))) as advance:

        def on_batch(batch: Output) -> None:
            warnings.note(batch)
            advance(batch.bytes_read)

        yield on_batch
    warnings.sum_up()


def _say_what_was_read(importer: "Importer") -> None:
    tally = importer.tally
    if importer.unchanged and not tally.spans:
        say("Nothing is new since the last import. To send everything once more, use --again.")
    else:
        message = f"Read {counted(tally.spans, 'span')}"
        if tally.traces:
            message += f" in {counted(tally.traces, 'trace')}"
        if tally.new < tally.spans:
            message += f"; {tally.spans - tally.new:,} of them had been imported before"
        say(f"{message}.")

    if tally.held:
        say("Held back work that may still be running. A later import sends it, or --close does now:")
        say_some(tally.held)


def _say_where(settings: Settings, tally: Tally) -> None:
    services = settings.service_name or ", ".join(sorted(tally.services)[:_MOST_SERVICES_LISTED])
    is_jaeger = settings.endpoint.may_be_local_jaeger
    page = "In Jaeger, usually at http://localhost:16686" if is_jaeger else "In your backend"
    say(f"{page}, search the service {services}.")
    if tally.first_ns < time.time_ns() - HOUR:
        first = _to_the_minute(tally.first_ns, settings)
        last = _to_the_minute(tally.last_ns, settings)
        advice = _JAEGER_LOOKBACK if is_jaeger else "Set the search's time range to that"
        period = first if first == last else f"{first} to {last}"
        say(f"The traces date from {period}.")
        say(f"{advice}, or look up a trace id from `otel-bridge show`.")


def _to_the_minute(time_ns: int, settings: Settings) -> str:
    return clock(time_ns, settings.zone).rpartition(":")[0]
