"""This module makes one span of a call that several layers have each traced.

A framework traces a tool call, the tool's decorator traces it again, and a watcher of the event stream a third time.
Likewise, a framework's model call holds that of the provider's client. Two spans stand for one call if:

1. one is the only call directly inside the other, and for a tool has the same name; or
2. different layers gave them the same id; or
3. they overlap, and either one was only seen in the stream, or different layers state the same tokens for them.

The last rule is a guess, and is marked as one.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable

import msgspec

from otel_bridge.assembly.other_tracers.tree import Tree
from otel_bridge.model import names
from otel_bridge.model.provider_ids import can_repeat
from otel_bridge.model.span import GUESS, Kind, Outcome, Span

USAGE_NAMES = (
    names.INPUT_TOKENS,
    names.OUTPUT_TOKENS,
    names.CACHE_READ_TOKENS,
    names.CACHE_CREATION_TOKENS,
    names.CACHE_WRITE_TOKENS,
    names.REASONING_TOKENS,
    names.OUTPUT_IS_LOWER_BOUND,
    names.COST,
    names.COST_SOURCE,
)
_STREAM = "stream"  # This is the layer of the spans that were made from a run's events, and not around its code.


class _Call(msgspec.Struct, eq=False):
    """These spans are known to stand for one call. The outermost comes first, and the stream's comes last."""

    spans: list[Span]
    layers: set[Hashable]
    is_guess: bool = False

    @property
    def outer(self) -> Span:
        return self.spans[0]

    @property
    def id(self) -> str:
        id_name = names.TOOL_CALL_ID if self.outer.kind == Kind.TOOL else names.RESPONSE_ID
        return next((str(span.attributes[id_name]) for span in self.spans if id_name in span.attributes), "")

    @property
    def failed(self) -> bool:
        return any(span.failed for span in self.spans)

    @property
    def is_from_stream(self) -> bool:
        return self.layers == {_STREAM}

    @property
    def tokens(self) -> tuple[float | None, float | None]:
        span = _best_usage(self.spans)
        return span.number(names.INPUT_TOKENS), span.number(names.OUTPUT_TOKENS)

    def overlaps(self, other: "_Call") -> bool:
        return self.outer.start_ns <= other.outer.end_ns and other.outer.start_ns <= self.outer.end_ns


def has_usage(span: Span) -> bool:
    return names.INPUT_TOKENS in span.attributes or names.OUTPUT_TOKENS in span.attributes


def remove_usage(span: Span) -> None:
    for name in USAGE_NAMES:
        span.attributes.pop(name, None)


def layers_of(tree: Tree) -> dict[bytes, Hashable]:
    """Say which layer made each span. Ask before any span is moved, since a stream's spans are known by their run."""
    rounds = tree.nearest_above(Kind.ROUND)
    layers: dict[bytes, Hashable] = {}
    for span_id, span in tree.spans.items():
        tracer = span.attributes.get(names.TRACER)
        is_in_stream = span_id in rounds and names.RUN_ID in rounds[span_id].attributes
        layers[span_id] = _STREAM if is_in_stream and tracer is None else (span.service, str(tracer))
    return layers


def merge_duplicates(tree: Tree, layers: dict[bytes, Hashable]) -> None:
    """Leave one span for each tool call and model call."""
    calls_by_subject = defaultdict(list)
    for call in _nested_calls(tree, layers):
        calls_by_subject[call.outer.kind, _tool_name(call.outer)].append(call)

    heirs: dict[bytes, bytes] = {}
    for (kind, _), calls in calls_by_subject.items():
        if len({frozenset(call.layers) for call in calls}) > 1:
            calls = _join_by_id(calls)
            calls = _join_by_time(calls, _may_be_one_tool_call if kind == Kind.TOOL else _may_be_one_model_call)
        for call in calls:
            if len(call.spans) > 1:
                _merge_into_outer(call, layers)
                heirs |= {span.span_id: call.outer.span_id for span in call.spans[1:]}
    tree.remove(heirs)
    _remove_totals_of_streams(tree, layers)


