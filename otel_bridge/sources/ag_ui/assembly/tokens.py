"""Token counts, each on exactly one span: on a model call where that is known, and otherwise on the run."""

from typing import NamedTuple

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import count, mapping, number, text
from otel_bridge.model import names
from otel_bridge.model.prices import cost_of
from otel_bridge.model.span import Attributes
from otel_bridge.model.usage import Totals, Usage
from otel_bridge.sources.ag_ui.assembly.events import camel_fields, label, objects
from otel_bridge.sources.ag_ui.assembly.tree import Tree

_MOST_STATEMENTS = 100  # one for each model of a run. Further ones are summed, without their model.


class _Statement(NamedTuple):
    usage: Usage
    model: str
    provider: str
    has_input: bool  # absent is not zero
    has_output: bool


def from_langchain(fields: Record) -> Usage | None:
    if number(fields, "input_tokens") is None and number(fields, "output_tokens") is None:
        return None
    details = mapping(fields, "input_token_details")
    return Usage(
        count(fields, "input_tokens"),
        count(fields, "output_tokens"),
        count(details, "cache_read"),
        count(details, "cache_creation"),
        reasoning=count(mapping(fields, "output_token_details"), "reasoning"),
    )


class Tokens:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._of_calls = Totals()
        self._reasoning_of_calls = 0
        self._along_the_way: list[_Statement] = []
        self._at_the_end: list[_Statement] = []

    def add_call(self, attributes: Attributes, usage: Usage, model: str, provider: str) -> None:
        cost = self._cost(usage, model, provider)
        usage.describe(attributes, cost)
        self._of_calls.add(usage, cost)
        self._reasoning_of_calls += usage.reasoning

    def on_usage_metadata(self, event: Record) -> None:
        statements = self._along_the_way
        statements += _read([event | camel_fields(event.get("usage"))])
        if len(statements) > _MOST_STATEMENTS:
            statements[:] = [_sum(statements)]

    def on_run_ended(self, event: Record) -> None:
        usage = event.get("usage")
        self._at_the_end = _read(objects(usage) or [camel_fields(usage)]) or self._at_the_end

    def describe(self, attributes: Attributes) -> int | None:
        """Returns the output tokens without those of reasoning, if they were stated."""
        statements = self._at_the_end or self._along_the_way
        totals = self._of_calls
        reasoning = self._reasoning_of_calls
        whole = _sum(statements)
        has_input = whole.has_input or bool(totals.calls)
        has_output = whole.has_output or bool(totals.calls)
        if totals.calls:  # only what no model call accounts for
            rest = Usage(max(whole.usage.input - totals.input, 0), max(whole.usage.output - totals.output, 0))
            statements = [whole._replace(usage=rest)] if rest.input or rest.output else []
        if statements:
            whole = _sum(statements)
            costs = [self._cost(*each[:3]) if each.has_input and each.has_output else None for each in statements]
            cost = None if None in costs else round(sum(filter(None, costs)), 9)
            whole.usage.describe(attributes, cost)
            totals.add(whole.usage, cost)
            reasoning += whole.usage.reasoning
            about = {names.RESPONSE_MODEL: whole.model, names.PROVIDER: whole.provider}
            attributes.update((name, value) for name, value in about.items() if value)
        totals.describe(attributes)
        for is_known, unknown in (
            (has_input, (names.INPUT_TOKENS, names.TOTAL_INPUT_TOKENS)),
            (has_output, (names.OUTPUT_TOKENS, names.TOTAL_OUTPUT_TOKENS)),
            (totals.cache_read, (names.TOTAL_CACHE_READ_TOKENS,)),
            (totals.cache_write, (names.TOTAL_CACHE_WRITE_TOKENS,)),
            (self._tree.options.prices, (names.UNPRICED_CALLS,)),
        ):
            for name in () if is_known else unknown:
                attributes.pop(name, None)
        return max(totals.output - reasoning, 0) if has_output else None

    def _cost(self, usage: Usage, model: str, provider: str) -> float | None:
        if not (model and self._tree.options.prices):
            return None
        return cost_of(usage, model[:200], self._tree.ns, provider=provider)


def _read(entries: list[Record]) -> list[_Statement]:
    statements = []
    for fields in entries:
        given = [
            next((int(value) for key in keys if (value := number(fields, key)) is not None), None)
            for keys in (("inputTokens", "promptTokens"), ("outputTokens", "completionTokens"))
        ]
        if given != [None, None]:
            cached = count(fields, "cachedInputTokens")
            written = count(fields, "cacheWriteInputTokens")
            usage = Usage(given[0] or 0, given[1] or 0, cached, written, reasoning=count(fields, "reasoningTokens"))
            model = text(fields, "model")
            provider = label(fields, "provider")
            statements.append(_Statement(usage, model, provider, given[0] is not None, given[1] is not None))
    return statements


def _sum(statements: list[_Statement]) -> _Statement:
    total = Usage()
    for usage, *_ in statements:
        total.input += usage.input
        total.output += usage.output
        total.cache_read += usage.cache_read
        total.cache_write += usage.cache_write
        total.reasoning += usage.reasoning
    models = {each.model for each in statements}
    providers = {each.provider for each in statements}
    return _Statement(
        total,
        models.pop() if len(models) == 1 else "",
        providers.pop() if len(providers) == 1 else "",
        any(each.has_input for each in statements),
        any(each.has_output for each in statements),
    )
