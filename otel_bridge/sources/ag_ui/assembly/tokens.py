"""Puts each token count on exactly one span: on its model call, or else on a span that stands for the run's calls.

Phoenix and Langfuse read tokens only from the spans of model calls, so the run's own span cannot hold them.
"""

from typing import NamedTuple

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import count, label, mapping, number, text
from otel_bridge.model import names
from otel_bridge.model.span import RUN_TOTAL, Attributes, Kind
from otel_bridge.model.usage import COST_DIGITS, Cost, Totals, Usage
from otel_bridge.sources.ag_ui.assembly.events import camel_fields, camel_objects
from otel_bridge.sources.ag_ui.assembly.tree import RunTree, SpanDraft, without_empty

# A server may send USAGE_METADATA after every model call. Past this many, the reports are summed so that memory stays
# flat. A sum over several models has no price.
_MAX_REPORTS = 100


class _UsageReport(NamedTuple):
    """Holds token counts as an event stated them. A count that is absent is not the same as zero."""

    usage: Usage
    model: str
    provider: str
    has_input: bool
    has_output: bool


class TokenTracker:
    """Collects token counts from model calls, from USAGE_METADATA events and from the event that ends the run."""

    def __init__(self, tree: RunTree) -> None:
        self._tree = tree
        self._totals = Totals()
        self._run_attributes: Attributes = {}
        self._has_input = False
        self._has_output = False
        self._reasoning_tokens = 0
        self._interim_reports: list[_UsageReport] = []
        self._final_reports: list[_UsageReport] = []  # These cover the whole run, so they replace the interim ones.

    def add_model_call(self, attributes: Attributes, usage: Usage, model: str, provider: str) -> None:
        """Put a model call's tokens and cost into its attributes, and count them for the run."""
        self._record(attributes, usage, self._cost(usage, model, provider))
        self._has_input = True
        self._has_output = True

    def on_usage_metadata(self, event: Record) -> None:
        self._interim_reports += _read_reports([event | camel_fields(event.get("usage"))])
        if len(self._interim_reports) > _MAX_REPORTS:
            self._interim_reports = [_sum_reports(self._interim_reports)]

    def on_run_ended(self, event: Record) -> None:
        usage = event.get("usage")
        entries = camel_objects(usage) or [camel_fields(usage)]
        if reports := _read_reports(entries):
            self._final_reports = reports

    def conclude(self) -> None:
        """Make a span for each model whose tokens were stated only for the run. No more events may come."""
        reports = self._final_reports or self._interim_reports
        if self._totals.calls:
            reports = self._beyond_model_calls(_sum_reports(reports))
        if not reports:
            return
        total = _sum_reports(reports)
        self._has_input |= total.has_input
        self._has_output |= total.has_output
        self._run_attributes = without_empty({names.RESPONSE_MODEL: total.model, names.PROVIDER: total.provider})

        by_model: dict[tuple[str, str], list[_UsageReport]] = {}
        for report in reports:
            by_model.setdefault((report.model, report.provider), []).append(report)
        spans = [self._add_span(reports_of_model) for reports_of_model in by_model.values()]

        # The first release put these tokens on the run's span. A backend that has that span must not get them again.
        was_sent = self._tree.options.was_sent
        if was_sent is not None and was_sent(self._tree.root_id) and not was_sent(spans[0].span_id):
            total.usage.describe(self._run_attributes, self._cost_of_reports(reports))
            for span in spans:
                span.is_discarded = True
        for span in spans:
            self._tree.finish(span, end=span.start)

    def add_attributes(self, attributes: Attributes) -> int | None:
        """Add the totals to the run's attributes. Return the output tokens without reasoning, if any are known."""
        attributes.update(self._run_attributes)
        self._totals.describe(attributes)
        for name in self._unknown_attributes(self._has_input, self._has_output):
            attributes.pop(name, None)
        if not self._has_output:
            return None
        return max(self._totals.output - self._reasoning_tokens, 0)

    def _beyond_model_calls(self, stated: _UsageReport) -> list[_UsageReport]:
        """Return the part of the run's tokens that no model call accounts for."""
        rest = Usage(
            input=max(stated.usage.input - self._totals.input, 0),
            output=max(stated.usage.output - self._totals.output, 0),
        )
        if not (rest.input or rest.output):
            return []
        return [stated._replace(usage=rest)]

    def _add_span(self, reports: list[_UsageReport]) -> SpanDraft:
        """Open the span for the reports of one model. Nothing says when its calls were made, or how many."""
        total = _sum_reports(reports)
        span = self._tree.open(SpanDraft(Kind.MODEL, total.model, "", has_own_numbering=True))
        span.start = span.start.as_unknown()
        span.set_attributes(
            {
                names.PURPOSE: RUN_TOTAL,
                names.REQUEST_MODEL: total.model,
                names.RESPONSE_MODEL: total.model,
                names.PROVIDER: total.provider,
            }
        )
        self._record(span.attributes, total.usage, self._cost_of_reports(reports))
        for name in self._unknown_attributes(total.has_input, total.has_output):
            span.attributes.pop(name, None)
        return span

    def _record(self, attributes: Attributes, usage: Usage, cost: Cost | None) -> None:
        usage.describe(attributes, cost)
        self._totals.add(usage, cost)
        self._reasoning_tokens += usage.reasoning

    def _unknown_attributes(self, has_input: bool, has_output: bool) -> list[str]:
        """List the attributes whose values would be made up, since the stream never stated them."""
        unknown = []
        if not has_input:
            unknown += [names.INPUT_TOKENS, names.TOTAL_INPUT_TOKENS]
        if not has_output:
            unknown += [names.OUTPUT_TOKENS, names.TOTAL_OUTPUT_TOKENS]
        if not self._totals.cache_read:
            unknown.append(names.TOTAL_CACHE_READ_TOKENS)
        if not self._totals.cache_write:
            unknown.append(names.TOTAL_CACHE_WRITE_TOKENS)
        if not self._tree.options.prices:
            unknown.append(names.UNPRICED_CALLS)
        return unknown

    def _cost_of_reports(self, reports: list[_UsageReport]) -> Cost | None:
        """Return the cost of all the reports, with the source of the largest, or None if any has no price."""
        costs = []
        for report in reports:
            if not (report.has_input and report.has_output):
                return None
            cost = self._cost(report.usage, report.model, report.provider)
            if cost is None:
                return None
            costs.append(cost)
        return Cost(round(sum(cost.usd for cost in costs), COST_DIGITS), max(costs).source)

    def _cost(self, usage: Usage, model: str, provider: str) -> Cost | None:
        return self._tree.options.cost_of(usage, model, self._tree.now_ns, provider)