def _tool_name(span: Span) -> str:
    if span.kind != Kind.TOOL:
        return ""
    return str(span.attributes.get(names.TOOL_NAME) or span.name)


def _nested_calls(tree: Tree, layers: dict[bytes, Hashable]) -> list[_Call]:
    """Return every tool call and model call, with the spans that lie inside each other joined."""
    enclosing = tree.nearest_above(Kind.ROUND, Kind.AGENT, Kind.TOOL, Kind.MODEL)
    spans = [span for span in tree.top_down() if span.kind in (Kind.TOOL, Kind.MODEL) and not span.is_usage_sum]
    inner_spans = defaultdict(list)
    for span in spans:
        outer = enclosing.get(span.span_id)
        # A side request, such as an advisor's, is a call of its own within another.
        is_side_request = names.PURPOSE in span.attributes
        if outer and outer.kind == span.kind and _tool_name(outer) == _tool_name(span) and not is_side_request:
            inner_spans[outer.span_id].append(span)

    calls = []
    call_to_join: dict[bytes, _Call] = {}
    for span in spans:
        inner = inner_spans.get(span.span_id, [])
        if span.kind == Kind.MODEL and len(inner) > 1:
            _settle_wrapper(span, inner)
        if span.kind not in (Kind.TOOL, Kind.MODEL):
            continue

        layer = layers[span.span_id]
        call = call_to_join.get(span.span_id)
        # Within one layer, a tool inside the same tool is recursion.
        if call is None or (span.kind == Kind.TOOL and layer in call.layers and not _has_id_of(span, call)):
            call = _Call([], set())
            calls.append(call)
        call.spans.append(span)
        call.layers.add(layer)
        if len(inner) == 1:
            call_to_join[inner[0].span_id] = call
    return calls


def _has_id_of(span: Span, call: _Call) -> bool:
    return span.attributes.get(names.TOOL_CALL_ID) == call.id and not can_repeat(call.id)


def _settle_wrapper(wrapper: Span, inner: list[Span]) -> None:
    """Decide whether a model call around several others is a loop over them, or they are its attempts."""
    if has_usage(wrapper) and not any(map(has_usage, inner)):
        for attempt in inner:
            attempt.attributes[names.KIND] = Kind.STEP
    else:
        wrapper.attributes[names.KIND] = Kind.STEP
        remove_usage(wrapper)


def _join_by_id(calls: list[_Call]) -> list[_Call]:
    joined = []
    calls_by_id = defaultdict(list)
    for call in calls:
        if call.id:
            calls_by_id[call.id].append(call)
        else:
            joined.append(call)

    for call_id, same_id in calls_by_id.items():
        if can_repeat(call_id):
            joined += _join_by_time(same_id, lambda first, second: True, is_guess=False)
            continue
        first, *others = same_id
        joined.append(first)
        for other in others:
            if first.layers.isdisjoint(other.layers):
                _join(first, other)
            else:
                joined.append(other)
    return joined


def _join_by_time(calls: list[_Call], may_be_one: Callable[[_Call, _Call], bool], is_guess: bool = True) -> list[_Call]:
    """Join overlapping calls of different layers. Of parallel ones, those that end most alike belong together."""
    pairs = []
    running: list[_Call] = []
    for call in sorted(calls, key=lambda call: call.outer.start_ns):
        running = [earlier for earlier in running if earlier.overlaps(call)]
        for earlier in running:
            if earlier.layers.isdisjoint(call.layers) and may_be_one(earlier, call):
                pairs.append((earlier, call))
        running.append(call)

    pairs.sort(key=lambda pair: (pair[0].failed != pair[1].failed, abs(pair[0].outer.end_ns - pair[1].outer.end_ns)))
    absorbed_by: dict[_Call, _Call] = {}
    for first, second in pairs:
        first = absorbed_by.get(first, first)
        if first not in absorbed_by and second not in absorbed_by and first.layers.isdisjoint(second.layers):
            _join(first, second)
            first.is_guess |= is_guess
            absorbed_by[second] = first
    return [call for call in calls if call not in absorbed_by]


