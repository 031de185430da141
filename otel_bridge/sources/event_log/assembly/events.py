"""Reads one record of a log as an event, or says why it is none."""

import re
from collections.abc import Callable
from datetime import tzinfo
from enum import IntEnum
from typing import Any, NamedTuple

import msgspec

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.builder import EndStatus
from otel_bridge.assembly.fields import count, identifier, label, number, text
from otel_bridge.assembly.json_values import summary_of
from otel_bridge.model.findings import Location
from otel_bridge.model.span import Kind, Outcome
from otel_bridge.model.times import is_finer_than_seconds, parse_time
from otel_bridge.model.usage import Usage
from otel_bridge.sources.event_log.assembly.mapping import DURATION_UNITS, TIME_FIELDS, WORDS, LogMapping

START = "start"
END = "end"
SINGLE = "single"
UNKNOWN_OUTCOME = "unknown_outcome"
# Nearly every program uses these words for an outcome, so no mapping has to list them.
_USUAL_OUTCOMES = {
    **dict.fromkeys(("success", "succeeded", "completed", "done", "true"), Outcome.OK),
    **dict.fromkeys(("failed", "failure", "timeout", "false"), Outcome.ERROR),
    **dict.fromkeys(("cancelled", "canceled"), Outcome.INTERRUPTED),
}
_TOKEN_FIELDS = ("input_tokens", "uncached_input_tokens", "output_tokens")
# A message quotes a value only if it looks like the name of a type, since a wrong path may find a prompt.
_QUOTABLE = re.compile(r"(?=.{1,40}$)[\w.:/+-]+(?: [\w.:/+-]+){0,2}")


class LogEvent(msgspec.Struct, gc=False):
    """Holds what one line says. An empty value or None means that the line does not say."""

    phase: str
    kind: Kind | None  # An end need not repeat it.
    time_ns: int  # For a single event, this is its start.
    duration_ns: int | None
    has_whole_seconds: bool  # The duration is not stated, and the times are no finer than this.
    location: Location
    id: str
    parent: str
    session: str
    name: str
    model: str
    provider: str
    status: EndStatus | None
    usage: Usage | None
    cost_usd: float | None
    input: Any
    output: Any


class Obstacle(IntEnum):
    """Says how far a record came. The further, the more its problem says about a wrong mapping."""

    NOT_SELECTED = 0
    NO_KIND = 1
    UNKNOWN_KIND = 2
    UNKNOWN_EVENT = 3
    NO_TIME = 4


class NoEvent(NamedTuple):
    """Says why a record is no event."""

    obstacle: Obstacle
    problem: str
    type_name: str = ""  # Skipped records are counted under this.


def read_event(fields: Record, mapping: LogMapping, zone: tzinfo | None, location: Location) -> LogEvent | NoEvent:
    """Read the fields of a record in the plain shape."""
    phase = SINGLE if fields.get("event") is None else mapping.word_for("event", fields["event"])
    kind = mapping.word_for("kind", fields["kind"]) if fields.get("kind") is not None else ""
    if not kind and phase != END:
        return without_kind(fields, mapping)
    if not phase:
        return _unknown_word(Obstacle.UNKNOWN_EVENT, "event", fields, mapping)

    times = _read_times(phase, fields, lambda name: parse_time(fields.get(name), zone))
    if times is None:
        return _without_time(fields, mapping)
    time_ns, duration_ns = times
    is_stated = any(fields.get(name) is not None for name in DURATION_UNITS)
    return LogEvent(
        phase=phase,
        kind=Kind(kind) if kind else None,
        time_ns=time_ns,
        duration_ns=duration_ns,
        has_whole_seconds=not (is_stated or any(is_finer_than_seconds(fields.get(name)) for name in TIME_FIELDS)),
        location=location,
        id=identifier(fields, "id"),
        parent=identifier(fields, "parent"),
        session=identifier(fields, "session"),
        name=identifier(fields, "name"),
        model=text(fields, "model"),
        provider=label(fields, "provider"),
        # A start's status, such as "running", says nothing of the end.
        status=None if phase == START else _read_status(fields, mapping),
        usage=_read_usage(fields),
        cost_usd=number(fields, "cost_usd"),
        input=fields.get("input"),
        output=fields.get("output"),
    )


