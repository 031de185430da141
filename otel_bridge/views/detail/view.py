"""One call as a block of text. It reads only spans, so it serves every source, with the sections that apply."""

from collections.abc import Iterable, Iterator
from datetime import tzinfo
from typing import Any

from rich.text import Text

from otel_bridge.model import call_patterns, names
from otel_bridge.model.call_patterns import UNKNOWN
from otel_bridge.model.span import GUESS, Kind, Outcome, Span, Timing
from otel_bridge.model.times import MILLISECOND, SECOND, to_datetime
from otel_bridge.views.detail.calls import CallFacts, Entity
from otel_bridge.views.detail.values import Branch, Values
from otel_bridge.views.glyphs import ASCII, UNICODE, Glyphs
from otel_bridge.views.text import counted, duration, escape_controls

# By the kind of change: the tag of an output, and its mark in the flow line.
_TAGS = {
    "mutation": ("MUTATION - LINEAGE CONTINUED", "CONTINUED"),
    "creation": ("CREATION - NEW LINEAGE", "NEW"),
    "detachment": ("DETACHMENT - TAKEN FROM AN INPUT", "DETACHED"),
    UNKNOWN: ("CHANGE UNKNOWN", ""),
}
_PATTERNS: dict[str, str] = {
    call_patterns.InputPattern.FIELDS_OF_ONE: "fields borrowed from one entity",
    call_patterns.InputPattern.FIELDS_OF_SEVERAL: "fields borrowed from several entities",
    call_patterns.InputPattern.ONE_ENTITY: "one whole entity",
    call_patterns.InputPattern.ENTITY_AND_FIELDS: "an entity plus borrowed fields",
    call_patterns.InputPattern.SEVERAL_ENTITIES: "several whole entities",
    call_patterns.OutputPattern.MUTATED: "the same entity mutated",
    call_patterns.OutputPattern.MUTATED_AND_NEW: "mutated plus new entities",
    call_patterns.OutputPattern.NEW_OF_SAME_TYPE: "a new entity of the same type",
    call_patterns.OutputPattern.SEVERAL_NEW: "several new entities",
    call_patterns.OutputPattern.NEW: "a new entity",
    call_patterns.OutputPattern.DETACHED: "an entity detached",
}
_INDENT = "   "
_SHORT_ID = 8
_DEEPEST = 20  # as deep as the source looks for addresses


