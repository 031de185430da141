"""The table `comparison` shows the mean round of each group."""

from otel_bridge.model import names
from tests.views.report.making import figures, keyed, pick, round_of, span


def work(agent, end_ms, cost, *tool_outcomes, outcome="ok"):
    root = round_of(0, end_ms, {names.AGENT_NAME: agent}, outcome=outcome)
    usage = {names.INPUT_TOKENS: 100, names.OUTPUT_TOKENS: 10} | ({} if cost is None else {names.COST: cost})
    calls = [span("tool", "shell", root, 0, 1, outcome=each) for each in tool_outcomes]
    return [root, span("model", "a-model", root, 0, 1, usage), *calls]


SPANS = [
    *work("busy", 1000, 1.0, "ok", "ok", "error"),
    *work("busy", 3000, 3.0, "ok", outcome="interrupted"),
    *work("busy", 9000, None, outcome="running"),
    *work("rare", 500, 0.5),
]


def test_agents_are_compared_by_their_mean_round():
    rows = keyed(figures(SPANS, by=["agent"])["comparison"], "agent")
    columns = "rounds completion_rate tool_success_rate p50_ms tool_calls_per_round input_tokens_per_round"
    assert pick(rows["busy"], columns) == (3, 0.5, 0.75, 2000, 1.333, 100)
    assert pick(rows["rare"], columns) == (1, 1, None, 500, 0, 100)
    assert pick(rows["busy"], "cost_usd_per_round lower_bounds") == (1.333333333, ["cost_usd_per_round"])
    assert pick(rows["rare"], "cost_usd_per_round lower_bounds") == (0.5, [])


def test_one_group_has_nothing_to_be_compared_with():
    assert "comparison" not in figures(SPANS)
