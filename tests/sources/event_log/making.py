"""Writes lines of the plain shape in a few words, and draws what becomes of them."""

import json

from tests.support.running import convert
from tests.support.spans import assert_sound, tree

T0_MS = 1_773_500_940_000


def start(ms, kind, name=None, **fields):
    return {"event": "start", "time": T0_MS + ms, "kind": kind, "name": name, **fields}


def end(ms, kind=None, name=None, **fields):
    return {"event": "end", "time": T0_MS + ms, "kind": kind, "name": name, **fields}


def single(began, ended, kind, name=None, **fields):
    return {"time": T0_MS + ended, "duration_ms": ended - began, "kind": kind, "name": name, **fields}


def write(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def label(span):
    """Give a span's name and milliseconds, where `~` means inferred and `?` unknown, and anything unusual."""
    durations = {"measured": f"{span.ms:.0f}", "inferred": f"~{span.ms:.0f}", "unknown": "?"}
    notes = [span.get("error.type"), span.get("otel_bridge.match")]
    return " ".join([span.name, durations[span["otel_bridge.timing"]], *filter(None, notes)])


def drawn(*arguments):
    """Import something, and return the lines of its trees."""
    spans = convert(*arguments)
    assert_sound(spans)
    return tree(spans, label).splitlines()
