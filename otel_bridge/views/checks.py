"""Findings as lines of text, or as one JSON document. Both are written as they come, since a log can hold millions."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from otel_bridge.model.findings import Finding
from otel_bridge.views.text import counted, escape_controls

JSON_VERSION = 1


def as_text(findings: Iterable[Finding]) -> Iterator[str]:
    """`path:line: rule: message`, which editors and terminals turn into a link."""
    return (escape_controls(f"{finding.location}: {finding.rule}: {finding.message}") for finding in findings)


def as_json(findings: Iterable[Finding], running: Sequence[str]) -> Iterator[str]:
    """The lines of the document. `running` is read once `findings` is used up."""
    counts: Counter[str] = Counter()
    line = f'{{"version": {JSON_VERSION}, "findings": ['
    for rule, location, message in findings:
        yield f"{line}," if counts else line
        counts[rule] += 1
        line = "  " + json.dumps(
            {"rule": rule, "file": location.path, "line": location.line or None, "message": message}
        )
    yield line
    yield f'], "counts": {json.dumps(counts, sort_keys=True)}, "running": {json.dumps(running)}}}'


def summary(counts: Counter[str], traces: int) -> str:
    if not counts:
        return f"No findings in {counted(traces, 'trace')}."
    by_rule = ", ".join(f"{number:,} {rule}" for rule, number in counts.most_common())
    return f"{counted(counts.total(), 'finding')} in {counted(traces, 'trace')}: {by_rule}."
