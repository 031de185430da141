"""These functions put the tokens and the cost of a model call into words."""

from otel_bridge.model import names
from otel_bridge.model.span import Span
from otel_bridge.views.glyphs import Glyphs
from otel_bridge.views.report.figures import Figure, figure_text, stated
from otel_bridge.views.report.models import cost_of, was_billed


def tokens_line(span: Span, glyphs: Glyphs) -> str:
    """Give the exact tokens, as in `12,100 in (10,000 from the cache), 51 out`. It is empty if none are known."""
    is_lower_bound = names.OUTPUT_IS_LOWER_BOUND in span.attributes
    cache_write = stated(span, names.CACHE_CREATION_TOKENS) or stated(span, names.CACHE_WRITE_TOKENS)
    input_parts = {"from the cache": stated(span, names.CACHE_READ_TOKENS), "written to it": cache_write}
    if input_parts["from the cache"] is None:
        input_parts = {"written to the cache": cache_write}
    output_parts = {"reasoning": stated(span, names.REASONING_TOKENS, lower_bound=is_lower_bound)}
    sides = (
        _side(stated(span, names.INPUT_TOKENS), "in", input_parts, glyphs),
        _side(stated(span, names.OUTPUT_TOKENS, lower_bound=is_lower_bound), "out", output_parts, glyphs),
    )
    return ", ".join(filter(None, sides))


def cost_line(span: Span, glyphs: Glyphs) -> str:
    """Give the cost to a millionth of a dollar, with the source of the price. It is empty for a call that was free."""
    cost = cost_of(span)
    if cost is None:
        return "unknown" if was_billed(span) else ""
    amount = figure_text(cost, "${:,.6f}".format, glyphs)
    source = span.attributes.get(names.COST_SOURCE)
    return f"{amount} ({source})" if source else amount


def _side(total: Figure | None, direction: str, parts: dict[str, Figure | None], glyphs: Glyphs) -> str:
    if total is None:
        return ""
    words = f"{_count(total, glyphs)} {direction}"
    known = [f"{_count(part, glyphs)} {name}" for name, part in parts.items() if part is not None]
    return f"{words} ({', '.join(known)})" if known else words


def _count(tokens: Figure, glyphs: Glyphs) -> str:
    return figure_text(tokens, "{:,.0f}".format, glyphs)
