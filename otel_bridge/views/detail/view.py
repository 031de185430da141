"""This module lays out one call as a block of sections. A section that has nothing to say is left out."""

from collections.abc import Iterable, Iterator
from datetime import tzinfo
from typing import Any

from rich.text import Text

from otel_bridge.model import names
from otel_bridge.model.span import GUESS, Kind, Outcome, Span, Timing
from otel_bridge.model.times import MILLISECOND, SECOND, to_datetime
from otel_bridge.views.detail.calls import MUTATION, CallFacts, EntityFacts, resolved_entity
from otel_bridge.views.detail.flow import flow_line, pattern_line, resolved_call
from otel_bridge.views.detail.usage import cost_line, tokens_line
from otel_bridge.views.detail.values import Branch, ValueFormatter
from otel_bridge.views.glyphs import ASCII, UNICODE, Glyphs
from otel_bridge.views.show.captions import describe_cache_break
from otel_bridge.views.text import duration, escape_controls, short_id

_INDENT = "   "

# Each of these has a title, and the kind of child span whose durations it adds up.
_CHILD_TIMES = (("WAITING", Kind.WAIT), ("HOOKS", Kind.HOOK))

# Each of these has a title, an attribute in milliseconds, and a mark that says how exact the figure is.
_PHASE_TIMES = (
    ("RESOLUTION", names.RESOLUTION_MS, "~"),
    ("EXECUTION", names.FUNCTION_EXECUTION_MS, "at most "),  # It includes some of the framework's work.
    ("EXECUTION", names.EXECUTION_MS, ""),
    ("UNPACKING", names.UNPACKING_MS, ""),
)