class DetailView:
    """With the ASCII glyphs, every other character is escaped too. Unless `whole`, long values are shortened."""

    def __init__(self, glyphs: Glyphs = UNICODE, zone: tzinfo | None = None, *, whole: bool = False) -> None:
        self._is_ascii = glyphs is ASCII
        self._dot = f" {glyphs.dot} "
        self._arrow = "->" if self._is_ascii else "→"
        self._zone = zone
        self._values = Values(glyphs._replace(ellipsis="…"), whole)

    def lines(self, call: CallFacts) -> Iterator[Text]:
        span = call.span
        signature = call.text(names.SIGNATURE)
        yield self._heading(call)
        mark = "" if span.attributes.get(names.TIMING) == Timing.MEASURED else "~"
        if span.timed or (call.has_clock and span.outcome not in (Outcome.OK, Outcome.ERROR)):  # it has not ended
            yield from self._section("START", mark + self._clock(span.start_ns))
        yield from self._section("SIGNATURE", signature and call.name + signature)
        yield from self._arguments(call)
        yield from self._section("RESOLVING", below=[line for e in call.resolutions.values() for line in self._step(e)])
        yield from self._section("FUNCTION CALL", self._filled_call(call))
        yield from self._outputs(call)
        yield from self._failure(call)
        yield self._line(self._flow(call), "cyan")
        yield from self._section("PATTERN", self._pattern(call))
        if span.timed:
            yield from self._section("END", mark + self._clock(span.end_ns))
        for title, took in self._timing(call):
            yield from self._section(title, took)
        if cut := call.texts(names.TRUNCATED):
            yield self._line(f"Cut to fit a span: {', '.join(cut)}", "dim")

    def _heading(self, call: CallFacts) -> Text:
        span = call.span
        is_guess = span.attributes.get(names.MATCH) == GUESS
        notes = (span.outcome or "outcome unknown", is_guess and "guessed pairing", f"call {call.id}")
        rest = "".join(self._dot + note for note in (*notes, f"trace {span.trace_id.hex()}") if note)
        return self._line(call.name, "bold red" if span.failed else "bold cyan") + self._line(rest, "dim")

    def _arguments(self, call: CallFacts) -> Iterator[Text]:
        title = "RAW TOOL CALL" if call.span.kind == Kind.TOOL else "ARGUMENTS"
        if call.arguments is None:
            return self._section("SUMMARY", call.text(names.SUMMARY) if not call.inputs else "")
        return self._value(title, call.arguments)

    def _step(self, found: dict[str, Any]) -> tuple[str, str]:
        entity = Entity(str(found.get("id", "")), str(found.get("type", "")))
        field = f".{found['field']}" if "field" in found else ""
        sent = f'"@{entity.id[:_SHORT_ID]}{field}"' if "address" in found else "passed as an object"
        if "problem" in found:
            became = f"FAILED: {found['problem']}"
        elif "value" in found:
            became = f"{self._values.inline(found['value'])} [borrowed from {_short(entity)}]"
        elif field:
            became = f"value not recorded [field of {_short(entity)}]"
        else:
            became = f"{_short(entity)} [whole entity]"
        return f"{found.get('name')}: {sent}", f"{self._arrow} {became}"

    def _filled_call(self, call: CallFacts) -> str:
        """Only where that says more than the arguments as sent, and the function may have run."""
        resolutions = call.resolutions
        may_have_run = call.span.outcome != Outcome.ERROR or names.FUNCTION_EXECUTION_MS in call.span.attributes
        if not (resolutions and may_have_run and isinstance(call.arguments, dict)):
            return ""

        def filled(name: str, value: Any, depth: int = 0) -> str:
            if (found := resolutions.get(name)) is not None:
                if "value" in found:
                    return self._values.inline(found["value"])
                entity = _short(Entity(str(found.get("id", "")), str(found.get("type", ""))))
                return f"{entity}.{found['field']}" if "field" in found else entity
            if depth < _DEEPEST and _has_parts(call, name):
                if isinstance(value, list):
                    return f"[{', '.join(filled(f'{name}[{i}]', item, depth + 1) for i, item in enumerate(value))}]"
                if isinstance(value, dict):
                    items = (f'"{key}": {filled(f"{name}.{key}", item, depth + 1)}' for key, item in value.items())
                    return f"{{{', '.join(items)}}}"
            return self._values.inline(value)

        return f"{call.name}({', '.join(f'{name}={filled(name, value)}' for name, value in call.arguments.items())})"

    def _outputs(self, call: CallFacts) -> Iterator[Text]:
        if call.outputs:
            branches = [self._output(call, index) for index in range(len(call.outputs))]
            title = "UNPACKED OUTPUTS" if len(branches) > 1 else "OUTPUT"
            yield from self._section(title, below=self._values.tree(branches))
        elif call.result is not None and not _repeats_error(call):
            yield from self._value("RESULT", call.result)

    def _output(self, call: CallFacts, index: int) -> Branch:
        entity = call.outputs[index]
        values = self._values
        below = values.branches(entity.fields) if isinstance(entity.fields, dict) else []
        if below and entity.change == "mutation" and any(each.id == entity.id for each in call.inputs):
            below.append(("(the id did not change, so these may be the values from before the call)", ()))
        if siblings := [each.id[:_SHORT_ID] for each in call.outputs if each is not entity]:
            below.append((f"siblings: {values.shortened(', '.join(siblings))}", ()))
        location = f" [index: {index}]" if siblings else ""
        return f"{entity.type or 'entity'}#{entity.id}{location} [{_TAGS[entity.change][0]}]", values.tree(below)

    def _failure(self, call: CallFacts) -> Iterator[Text]:
        span = call.span
        if not span.failed:
            return
        message = call.result if _repeats_error(call) else span.error
        below = list(self._values.text(message or "no message recorded"))
        hints = set()
        for found in call.resolutions.values():
            if isinstance(available := found.get("available"), list):
                fields = self._values.shortened(", ".join(map(str, available)))
                hints.add(f"hint: {found.get('type') or 'the entity'} has the fields {fields}")
        below += sorted(hints)
        yield from self._section("ERROR", _error_type(call), below, "bold red")
        yield from self._section("STACK TRACE", below=self._values.text(call.stack_trace) if call.stack_trace else ())

    def _flow(self, call: CallFacts) -> str:
        span = call.span
        arguments = call.arguments
        execution = call.text(names.EXECUTION_ID)
        inputs = list(map(_short, call.inputs))
        if isinstance(arguments, dict):
            inputs += [name for name in arguments if name not in call.resolutions and not _has_parts(call, name)]
        elif not inputs:
            inputs = [_shape(arguments)]
        if span.failed:
            outputs = [f"ERROR: {_error_type(call)}".removesuffix(": ")]
        elif span.outcome != Outcome.OK:
            outputs = [span.outcome or "?"]
        else:
            outputs = [f"{_short(each)} {_TAGS[each.change][1]}".rstrip() for each in call.outputs]
        function = f"{call.name}|exec-{execution[:_SHORT_ID]}" if execution else call.name
        parts = ([] if _was_refused(call) else inputs), [function], outputs or [_shape(call.result)]
        return " ---> ".join(f"[{self._values.shortened(', '.join(part))}]" for part in parts)

    def _pattern(self, call: CallFacts) -> str:
        found = filter(None, map(call.text, (names.INPUT_PATTERN, names.OUTPUT_PATTERN)))
        return f" {self._arrow} ".join(_PATTERNS.get(each, each.replace("_", " ")) for each in found)

    def _timing(self, call: CallFacts) -> Iterator[tuple[str, str]]:
        """`~` marks a time that was worked out from the events around it."""
        span = call.span
        for title, kind in (("WAITING", Kind.WAIT), ("HOOKS", Kind.HOOK)):
            if parts := [child for child in call.children if child.kind == kind]:
                yield title, _total(parts)
        for title, name, mark in (
            ("RESOLUTION", names.RESOLUTION_MS, "~"),
            ("EXECUTION", names.FUNCTION_EXECUTION_MS, "at most "),  # holds some of the framework's work too
            ("EXECUTION", names.EXECUTION_MS, ""),
            ("UNPACKING", names.UNPACKING_MS, ""),
        ):
            if (milliseconds := span.number(name)) is not None and 0 <= milliseconds < 2**63:
                yield title, mark + _took(milliseconds * MILLISECOND)
        yield "TOTAL", _total([span]) + (" (failed)" if span.failed else "")

    def _value(self, title: str, value: Any) -> Iterator[Text]:
        heading, below = self._values.branch("", value)
        return self._section(title, heading.removeprefix(":").lstrip(), below)

    def _section(self, title: str, text: str = "", below: Iterable[str] = (), style: str = "bold") -> Iterator[Text]:
        """Nothing, if there is nothing to say."""
        lines = [self._line((_INDENT + line).rstrip(" ")) for line in below]
        if text or lines:
            yield Text.assemble((f"{title}:", style), self._line(text and f" {text}"))
            yield from lines

    def _line(self, text: str, style: str = "") -> Text:
        text = escape_controls(text)
        if self._is_ascii:
            text = text.replace("…", "...").encode("ascii", "backslashreplace").decode()
        return Text.assemble((text, style))

    def _clock(self, time_ns: int) -> str:
        return to_datetime(time_ns).astimezone(self._zone).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _short(entity: Entity) -> str:
    return f"{entity.type or 'entity'}|{entity.id[:_SHORT_ID]}"


