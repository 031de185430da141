"""This module writes the findings of `check`, as lines of text or as one JSON document.

Both forms are written as the findings come, since a log can hold millions of them.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from otel_bridge.assembly.assembler import Output
from otel_bridge.model.findings import Finding
from otel_bridge.views.text import counted, escape_controls

JSON_VERSION = 1


class CheckResults:
    """This writes the findings of some batches, and counts what it has seen on the way.

    Messages quote ids and names from the input, so each passes through `mask`, as attributes do.
    """

    def __init__(self, mask: Callable[[str], str]) -> None:
        self.counts: Counter[str] = Counter()  # The key is the rule.
        self.traces = 0
        self.running: list[str] = []  # Each describes work that is open, and may still end.
        self._mask = mask

    def as_text(self, batches: Iterable[Output]) -> Iterator[str]:
        """Yield `path:line: rule: message` for each finding, which editors and terminals turn into a link."""
        for finding in self._findings(batches):
            yield escape_controls(f"{finding.location}: {finding.rule}: {finding.message}")

    def as_json(self, batches: Iterable[Output]) -> Iterator[str]:
        """Yield the lines of one JSON document, which has a line for each finding."""
        # Each line is held back until it is known whether a comma must follow it.
        line = f'{{"version": {JSON_VERSION}, "findings": ['
        comma = ""
        for finding in self._findings(batches):
            yield line + comma
            line = f"  {_finding_as_json(finding)}"
            comma = ","
        yield line

        counts = json.dumps(self.counts, sort_keys=True)
        yield f'], "counts": {counts}, "running": {json.dumps(self.running)}}}'

    def summary(self) -> str:
        """Say in one sentence how many findings there were, by rule."""
        traces = counted(self.traces, "trace")
        if not self.counts:
            return f"No findings in {traces}."
        by_rule = ", ".join(f"{number:,} {rule}" for rule, number in self.counts.most_common())
        return f"{counted(self.counts.total(), 'finding')} in {traces}: {by_rule}."

    def _findings(self, batches: Iterable[Output]) -> Iterator[Finding]:
        """Yield each batch's findings once, masked and in the order of their lines."""
        for batch in batches:
            self.running += map(self._mask, batch.held)
            self.traces += len([span for span in batch.spans if span.is_root])

            distinct = dict.fromkeys(batch.findings)
            for finding in sorted(distinct, key=lambda finding: finding.location):
                self.counts[finding.rule] += 1
                yield finding._replace(message=self._mask(finding.message))


def _finding_as_json(finding: Finding) -> str:
    location = finding.location
    record = {"rule": finding.rule, "file": location.path, "line": location.line or None, "message": finding.message}
    return json.dumps(record)