class DetailView:
    """The detail view draws calls as blocks of text.

    With the ASCII glyphs, it escapes every character outside ASCII. Unless `whole` is set, it shortens long values.
    """

    def __init__(self, glyphs: Glyphs = UNICODE, zone: tzinfo | None = None, *, whole: bool = False) -> None:
        self._glyphs = glyphs
        self._zone = zone
        self._values = ValueFormatter(glyphs, whole)

    def lines(self, call: CallFacts) -> Iterator[Text]:
        """Yield the lines of a call's block."""
        span = call.span
        yield self._heading(call)
        if _start_is_known(call):
            yield from self._section("START", self._moment(span, span.start_ns))
        if signature := call.text(names.SIGNATURE):
            yield from self._section("SIGNATURE", call.name + signature)
        yield from self._section("STRATEGY", call.strategy)

        yield from self._arguments(call)
        yield from self._section("RESOLVING", below=self._resolutions(call))
        yield from self._section("FUNCTION CALL", resolved_call(call, self._values))
        yield from self._outputs(call)
        if span.failed:
            yield from self._failure(call)

        yield from self._usage(span)
        if span.kind != Kind.MODEL:
            yield self._line(flow_line(call, self._values), "cyan")
        yield from self._section("PATTERN", pattern_line(call, self._glyphs.arrow))
        if span.timed:
            yield from self._section("END", self._moment(span, span.end_ns))
        yield from self._times(call)
        if truncated := call.texts(names.TRUNCATED):
            yield self._line(f"Cut to fit a span: {', '.join(truncated)}", "dim")

    def _heading(self, call: CallFacts) -> Text:
        span = call.span
        notes = [span.outcome or "outcome unknown"]
        if span.attributes.get(names.MATCH) == GUESS:
            notes.append("guessed pairing")
        notes.append(f"call {call.id}")
        if correlation_id := call.text(names.CORRELATION_ID):
            notes.append(f"correlation {correlation_id}")
        notes.append(f"trace {span.trace_id.hex()}")

        name = self._line(call.name, "bold red" if span.failed else "bold cyan")
        return name + self._line("".join(f" {self._glyphs.dot} {note}" for note in notes), "dim")

    def _arguments(self, call: CallFacts) -> Iterator[Text]:
        if call.arguments is not None:
            title = "RAW TOOL CALL" if call.span.kind == Kind.TOOL else "ARGUMENTS"
            yield from self._value_section(title, call.arguments)
        elif not call.inputs:  # With input entities, the summary would only repeat the flow line.
            yield from self._section("SUMMARY", call.text(names.SUMMARY))

    def _resolutions(self, call: CallFacts) -> Iterator[str]:
        """Yield two lines for each argument that names an entity: what was sent, and what it became."""
        for resolution in call.resolutions.values():
            yield f"{resolution.get('name')}: {_as_sent(resolution)}"
            yield f"{self._glyphs.arrow} {self._as_resolved(resolution)}"

    def _as_resolved(self, resolution: dict[str, Any]) -> str:
        entity = resolved_entity(resolution).short_name
        if "problem" in resolution:
            return f"FAILED: {resolution['problem']}"
        if "value" in resolution:
            return f"{self._values.inline(resolution['value'])} [borrowed from {entity}]"
        if "field" in resolution:
            return f"value not recorded [field of {entity}]"
        return f"{entity} [whole entity]"

    def _outputs(self, call: CallFacts) -> Iterator[Text]:
        if call.outputs:
            branches = [self._output(call, entity, index) for index, entity in enumerate(call.outputs)]
            title = "UNPACKED OUTPUTS" if len(branches) > 1 else "OUTPUT"
            yield from self._section(title, below=self._values.tree(branches))
        elif call.result is not None and not call.result_is_error:
            yield from self._value_section("RESULT", call.result)

    def _output(self, call: CallFacts, entity: EntityFacts, index: int) -> Branch:
        heading = f"{entity.type or 'entity'}#{entity.id}"
        below = self._values.branches(entity.fields) if isinstance(entity.fields, dict) else []

        kept_its_id = any(given.id == entity.id for given in call.inputs)
        if below and entity.change == MUTATION and kept_its_id:
            below.append(Branch("(the id did not change, so these may be the values from before the call)"))

        siblings = [short_id(other.id) for other in call.outputs if other is not entity]
        if siblings:
            heading += f" [index: {index}]"
            below.append(Branch(f"siblings: {self._values.shortened(', '.join(siblings))}"))
        return Branch(f"{heading} [{entity.change.tag}]", self._values.tree(below))

    def _usage(self, span: Span) -> Iterator[Text]:
        yield from self._section("TOKENS", tokens_line(span, self._glyphs))
        yield from self._section("COST", cost_line(span, self._glyphs))
        yield from self._section("CACHE BREAK", describe_cache_break(span).removeprefix("cache break: "))

    def _failure(self, call: CallFacts) -> Iterator[Text]:
        message = call.result if call.result_is_error else call.span.error
        below = self._values.lines(message or "no message recorded") + self._hints(call)
        yield from self._section("ERROR", call.error_type, below, "bold red")
        if call.stack_trace:
            yield from self._section("STACK TRACE", below=self._values.lines(call.stack_trace))

    def _hints(self, call: CallFacts) -> list[str]:
        """List the fields of each entity into which an address could not be followed."""
        hints = set()
        for resolution in call.resolutions.values():
            available = resolution.get("available")
            if isinstance(available, list):
                fields = self._values.shortened(", ".join(str(name) for name in available))
                hints.add(f"hint: {resolution.get('type') or 'the entity'} has the fields {fields}")
        return sorted(hints)

    def _times(self, call: CallFacts) -> Iterator[Text]:
        for title, kind in _CHILD_TIMES:
            children = [child for child in call.children if child.kind == kind]
            if children:
                yield from self._section(title, _total_duration(children))

        for title, attribute, mark in _PHASE_TIMES:
            milliseconds = call.span.number(attribute)
            # An OTLP file can hold any number, and infinity or NaN cannot be formatted as a duration.
            if milliseconds is not None and 0 <= milliseconds < 2**63:
                yield from self._section(title, mark + _exact_duration(milliseconds * MILLISECOND))

        total = _total_duration([call.span])
        yield from self._section("TOTAL", f"{total} (failed)" if call.span.failed else total)

    def _value_section(self, title: str, value: Any) -> Iterator[Text]:
        body = self._values.body(value)
        return self._section(title, body.heading, body.below)

    def _section(self, title: str, text: str = "", below: Iterable[str] = (), style: str = "bold") -> Iterator[Text]:
        """Yield a title with its text and the indented lines below it, or nothing if both are empty."""
        lines = [self._line((_INDENT + line).rstrip(" ")) for line in below]
        if not text and not lines:
            return

        heading = Text.assemble((f"{title}:", style))
        if text:
            heading.append_text(self._line(f" {text}"))
        yield heading
        yield from lines

    def _line(self, text: str, style: str = "") -> Text:
        """Make text safe for the terminal. Everything that comes from the input passes through here."""
        text = escape_controls(text)
        if self._glyphs is ASCII:
            text = text.replace("…", "...").encode("ascii", "backslashreplace").decode()
        return Text.assemble((text, style))

    def _moment(self, span: Span, time_ns: int) -> str:
        local_time = to_datetime(time_ns).astimezone(self._zone)
        text = local_time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        if span.attributes.get(names.TIMING) == Timing.MEASURED:
            return text
        return f"~{text}"


def _start_is_known(call: CallFacts) -> bool:
    """Tell whether the call has a real start. In a trace with times, a call that has not ended lacks only its end."""
    has_ended = call.span.outcome in (Outcome.OK, Outcome.ERROR)
    return call.span.timed or (call.trace_has_times and not has_ended)


def _as_sent(resolution: dict[str, Any]) -> str:
    if "address" not in resolution:
        return "passed as an object"
    address = short_id(resolved_entity(resolution).id)
    if "field" in resolution:
        address += f".{resolution['field']}"
    return f'"@{address}"'


def _total_duration(spans: list[Span]) -> str:
    if not all(span.timed for span in spans):
        return "unknown"
    total = _exact_duration(sum(span.duration_ns for span in spans))
    if any(span.attributes.get(names.TIMING) == Timing.INFERRED for span in spans):
        return f"~{total}"
    return total


def _exact_duration(nanoseconds: float) -> str:
    """Format a duration with tenths of a millisecond up to a second, since the phases of a call are short."""
    if nanoseconds < SECOND:
        return f"{nanoseconds / MILLISECOND:.1f}ms"
    return duration(nanoseconds)