def _may_be_one_tool_call(first: _Call, second: _Call) -> bool:
    ids_differ = first.id and second.id
    return not ids_differ and (first.is_from_stream or second.is_from_stream)


def _may_be_one_model_call(first: _Call, second: _Call) -> bool:
    if first.tokens == (None, None) or second.tokens == (None, None):
        return first.is_from_stream or second.is_from_stream
    return first.tokens == second.tokens


def _join(call: _Call, other: _Call) -> None:
    call.spans = other.spans + call.spans if call.is_from_stream else call.spans + other.spans
    call.layers |= other.layers
    call.is_guess |= other.is_guess


def _merge_into_outer(call: _Call, layers: dict[bytes, Hashable]) -> None:
    """Give the outermost span all that the others know."""
    outer = call.outer
    around_the_code = [span for span in call.spans if layers[span.span_id] != _STREAM] or call.spans
    inner_first = around_the_code[::-1] + [span for span in call.spans if layers[span.span_id] == _STREAM]
    usage = {name: value for name, value in _best_usage(call.spans).attributes.items() if name in USAGE_NAMES}
    failure = next((span for span in inner_first if span.outcome == Outcome.ERROR), outer)
    outcome = {
        name: failure.attributes[name] for name in (names.OUTCOME, names.ERROR_TYPE) if name in failure.attributes
    }
    error = next((span.error for span in inner_first if span.error), "")

    for span in call.spans[1:]:
        outer.attributes = span.attributes | outer.attributes
        outer.content = (span.content or {}) | (outer.content or {})
        outer.summary = outer.summary or span.summary
    remove_usage(outer)
    outer.attributes.pop(names.ERROR_TYPE, None)
    outer.attributes.pop(names.MATCH, None)
    outer.attributes |= usage | outcome | {names.LAYERS: len(call.spans)}
    outer.error = error if outer.failed else ""
    if call.is_guess:
        outer.attributes[names.MATCH] = GUESS

    # The innermost span has the time of the tool itself, without what a framework does around it.
    innermost = around_the_code[-1]
    if outer.kind == Kind.TOOL and innermost.timed:
        outer.start_ns = innermost.start_ns
        outer.end_ns = innermost.end_ns


def _best_usage(spans: list[Span]) -> Span:
    """Return the span that says most about the tokens, since some tracers leave out the cache or the last count."""

    def completeness(span: Span) -> tuple[bool, bool, int]:
        is_final = names.OUTPUT_IS_LOWER_BOUND not in span.attributes
        return has_usage(span), is_final, sum(name in span.attributes for name in USAGE_NAMES)

    return max(spans, key=completeness)


def _remove_totals_of_streams(tree: Tree, layers: dict[bytes, Hashable]) -> None:
    """Remove the usage that a stream states for its whole run, where the run's own calls account for all of it."""
    rounds = tree.nearest_above(Kind.ROUND)
    from_stream = defaultdict(list)
    other_tokens: defaultdict[bytes, float] = defaultdict(float)
    for span in tree.of_kind(Kind.MODEL):
        if span.span_id in rounds and has_usage(span):
            round_id = rounds[span.span_id].span_id
            if layers[span.span_id] == _STREAM:
                from_stream[round_id].append(span)
            else:
                other_tokens[round_id] += _all_tokens(span)

    for round_id, spans in from_stream.items():
        if 0 < sum(map(_all_tokens, spans)) <= other_tokens[round_id]:
            tree.remove({span.span_id: round_id for span in spans})


def _all_tokens(span: Span) -> float:
    return (span.number(names.INPUT_TOKENS) or 0) + (span.number(names.OUTPUT_TOKENS) or 0)
