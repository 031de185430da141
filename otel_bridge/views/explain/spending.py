"""This module sums up where the money went: by model, and by the kind of token."""

from collections import defaultdict

import msgspec
from msgspec import field

from otel_bridge.assembly.assembler import Options
from otel_bridge.model import names
from otel_bridge.model.span import Kind, Span
from otel_bridge.model.usage import Usage
from otel_bridge.views.report.figures import Figure, Sum
from otel_bridge.views.report.gathering import SpanTree, subject
from otel_bridge.views.report.models import cost_of, was_billed


class _ModelSpending(msgspec.Struct):
    """This is what the priced calls of one model have used."""

    provider: str = ""
    last_ns: int = 0
    cache_read: int = 0
    output: int = 0
    cost: Sum = field(default_factory=Sum)


class CostBreakdown:
    """Adds up the cost of model calls."""

    def __init__(self, options: Options) -> None:
        self.total = Sum()
        self.in_subagents = Sum()
        self.by_session: defaultdict[str, float] = defaultdict(float)
        self._options = options
        self._models: defaultdict[str, _ModelSpending] = defaultdict(_ModelSpending)

    def add(self, tree: SpanTree, session: str) -> None:
        in_subagent = tree.enclosing(lambda span: span.kind == Kind.AGENT)
        self.by_session[session] += 0
        for span in tree.spans.values():
            if not was_billed(span):
                continue
            cost = cost_of(span)
            self.total.add(cost)
            if cost is not None:
                self.by_session[session] += cost.value
                self._add_to_model(span, cost)
                if span.span_id in in_subagent:
                    self.in_subagents.add(cost)

    def by_model(self) -> dict[str, Figure]:
        """Return the cost of each model, the most expensive first."""
        costs = {model: figure for model, spending in self._models.items() if (figure := spending.cost.figure)}
        return dict(sorted(costs.items(), key=lambda item: item[1].value, reverse=True))

    def by_kind_of_token(self) -> dict[str, Figure]:
        """Split the cost by list prices. It is an estimate, since a span does not state each premium that it paid."""
        parts = dict.fromkeys(("new input", "cached input", "output", "not split"), 0.0)
        for model, figure in self.by_model().items():
            spending = self._models[model]
            reading = self._price(Usage(input=spending.cache_read, cache_read=spending.cache_read), model)
            writing = self._price(Usage(output=spending.output), model)
            if reading is None or writing is None or reading + writing > figure.value:
                parts["not split"] += figure.value
                continue
            parts["cached input"] += reading
            parts["output"] += writing
            parts["new input"] += figure.value - reading - writing
        return {name: Figure(value, estimate=True) for name, value in parts.items() if value}

    def _price(self, usage: Usage, model: str) -> float | None:
        usage.is_sum = True
        spending = self._models[model]
        cost = self._options.cost_of(usage, model, spending.last_ns, spending.provider)
        return None if cost is None else cost.usd

    def _add_to_model(self, call: Span, cost: Figure) -> None:
        spending = self._models[subject(call, names.RESPONSE_MODEL, names.REQUEST_MODEL)]
        spending.provider = str(call.attributes.get(names.PROVIDER, ""))
        spending.last_ns = max(spending.last_ns, call.end_ns)
        spending.cache_read += int(call.number(names.CACHE_READ_TOKENS) or 0)
        spending.output += int(call.number(names.OUTPUT_TOKENS) or 0)
        spending.cost.add(cost)
