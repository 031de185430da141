"""Turn history and logs into spans, and send those that the backend has not had. Nothing is lost if it is down."""

import os
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from otel_bridge.cli.arguments import add_delivery_arguments, add_input_arguments, settings_of
from otel_bridge.cli.delivery_report import report_delivery
from otel_bridge.cli.input_files import input_files, make_reading, plan_jobs
from otel_bridge.cli.messages import InputWarnings, say, say_some
from otel_bridge.cli.progress import progress_bar
from otel_bridge.delivery.background import BackgroundSender
from otel_bridge.delivery.outbox import Outbox
from otel_bridge.files.discovery import InputFile
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.times import HOUR
from otel_bridge.reading.tally import Tally
from otel_bridge.settings.load import Settings
from otel_bridge.views.text import clock, counted

_LONGEST_PAUSE = 2.0


def add_arguments(parser: ArgumentParser) -> None:
    add_input_arguments(parser)
    add_delivery_arguments(parser)
    parser.add_argument("-o", "--output", metavar="FILE", help="write OTLP/JSON lines to FILE or -, and keep no state")
    parser.add_argument("--again", action="store_true", help="also send the spans that were sent before")
    parser.add_argument("--close", action="store_true", help="also send rounds that may still be running")


def run(arguments: Namespace) -> int:
    if arguments.output and arguments.endpoint:
        raise BridgeError("give --endpoint or --output, not both")
    settings = settings_of(arguments)
    with input_files(arguments.paths) as files:
        return _write(arguments, settings, files) if arguments.output else _send(arguments, settings, files)


def _write(arguments: Namespace, settings: Settings, files: list[InputFile]) -> int:
    from otel_bridge.delivery.json_lines import json_lines
    from otel_bridge.delivery.otlp import Resources
    from otel_bridge.extension.jobs import CLOSE
    from otel_bridge.model.recent import Recent

    target = os.path.realpath(arguments.output)
    same = [file for file in files if os.path.exists(target) and os.path.realpath(file.path) == target]
    if same and (same[0].named or not _is_our_output(target)):
        raise BridgeError(f"--output {arguments.output} is one of the inputs")
    jobs, planning = plan_jobs([file for file in files if file not in same], arguments, settings)
    reading = make_reading(arguments, settings, settings.content, CLOSE)
    resources = Resources(settings.service_name, settings.resource_attributes)
    warnings = InputWarnings()
    tally = Tally()
    warnings.note(planning.findings, planning.skipped)
    written: Recent[bytes, bool] = Recent(200_000)
    with _output(arguments.output) as output, progress_bar(sum(f.size for job in jobs for f in job.files)) as advance:
        for job in jobs:
            for batch in reading.batches(job):
                warnings.note(batch.findings, batch.skipped)
                if fresh := {span.span_id: span for span in batch.spans[::-1] if span.span_id not in written}:
                    for span_id in fresh:
                        written[span_id] = True
                    output.writelines(json_lines(list(fresh.values())[::-1], resources))
                    tally.count(list(fresh.values()))
            advance(sum(file.size for file in job.files))
    warnings.sum_up()
    where = "stdout" if arguments.output == "-" else arguments.output
    say(f"Wrote {counted(tally.spans, 'span')} in {counted(tally.traces, 'trace')} to {where}.")
    return 0


def _send(arguments: Namespace, settings: Settings, files: list[InputFile]) -> int:
    outbox = Outbox(settings.state, settings.endpoint.name, settings.max_disk_mb)
    sender = BackgroundSender(outbox, settings.endpoint, _LONGEST_PAUSE)
    before = outbox.without_repairs(outbox.balance())
    tally = Tally()
    # With --format, a file that was passed over as foreign may now be read.
    unchanged = set() if arguments.again or arguments.format else outbox.files_read(f.fingerprint for f in files)
    finished = True
    try:
        if len(unchanged) < len(files):
            finished = _read_into(outbox, sender, arguments, settings, files, unchanged, tally)
        drained = sender.drain()
    finally:
        sender.stop()
    after = outbox.balance()
    outbox.close()
    if tally.spans or not unchanged:
        old = f"; {tally.spans - tally.new:,} of them had been imported before" if tally.new < tally.spans else ""
        traces = f" in {counted(tally.traces, 'trace')}" if tally.traces else ""  # one counts once its root has ended
        say(f"Read {counted(tally.spans, 'span')}{traces}{old}.")
    else:
        say("Nothing is new since the last import. To send everything once more, use --again.")
    if tally.held:
        say("Held back work that may still be running. A later import sends it, or --close does now:")
        say_some(tally.held)
    is_delivered = report_delivery(settings.endpoint.name, before, after, sender.problem, drained=drained)
    if arguments.header and after.waiting and not drained:
        say("Headers are not stored with spans, so give `flush` the --header too, with its --endpoint.")
    if not finished:
        say("The import stopped early. Run it again once the backend is up, and it goes on from here.")
    elif after.delivered > before.delivered and tally.traces:
        _say_where(settings, tally)
    return 0 if is_delivered and finished else 1


def _read_into(
    outbox: Outbox,
    sender: BackgroundSender,
    arguments: Namespace,
    settings: Settings,
    files: list[InputFile],
    unchanged: set[str],
    tally: Tally,
) -> bool:
    from otel_bridge.extension.jobs import CLOSE, EndOfInput
    from otel_bridge.reading.importer import Importer

    reading = make_reading(
        arguments, settings, settings.content, CLOSE if arguments.close else EndOfInput(time.time_ns())
    )
    jobs, planning = plan_jobs(files, arguments, settings)
    warnings = InputWarnings()
    warnings.note(planning.findings, planning.skipped)
    jobs = [job for job in jobs if any(file.fingerprint not in unchanged for file in job.files)]
    unfinished = dict(enumerate(jobs))
    importer = Importer(settings, reading, again=arguments.again)
    with progress_bar(sum(file.size for job in jobs for file in job.files)) as advance:
        for step in importer.run(jobs, sender):
            warnings.note(step.out.findings, step.out.skipped)
            tally.merge(step.tally)
            advance(step.out.bytes_read)
            if step.finished is not None:
                del unfinished[step.finished]
    warnings.sum_up()
    if not reading.since_ns:
        open_files = {file for job in unfinished.values() for file in job.files}
        done = {file.fingerprint for file in files if file not in open_files and file.path == file.label}
        outbox.mark_files_read(done - unchanged)
    return not importer.gave_up


def _say_where(settings: Settings, tally: Tally) -> None:
    services = settings.service_name or ", ".join(sorted(tally.services)[:5])
    page = "In Jaeger, usually at http://localhost:16686" if settings.endpoint.is_local else "In your backend"
    say(f"{page}, search the service {services}.")
    if tally.first_ns < time.time_ns() - HOUR:
        first, last = (clock(time_ns, settings.zone)[:16] for time_ns in (tally.first_ns, tally.last_ns))
        say(f"The traces date from {first} to {last}. Jaeger looks back one hour, and by its menu two days at most.")
        say("For more, choose Lookback > Custom Time Range, or look up a trace id from `otel-bridge show`.")


def _is_our_output(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(17) in (b'{"resourceSpans":', b"")


@contextmanager
def _output(path: str) -> Iterator[IO[bytes]]:
    if path == "-":
        yield sys.stdout.buffer
        return
    try:
        with open(path, "wb") as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise BridgeError(f"cannot write {path}: {error.strerror}") from error