def read_langchain_usage(fields: Record) -> Usage | None:
    """Read LangChain's `usage_metadata`. Return None if it has no counts."""
    if number(fields, "input_tokens") is None and number(fields, "output_tokens") is None:
        return None
    input_details = mapping(fields, "input_token_details")
    return Usage(
        input=count(fields, "input_tokens"),
        output=count(fields, "output_tokens"),
        cache_read=count(input_details, "cache_read"),
        cache_write=count(input_details, "cache_creation"),
        reasoning=count(mapping(fields, "output_token_details"), "reasoning"),
    )


def _read_reports(entries: list[Record]) -> list[_UsageReport]:
    """Read the entries that state input or output tokens."""
    reports = []
    for fields in entries:
        input_tokens = _stated_count(fields, "inputTokens", "promptTokens")
        output_tokens = _stated_count(fields, "outputTokens", "completionTokens")
        if input_tokens is None and output_tokens is None:
            continue
        usage = Usage(
            input=input_tokens or 0,
            output=output_tokens or 0,
            cache_read=count(fields, "cachedInputTokens"),
            cache_write=count(fields, "cacheWriteInputTokens"),
            reasoning=count(fields, "reasoningTokens"),
        )
        report = _UsageReport(
            usage,
            model=text(fields, "model"),
            provider=label(fields, "provider"),
            has_input=input_tokens is not None,
            has_output=output_tokens is not None,
        )
        reports.append(report)
    return reports


def _stated_count(fields: Record, *keys: str) -> int | None:
    """Return the count under the first of `keys` that has one."""
    for key in keys:
        value = number(fields, key)
        if value is not None:
            return int(value)
    return None


def _sum_reports(reports: list[_UsageReport]) -> _UsageReport:
    """Add reports up. The sum names a model or a provider only if all the reports agree on it."""
    total = Usage()
    for report in reports:
        total.input += report.usage.input
        total.output += report.usage.output
        total.cache_read += report.usage.cache_read
        total.cache_write += report.usage.cache_write
        total.reasoning += report.usage.reasoning
    models = {report.model for report in reports}
    providers = {report.provider for report in reports}
    return _UsageReport(
        total,
        model=models.pop() if len(models) == 1 else "",
        provider=providers.pop() if len(providers) == 1 else "",
        has_input=any(report.has_input for report in reports),
        has_output=any(report.has_output for report in reports),
    )
