"""The real Claude Code CLI states what a session cost, and our spans agree."""

import json

import pytest

from tests.support.claude_cli import Claude, Say, agent
from tests.support.cost_states import assert_live_equals_import, remainders, statements_in, total
from tests.support.live import Installed
from tests.support.running import cli, convert, wait_for

pytestmark = pytest.mark.real

EVERY_KIND = {
    "cache_creation_input_tokens": 5000,
    "cache_creation": {"ephemeral_5m_input_tokens": 2000, "ephemeral_1h_input_tokens": 3000},
    "server_tool_use": {"web_search_requests": 1},
}
ADVISOR = {"type": "advisor_message", "model": "claude-opus-4-7", "input_tokens": 50_000, "output_tokens": 2000}


@pytest.fixture
def claude(home):
    running = Claude(home)
    yield running
    running.close()


@pytest.fixture
def projects(home):
    return home / ".claude" / "projects"


def stated_cost(projects, session_id="*"):
    (path,) = projects.glob(f"*/{session_id}.jsonl")
    return statements_in(path)[-1]["totalCostUSD"]


def test_a_session_with_the_default_model_shows_a_cost(claude, projects):
    claude.run("Hello.")
    assert "$" in cli("show").out
    (totals,) = json.loads(cli("report", "--json").out)["totals"]
    assert totals["cost_usd"] == pytest.approx(stated_cost(projects))
    assert totals["cost_usd"] > 0


@pytest.mark.parametrize(
    ("model", "usage"),
    [
        ("claude-opus-5-6", EVERY_KIND),
        ("claude-opus-5-6", EVERY_KIND | {"speed": "fast"}),
        ("claude-opus-4-6", EVERY_KIND | {"speed": "fast"}),
        ("claude-opus-4-7", EVERY_KIND | {"speed": "fast"}),
        ("claude-sonnet-4-6", EVERY_KIND | {"inference_geo": "us", "iterations": [ADVISOR]}),
    ],
)
def test_our_own_prices_and_premiums_are_those_of_the_cli(claude, projects, model, usage):
    claude.run(claude.script("Hello.", Say("Hi.", usage=usage)), "--model", model)
    spans = convert(projects)
    assert remainders(spans) == []
    assert total(spans) == pytest.approx(stated_cost(projects))


def test_a_new_model_costs_what_the_cli_says_across_a_resume_and_forks(home, claude, projects, sink):
    def run(prompt, *flags):
        printed = claude.run(prompt, "--model", "claude-opus-9", "--output-format", "json", *flags)
        return json.loads(printed)["session_id"]

    Installed(home, "--endpoint", sink.url)
    original = run(claude.script("Delegate.", Say("Asking.", [agent("Look around.")]), Say("Done.")))
    run("Again.", "--resume", original)
    fork = run("Fork.", "--resume", original, "--fork-session")
    last = run("Fork the fork.", "--resume", fork, "--fork-session")
    wait_for(lambda: len(remainders(sink.spans)) == 4, what="a remainder for each exit")
    assert total(sink.spans) == pytest.approx(stated_cost(projects, last))
    assert_live_equals_import(sink.spans, projects)
