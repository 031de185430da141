"""This module feeds records straight to a source's assembler, and damages them.

Going through `import` instead would hide a repeated span id.
"""

import copy
import json

from otel_bridge.assembly.assembler import FileInfo, Options, Output
from otel_bridge.delivery.json_lines import json_lines
from otel_bridge.delivery.otlp import Resources
from otel_bridge.delivery.protobuf import Encoder
from otel_bridge.model.findings import Location
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level
from otel_bridge.sources.registry import load_source
from tests.support.spans import assert_sound, by_id, spans_of

MODIFIED_NS = 1_760_000_000 * 10**9
SECRETS = ("sk-ant-api03-Zq8Lk2Vn7Xw4Rt1Yp", "ghp_Zq8Lk2Vn7Xw4Rt1YpZq8Lk2Vn7Xw4Rt1Yp00", "hunter2Zq8Lk")
SECRET_TEXT = f"use {SECRETS[0]} and {SECRETS[1]} at https://ann:{SECRETS[2]}@example.com/x"
ODD_VALUES = (
    *(None, True, False, 0, -1, 1.5, 1e308, 10**30, -(10**30), "", " ", "x", "-5", "nan", "²", "\x1b[2J", "mcp__"),
    *("1973-04-01T00:00:00Z", "2262-01-01T00:00:00Z", "9" * 5000, [], [None], [[]], ["x"], [{}], {}, {"x": {}}),
)


class Feeder:
    """The feeder drives one assembler, and numbers the records as the lines of one file."""

    def __init__(self, format, level=Level.NONE, **options):
        self.out = Output()
        self.line = 0
        self._policy = ContentPolicy(level)
        self.assembler = load_source(format).assembler(self.out, Options(level, **options))
        self.assembler.begin(FileInfo("log", MODIFIED_NS, {}))

    def feed(self, records):
        for record in records:
            self.line += 1
            self.assembler.feed(record, Location("log", self.line))
        return self

    def close(self):
        self.assembler.close()
        return self

    @property
    def spans(self):
        """Return the spans given out so far, as a backend would get them."""
        spans = [self._policy.apply(span) for span in self.out.spans]
        resources = Resources("", {})
        for span in spans:
            assert Encoder(resources).encode(span)
        return spans_of(map(json.loads, json_lines(spans, resources)))

    @property
    def findings(self):
        """Return the line and the rule of each finding."""
        return sorted((finding.location.line, finding.rule.value) for finding in self.out.findings)


def label(span):
    """Describe a span by its name, its summary, its seconds (~ inferred, ? unknown), and what is doubtful or wrong."""
    seconds = {"measured": f"{span.ms / 1000:.3g}s", "inferred": f"~{span.ms / 1000:.3g}s", "unknown": "?"}
    notes = (span.get("otel_bridge.match"), span.get("error.type") or span.outcome)
    parts = (span.name, span.get("otel_bridge.summary"), seconds[span["otel_bridge.timing"]])
    words = [part for part in parts if part]
    words += [f"[{note}]" for note in notes if note not in (None, "ok")]
    return " ".join(words)


def assert_a_forest(spans):
    """Assert that the spans are sound, and that their parents form no circle."""
    assert_sound(spans)
    known = by_id(spans)
    for span in spans:
        # No path to a root has more steps than there are spans.
        ancestor = span
        for _ in spans:
            ancestor = known.get(ancestor.parent, ancestor)
        assert not ancestor.parent


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path


def disordered(records, random):
    """Return the records with some lost, repeated or moved, and perhaps cut at either end."""
    records = list(records)
    for _ in range(random.randrange(5)):
        start = random.randrange(len(records) + 1)
        target = random.randrange(len(records) + 1)
        part = slice(start, start + random.choice((1, 1, 2, 10)))
        taken = records[part]
        if random.random() < 0.6:
            del records[part]
        if random.random() < 0.7:
            records[target:target] = taken
    first = random.choice((0, 0, random.randrange(20)))
    end = random.choice((None, random.randrange(100)))
    return records[first:end]


def with_odd_value(record, random):
    """Return a copy in which one field, at any depth, is missing or has a value that nobody expects."""
    record = copy.deepcopy(record)
    holder = record
    while holder:
        key = random.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (holder[key] and isinstance(holder[key], dict | list)) or random.random() < 0.1:
            holder[key] = copy.deepcopy(random.choice(ODD_VALUES))
            if random.random() < 0.1:
                del holder[key]
            break
        holder = holder[key]
    return record
