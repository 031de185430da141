"""List what is broken or out of order in a log, with file and line. Exits 1 if anything is."""

import sys
import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from otel_bridge.assembly.assembler import Output
from otel_bridge.cli.arguments import add_input_arguments, settings_of
from otel_bridge.cli.input_files import make_reading, read_all
from otel_bridge.cli.messages import InputWarnings, say, say_some
from otel_bridge.extension.jobs import CLOSE, EndOfInput
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.findings import Finding
from otel_bridge.model.span import Kind
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level
from otel_bridge.views import checks


def add_arguments(parser: ArgumentParser) -> None:
    add_input_arguments(parser, since=False)
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    parser.add_argument("--close", action="store_true", help="the log is complete: work that is still open is a fault")


def run(arguments: Namespace) -> int:
    settings = settings_of(arguments)
    reading = make_reading(arguments, settings, Level.NONE, CLOSE if arguments.close else EndOfInput(time.time_ns()))
    reading = replace(reading, options=replace(reading.options, checks=True, prices=False))
    survey = _Survey(reading.policy)
    findings = survey.findings(read_all(arguments, settings, reading, None))
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    for line in checks.as_json(findings, survey.running) if arguments.json else checks.as_text(findings):
        print(line)
    sys.stdout.flush()
    survey.warnings.sum_up()
    if survey.running:
        say("This work may still be running, which is no fault. If the log is complete, use --close:")
        say_some(survey.running)
    say(checks.summary(survey.counts, survey.traces))
    return 1 if survey.counts else 0


class _Survey:
    def __init__(self, policy: ContentPolicy) -> None:
        self.counts: Counter[str] = Counter()
        self.traces = 0
        self.running: list[str] = []
        self.warnings = InputWarnings()
        self._policy = policy

    def findings(self, batches: Iterable[Output]) -> Iterator[Finding]:
        """Messages quote ids and names from the input, so they are masked as attributes are."""
        number = 0
        for number, batch in enumerate(batches):  # noqa: B007
            self.warnings.note((), batch.skipped)
            self.running += map(self._policy.label, batch.held)
            self.traces += sum(not span.parent_id or span.kind == Kind.ROUND for span in batch.spans)
            for finding in sorted(dict.fromkeys(batch.findings), key=lambda finding: finding.location):
                self.counts[finding.rule] += 1
                yield finding._replace(message=self._policy.label(finding.message))
        if not number and not self.counts:  # the first batch is the planning's
            raise BridgeError("nothing was checked: the input holds no log that otel-bridge reads")
