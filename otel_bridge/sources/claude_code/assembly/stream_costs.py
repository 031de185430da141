"""A stream's results state its totals, which have the tokens and the responses that its other messages lack."""

from collections.abc import Sequence

import msgspec

from otel_bridge.model.times import MILLISECOND
from otel_bridge.sources.claude_code.assembly.costs.statements import model_key
from otel_bridge.sources.claude_code.assembly.rows import RowMessage, StatedUsage, TranscriptRow
from otel_bridge.sources.claude_code.assembly.stream_messages import StreamMessage

_MOST_UNSEEN = 1.5  # Side requests add less than this factor to the input of the main model. An earlier run adds more.


class StreamTotals:
    """This makes a `cost-state` row of each result, covering the stream from its start."""

    def __init__(self, messages: Sequence[StreamMessage], start_ns: int) -> None:
        self._messages = messages
        self._start_ms = start_ns // MILLISECOND
        self._results = 0
        self._totals: dict[str, StatedUsage] = {}

    def row_for(self, result: StreamMessage) -> TranscriptRow | None:
        """Return the totals up to a result, unless they may include a run that this one resumed."""
        self._results += 1
        if result.model_usage_since_last_result is not None:
            for model, usage in result.model_usage_since_last_result.items():
                self._totals[model] = _sum(self._totals.get(model, StatedUsage()), usage)
        elif result.model_usage and not self._includes_earlier_run(result.model_usage):
            self._totals = result.model_usage
        if not self._totals:
            return None
        # The duration serves only to put the rows in order.
        totals = dict(self._totals)
        return TranscriptRow("cost-state", model_usage=totals, start_time=self._start_ms, total_duration=self._results)

    def _includes_earlier_run(self, stated: dict[str, StatedUsage]) -> bool:
        """Say whether the main model's stated input is far more than the stream can explain."""
        responses = [each.message for each in self._messages if isinstance(each.message, RowMessage)]
        main_model = model_key(next((each.model for each in responses if each.model), ""))
        usages = {each.id: each.usage for each in responses if each.usage and model_key(each.model or "") == main_model}
        seen = sum(usage.to_usage(is_final=False).input for usage in usages.values())
        return any(
            usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens > seen * _MOST_UNSEEN
            for model, usage in stated.items()
            if model_key(model) == main_model
        )


def _sum(first: StatedUsage, second: StatedUsage) -> StatedUsage:
    pairs = zip(msgspec.structs.astuple(first), msgspec.structs.astuple(second), strict=True)
    return StatedUsage(*(one + other for one, other in pairs))