def without_kind(fields: Record, mapping: LogMapping) -> NoEvent:
    """Say why a record has no kind that we know."""
    if fields.get("kind") is None:
        return NoEvent(Obstacle.NO_KIND, f"{mapping.describe_field('kind')} finds nothing", "without a kind")
    return _unknown_word(Obstacle.UNKNOWN_KIND, "kind", fields, mapping)


def describe_unknown_word(name: str, fields: Record, mapping: LogMapping) -> str:
    """Say that a field in WORDS has a value that means none of them, and what to do."""
    problem = f"{mapping.describe_field(name)} gives {_quoted(fields[name])}, which is none of {', '.join(WORDS[name])}"
    return f"{problem}. List it under [values.{name}] in {mapping.file or 'a mapping'}"


def _unknown_word(obstacle: Obstacle, name: str, fields: Record, mapping: LogMapping) -> NoEvent:
    problem = describe_unknown_word(name, fields, mapping)
    return NoEvent(obstacle, problem, f"{name} {_quoted(fields[name])}")


def _quoted(value: object) -> str:
    return f'"{value}"' if _QUOTABLE.fullmatch(str(value)) else "a longer text"


def _without_time(fields: Record, mapping: LogMapping) -> NoEvent:
    for name in TIME_FIELDS:
        if fields.get(name) is not None:
            advice = "Write it in ISO 8601, such as 2026-03-14T15:09:26Z, or as a number since 1970"
            return NoEvent(Obstacle.NO_TIME, f"{mapping.describe_field(name)} gives no date and time. {advice}")
    name = next((name for name in TIME_FIELDS if name in mapping.paths), "time")
    return NoEvent(Obstacle.NO_TIME, f"{mapping.describe_field(name)} finds nothing")


def _read_times(phase: str, fields: Record, time_of: Callable[[str], int | None]) -> tuple[int, int | None] | None:
    """Return the event's time and the duration that it states, or None if it has no time."""
    start_ns = time_of("start_time")
    # A line is written when the work is over, unless it is a start.
    end_ns = time_of("end_time") or time_of("time")
    if phase == START:
        time_ns = start_ns or time_of("time")
        return (time_ns, None) if time_ns else None

    duration_ns = _stated_duration(fields)
    if duration_ns is None and start_ns and end_ns and end_ns >= start_ns:
        duration_ns = end_ns - start_ns
    if phase == END:
        return (end_ns, duration_ns) if end_ns else None
    if start_ns:
        return start_ns, duration_ns
    if end_ns:
        return max(end_ns - (duration_ns or 0), 0), duration_ns
    return None


def _stated_duration(fields: Record) -> int | None:
    for name, unit in DURATION_UNITS.items():
        if (value := number(fields, name)) is not None:
            return round(value * unit)
    return None


def _read_status(fields: Record, mapping: LogMapping) -> EndStatus | None:
    error = fields.get("error")
    error_type = label(fields, "error_type")
    stated = fields.get("outcome")
    if stated is None or stated == "":
        if not (error or error_type):
            return None
        outcome = Outcome.ERROR
    elif word := mapping.word_for("outcome", stated) or _USUAL_OUTCOMES.get(str(stated).lower()):
        outcome = Outcome(word)
    else:
        outcome = Outcome.ERROR
        error_type = UNKNOWN_OUTCOME
    if outcome is Outcome.OK:
        return EndStatus(outcome)
    return EndStatus(outcome, error_type, "" if error is True else summary_of(error))


def _read_usage(fields: Record) -> Usage | None:
    if all(number(fields, name) is None for name in _TOKEN_FIELDS):
        return None
    usage = Usage(
        input=count(fields, "input_tokens"),
        output=count(fields, "output_tokens"),
        cache_read=count(fields, "cache_read_tokens"),
        cache_write=count(fields, "cache_write_tokens"),
        reasoning=count(fields, "reasoning_tokens"),
    )
    cached = usage.cache_read + usage.cache_write
    if number(fields, "input_tokens") is None:
        usage.input = count(fields, "uncached_input_tokens") + cached
    elif usage.input < cached:
        usage.input += cached  # It cannot include the cache, so it is Anthropic's count.
    return usage
