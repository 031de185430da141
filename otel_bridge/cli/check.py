"""List what is broken or out of order in a log, with file and line. Exits 1 if anything is."""

import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from otel_bridge.assembly.assembler import Output
from otel_bridge.cli.arguments import add_input_arguments, settings_of
from otel_bridge.cli.input_files import chosen_agents, input_files, make_reading, paths_or_histories, plan_jobs
from otel_bridge.cli.messages import InputWarnings, say, say_some
from otel_bridge.extension.jobs import CLOSE, EndOfInput
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.filters import NO_FILTERS
from otel_bridge.privacy.level import Level
from otel_bridge.reading.planning import Plan
from otel_bridge.reading.pool import run_jobs
from otel_bridge.views.checks import CheckResults


def add_arguments(parser: ArgumentParser) -> None:
    """Add the flags of `check`."""
    add_input_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    parser.add_argument("--close", action="store_true", help="the log is complete: work that is still open is a fault")


def run(arguments: Namespace) -> int:
    """Run `check`, and return its exit status."""
    settings = settings_of(arguments)
    end_of_input = CLOSE if arguments.close else EndOfInput(time.time_ns())
    reading = make_reading(settings, Level.NONE, end_of_input, NO_FILTERS)
    reading = reading.with_options(replace(reading.options, checks=True, prices=False))
    results = CheckResults(mask=reading.policy.label)
    warnings = InputWarnings()

    def batches(plan: Plan) -> Iterator[Output]:
        for batch in chain([plan.out], run_jobs(plan.jobs, reading.batches)):
            warnings.count_skipped(batch)
            yield batch

    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    with input_files(paths_or_histories(arguments, chosen_agents(arguments))) as files:
        plan = plan_jobs(files, arguments, settings)
        if not plan.jobs and not plan.out.findings:
            raise BridgeError("nothing was checked: the input holds no log that otel-bridge reads")
        format_findings = results.as_json if arguments.json else results.as_text
        for line in format_findings(batches(plan)):
            print(line)
    sys.stdout.flush()

    warnings.sum_up()
    if results.running:
        say("This work may still be running, which is no fault. If the log is complete, use --close:")
        say_some(results.running)
    say(results.summary())
    return 1 if results.counts else 0
