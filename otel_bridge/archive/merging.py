"""The chunks of a trace are merged here, and a span that was seen both live and in a file becomes one.

Live tracing knows more: measured times, waits, wrapped hooks, and when a process was killed. So its span wins, unless
it gave up on work that the file shows to have ended, or the file was read by a newer assembler. Even then, its measured
times stay, and so does every span that only it has. Costs come from the file, and a wait that only the file
suggests is dropped.
"""

import sqlite3
from collections.abc import Iterable

from msgspec.structs import replace

from otel_bridge import __version__
from otel_bridge.archive.chunks import decode_chunk
from otel_bridge.assembly.other_tracers.reconciling import reconcile
from otel_bridge.model import names
from otel_bridge.model.span import Kind, Outcome, Span, Timing

_COSTS = (names.COST, names.COST_SOURCE, names.CACHE_EXTRA_COST, names.TOTAL_COST)


def load_trace(
    connection: sqlite3.Connection, trace_id: bytes, *, with_text: bool, with_exported: bool = True
) -> list[Span]:
    """Merge the chunks of a trace. Without `with_exported`, those that a program has exported itself are left out."""
    query = """
        SELECT job, version, directory IS NULL, spans, texts FROM chunks
        WHERE trace_id = ? AND (? OR directory IS NOT NULL) ORDER BY job IS NULL, id
    """
    spans: dict[bytes, Span] = {}
    live_ids = set()
    file_version = ""
    is_from_a_program = False
    for job, version, is_exported, encoded, texts in connection.execute(query, (trace_id, with_exported)):
        is_from_a_program = is_from_a_program or is_exported
        decoded = decode_chunk(trace_id, encoded, texts if with_text else None)
        if job is not None:
            file_version = version
            spans.update({span.span_id: span for span in decoded})
            continue

        file_is_newer = file_version == __version__ != version
        for span in decoded:
            if span.span_id in live_ids:
                continue  # The worker repeats spans after a crash, and the backend has the first.
            live_ids.add(span.span_id)
            from_file = spans.get(span.span_id)
            spans[span.span_id] = _merge_span(from_file, span, file_is_newer=file_is_newer) if from_file else span

    if live_ids:
        only_in_files = spans.keys() - live_ids
        refuted = {span_id for span_id in only_in_files if _is_refuted_wait(spans[span_id], live_ids)}
        for span_id in refuted | superseded_among(connection, only_in_files):
            del spans[span_id]
    # Only a program's trace can hold the spans of several tracers.
    return reconcile(list(spans.values())) if is_from_a_program else list(spans.values())


def superseded_among(connection: sqlite3.Connection, span_ids: Iterable[bytes]) -> set[bytes]:
    """Return those of these spans whose work live tracing has archived under other ids."""
    query = "SELECT 1 FROM superseded WHERE span_id = ?"
    return {span_id for span_id in span_ids if connection.execute(query, (span_id,)).fetchone()}


def _is_refuted_wait(from_file: Span, live_ids: set[bytes]) -> bool:
    """Say whether a file has only suggested a wait, in a call which live tracing saw without one."""
    return from_file.kind == Kind.WAIT and from_file.parent_id in live_ids


def _merge_span(from_file: Span, live: Span, *, file_is_newer: bool) -> Span:
    """Return the span that stands for both."""
    # Only live tracing has seen the session's own variables.
    from_file = replace(from_file, resource=live.resource)
    if live.outcome == Outcome.UNFINISHED and from_file.outcome != Outcome.UNFINISHED:
        return from_file
    if not file_is_newer:
        merged = _completed(live, from_file)
        # A file is read again when the user's prices change, which a live span cannot be.
        merged.attributes.update({name: from_file.attributes[name] for name in _COSTS if name in from_file.attributes})
        return merged

    merged = _completed(from_file, live)
    if live.attributes.get(names.TIMING) == Timing.MEASURED:
        merged.start_ns = live.start_ns
        merged.end_ns = live.end_ns
        merged.attributes[names.TIMING] = Timing.MEASURED
    return merged


def _completed(winner: Span, other: Span) -> Span:
    """Return a copy of the winner with the attributes that only the other has, apart from those of a failure."""
    attributes = other.attributes | winner.attributes
    if not winner.failed:
        attributes.pop(names.ERROR_TYPE, None)
    if names.MATCH not in winner.attributes:
        attributes.pop(names.MATCH, None)
    error = winner.error or (other.error if winner.failed else "")
    return replace(winner, attributes=attributes, error=error, directory=winner.directory or other.directory)