def _error_type(call: CallFacts) -> str:
    """Empty for the one that says nothing."""
    error_type = call.text(names.ERROR_TYPE)
    return "" if error_type == Outcome.ERROR else error_type


def _has_parts(call: CallFacts, name: str) -> bool:
    return any(each.startswith((f"{name}.", f"{name}[")) for each in call.resolutions)


def _was_refused(call: CallFacts) -> bool:
    """Whether an address could not be resolved, so that nothing reached the function."""
    return call.span.failed and any("problem" in each for each in call.resolutions.values())


def _repeats_error(call: CallFacts) -> bool:
    """Whether the result is the error's text, of which the span's status has only the start."""
    start = call.span.error.removesuffix("…")
    return bool(start) and isinstance(call.result, str) and start in " ".join(call.result.split())


def _shape(value: Any) -> str:
    if value is None:
        return "not recorded"
    if isinstance(value, dict | list):
        return counted(len(value), "field" if isinstance(value, dict) else "item")
    text = str(value).rstrip("\n")
    return counted(text.count("\n") + 1, "line") if text else "empty"


def _total(spans: list[Span]) -> str:
    if not all(span.timed for span in spans):
        return "unknown"
    is_inferred = any(span.attributes.get(names.TIMING) == Timing.INFERRED for span in spans)
    return "~" * is_inferred + _took(sum(span.duration_ns for span in spans))


def _took(nanoseconds: float) -> str:
    return f"{nanoseconds / MILLISECOND:.1f}ms" if nanoseconds < SECOND else duration(nanoseconds)
