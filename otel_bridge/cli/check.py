"""List what is broken or out of order in a log, with file and line. Exits 1 if anything is."""

import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import replace

from otel_bridge.assembly.assembler import Output
from otel_bridge.cli.arguments import add_input_arguments, settings_of
from otel_bridge.cli.input_files import make_reading, read_all
from otel_bridge.cli.messages import InputWarnings, say, say_some
from otel_bridge.extension.jobs import CLOSE, EndOfInput
from otel_bridge.model.errors import BridgeError
from otel_bridge.privacy.level import Level
from otel_bridge.views.checks import CheckResults


def add_arguments(parser: ArgumentParser) -> None:
    add_input_arguments(parser, since=False)
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    parser.add_argument("--close", action="store_true", help="the log is complete: work that is still open is a fault")


def run(arguments: Namespace) -> int:
    settings = settings_of(arguments)
    reading = make_reading(arguments, settings, Level.NONE, CLOSE if arguments.close else EndOfInput(time.time_ns()))
    reading = replace(reading, options=replace(reading.options, checks=True, prices=False))
    results = CheckResults(mask=reading.policy.label)
    warnings = InputWarnings()

    def batches() -> Iterator[Output]:
        count = 0
        for batch in read_all(arguments, settings, reading, None):
            count += 1
            warnings.note((), batch.skipped)
            yield batch
        if count <= 1 and not results.counts:  # The first batch is the planning's.
            raise BridgeError("nothing was checked: the input holds no log that otel-bridge reads")

    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    for line in results.as_json(batches()) if arguments.json else results.as_text(batches()):
        print(line)
    sys.stdout.flush()
    warnings.sum_up()
    if results.running:
        say("This work may still be running, which is no fault. If the log is complete, use --close:")
        say_some(results.running)
    say(results.summary())
    return 1 if results.counts else 0
