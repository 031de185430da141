"""The views read the spans of other tracers, and count each call and each token once."""

import json
import random

import pytest
from inline_snapshot import snapshot

from tests.sources.otlp_json.making import CHAT, attribute_list, ours, span, tokens, tool, write
from tests.support.places import RECORDINGS
from tests.support.running import cli, convert
from tests.support.spans import one, spans_of
from tests.support.viewing import drawn_trees, report_rows

FOLDER = RECORDINGS / "other-tracers"
MIDDLEWARE = FOLDER / "pydantic-ai-fastapi-middleware.jsonl"
AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "travel"}
RUN = {"agui.run_id": "r1", "gen_ai.agent.name": "web"}

# A round has 1,000 uncached input tokens, 1,200 cached ones and 80 of output. The prices are for a million tokens.
GPT_4O_USD = (1000 * 2.5 + 1200 * 1.25 + 80 * 10) / 1e6
SONNET_USD = (1000 * 3 + 1200 * 0.3 + 80 * 15) / 1e6
GPT_4O_WITHOUT_CACHE_USD = (2200 * 2.5 + 80 * 10) / 1e6


@pytest.fixture(autouse=True)
def wide_terminal(home, monkeypatch):
    monkeypatch.setenv("COLUMNS", "160")


def totals(path, *keys):
    (row,) = report_rows("totals", path)
    return tuple(row[key] for key in keys)


def counts(path):
    return totals(path, "rounds", "tool_calls", "calls", "input_tokens", "output_tokens")


@pytest.mark.parametrize(
    ("name", "expected", "cache_read", "usd"),
    [
        ("anthropic-sdk-alone", (0, 0, 2, 2200, 80), 1200, SONNET_USD),
        ("anthropic-sdk-mixed", (1, 2, 2, 2200, 80), 1200, SONNET_USD),
        ("openai-v2-mixed", (1, 2, 2, 2200, 80), None, GPT_4O_WITHOUT_CACHE_USD),
        ("openinference-alone", (0, 0, 2, 2200, 80), 1200, GPT_4O_USD),
        ("pydantic-ai-alone", (1, 2, 2, 2200, 80), 1200, GPT_4O_USD),
        ("pydantic-ai-fastapi-middleware", (2, 4, 4, 4400, 160), 2400, 2 * GPT_4O_USD),
    ],
)
def test_each_recording_reports_its_true_calls_tokens_and_cost(tmp_path, name, expected, cache_read, usd):
    recording = FOLDER / f"{name}.jsonl"
    exported = tmp_path / "exported.jsonl"
    assert cli("import", recording, "--output", exported).status == 0
    for path in (recording, exported):
        assert counts(path) == expected
        assert totals(path, "cache_read_tokens", "cost_usd") == (cache_read, pytest.approx(usd))
        assert cli("explain", path).status == 0
        assert cli("check", path).status == 0


def test_a_tool_call_that_three_layers_traced_is_one_call_with_the_time_of_the_tool():
    (row,) = report_rows("tools", MIDDLEWARE)
    assert (row["tool"], row["calls"], row["failed"]) == ("forecast", 4, 2)
    assert row["total_ms"] == pytest.approx(2 * (300 + 100), abs=20)
    assert drawn_trees(MIDDLEWARE, "-n", "1") == snapshot("""\
POST /agui
  agent pyd
    agent travel
      chat gpt-4o
      forecast
      forecast
      chat gpt-4o
    message
  fastapi.dependencies
  fastapi.endpoint
""")


def test_the_heading_of_a_request_is_that_of_its_round():
    shown = cli("show", MIDDLEWARE, "--session", "t21310", "--call", "call_351").out
    assert "round 2 · session t21310\n> Weather in Porto?\n" in shown
    assert "2 model calls · 2 tool calls · 1 failed" in shown
    assert "POST /agui" in shown
    assert "ModelRetry: no such city" in shown


def test_a_trace_without_an_agent_is_drawn_only_when_it_is_asked_for():
    assert "GET" not in drawn_trees(MIDDLEWARE, "--all")
    assert drawn_trees(MIDDLEWARE, "--trace", "e794") == "GET\n"


def test_import_sends_every_span_with_its_own_name_parent_and_kind():
    requests = list(map(json.loads, MIDDLEWARE.read_text().splitlines()))
    written = {(each.id, each.parent, each.name) for each in spans_of(requests)}
    assert {(each.id, each.parent, each.name) for each in convert(MIDDLEWARE)} == written
    assert '"name":"POST /agui","kind":2' in cli("import", MIDDLEWARE, "--output", "-").out


def test_no_text_of_a_recording_leaves_at_the_level_none():
    assert "Porto" in repr(convert(FOLDER, "--content", "summary"))
    for text in ("Porto", "Atlantis", "no such city", "Traceback", "http://127.0.0.1"):
        assert text not in repr(convert(FOLDER))
        assert text in repr(convert(FOLDER, "--content", "full"))


def test_only_what_is_known_to_hold_no_text_passes_the_level_none(tmp_path):
    labels = {"db.system.name": "postgresql", "http.route": "/users/{id}", "shop.items": 3, "shop.is_gift": True}
    texts = {
        "db.query.text": "PRIVATE",
        "url.full": "https://shop.example/?q=PRIVATE",
        "shop.note": "PRIVATE",
        "gen_ai.new_in_a_later_version": "PRIVATE",
        "otel_bridge.note": "PRIVATE",
        "shop.tags": ["PRIVATE"],
        "shop.order": {"note": "PRIVATE"},
        "the user said PRIVATE": 1,
        "gen_ai.prompt.variable.age": 41,
    }
    events = [{"name": "the user said PRIVATE", "attributes": attribute_list({"note": "PRIVATE"})}]
    failure = {"error.type": "no row for PRIVATE"}
    path = write(tmp_path, span(1, 0, "db", "SELECT", labels | texts | failure, error="PRIVATE", events=events))

    (read,) = convert(path)
    assert {name: value for name, value in read.attributes.items() if "otel_bridge" not in name} == labels | {
        "error.type": "error"
    }
    assert "PRIVATE" not in repr(read)
    (whole,) = convert(path, "--content", "full")
    assert texts.keys() <= whole.attributes.keys()
    assert whole["shop.order"] == '{"note":"PRIVATE"}'


@pytest.mark.parametrize("level", ["none", "full"])
def test_a_secret_that_only_its_name_gives_away_is_masked(tmp_path, level):
    secrets = {"db.password": "hunter2", "http.request.header.cookie": ["a=hunter2"], "user.password": 20240229}
    events = [{"name": "login", "attributes": attribute_list(secrets)}]
    exported = repr(convert(write(tmp_path, span(1, 0, "db", "connect", secrets, events=events)), "--content", level))
    assert "hunter2" not in exported
    assert "20240229" not in exported


def test_an_openinference_graph_is_a_round_with_its_tools(tmp_path):
    def kind(name, **more):
        return {"openinference.span.kind": name} | more

    llm = kind("LLM") | {"llm.model_name": "gpt-4o", "llm.token_count.prompt": 100, "llm.token_count.completion": 5}
    embedding = kind("EMBEDDING") | {"embedding.model_name": "text-embedding-3-small", "llm.token_count.prompt": 7}
    embedding["llm.system"] = "openai"
    search = kind("TOOL") | {"tool.name": "search", "input.value": "Porto", "output.value": "sunny"}
    path = write(
        tmp_path,
        span(3, 2, "langchain", "ChatOpenAI", llm | {"session.id": "s1"}),
        span(2, 1, "langchain", "think", kind("CHAIN")),
        span(5, 4, "langchain", "CreateEmbeddings", embedding),
        span(6, 4, "psycopg", "SELECT", ms=(600, 700)),
        span(4, 1, "langchain", "search.run", search, ms=(500, 900)),
        span(1, 0, "langchain", "LangGraph", kind("CHAIN")),
    )
    assert drawn_trees(path, "--session", "s1") == snapshot("""\
LangGraph
  think
    chat gpt-4o
  search
    embeddings text-embedding-3-small
    SELECT
""")
    assert counts(path) == (1, 1, 2, 107, 5)
    assert "≥" not in cli("show", path).out
    assert "sunny" in cli("show", path, "--detail").out


def test_older_names_and_input_that_leaves_out_the_cache(tmp_path):
    old = {
        "gen_ai.system": "Anthropic",
        "gen_ai.request.model": "claude-sonnet-4-5",
        "gen_ai.usage.prompt_tokens": 10,
        "gen_ai.usage.completion_tokens": "5",
        "gen_ai.usage.cache_read_input_tokens": 1000,
        "gen_ai.usage.cache_creation_input_tokens": 100,
    }
    path = write(tmp_path, span(1, 0, "openllmetry", "anthropic.chat", old))
    usd = (10 * 3 + 1000 * 0.3 + 100 * 3.75 + 5 * 15) / 1e6
    assert totals(path, "input_tokens", "cache_write_tokens", "cost_usd") == (1110, 100, pytest.approx(usd))


def test_the_cost_that_a_tracer_states_is_used_only_for_a_model_without_a_price(tmp_path):
    stated = CHAT | tokens(1000, 0) | {"operation.cost": 9.0}
    house = stated | {"gen_ai.request.model": "house-model"}
    spans = convert(write(tmp_path, span(1, 0, "a", "known", stated), span(2, 0, "a", "unknown", house)))
    assert one(spans, "known")["otel_bridge.cost_usd"] == 0.0025
    assert (one(spans, "unknown")["otel_bridge.cost_usd"], one(spans, "unknown")["otel_bridge.cost_source"]) == (
        9,
        "agent",
    )


def test_a_span_whose_parent_is_in_another_service_gets_no_placeholder(tmp_path):
    path = write(tmp_path, span(2, 1, "fastapi", "POST /chat"), span(3, 2, "pydantic-ai", "invoke_agent", AGENT))
    assert drawn_trees(path) == "POST /chat\n  agent travel\n"
    assert len(convert(path)) == 2


ROOT = span(1, 0, "framework", "invoke_agent travel", AGENT)
REQUEST_AND_RUN = (span(1, 0, "fastapi", "POST /"), ours(2, 1, "round", "invoke_agent web", RUN))
CASES = {
    "an agent that repeats the tokens of its calls": (
        [
            span(1, 0, "a", "run", AGENT | tokens(30, 3)),
            *(span(n, 1, "a", "chat", CHAT | tokens(15, 1)) for n in (2, 3)),
        ],
        (1, 0, 2, 30, 2),
    ),
    "an agent that alone states tokens": ([span(1, 0, "a", "run", AGENT | tokens(30, 3))], (1, 0, None, 30, 3)),
    "a framework's call around the client's, with HTTP between": (
        [
            ROOT,
            span(2, 1, "framework", "chat", CHAT | tokens(10, 1)),
            span(3, 2, "retry", "attempt"),
            span(4, 3, "client", "create", CHAT | tokens(10, 1)),
        ],
        (1, 0, 1, 10, 1),
    ),
    "a call without tokens around one with them": (
        [ROOT, ours(2, 1, "model", "chat gpt-4o"), span(3, 2, "client", "create", CHAT | tokens(10, 1))],
        (1, 0, 1, 10, 1),
    ),
    "a loop around two calls": (
        [
            ROOT,
            span(2, 1, "framework", "chat", CHAT | tokens(30, 2)),
            span(3, 2, "client", "create", CHAT | tokens(10, 1)),
            span(4, 2, "client", "create", CHAT | tokens(20, 1)),
        ],
        (1, 0, 2, 30, 2),
    ),
    "a call with two attempts": (
        [
            ROOT,
            span(2, 1, "framework", "chat", CHAT | tokens(10, 1)),
            span(3, 2, "client", "create", CHAT, error="429"),
            span(4, 2, "client", "create", CHAT),
        ],
        (1, 0, 1, 10, 1),
    ),
    "two tracers side by side": (
        [ROOT, span(2, 1, "a", "chat", CHAT | tokens(10, 1)), span(3, 1, "b", "chat", CHAT | tokens(10, 1))],
        (1, 0, 1, 10, 1),
    ),
    "two like calls of one tracer at once": (
        [ROOT, span(2, 1, "a", "chat", CHAT | tokens(10, 1)), span(3, 1, "a", "chat", CHAT | tokens(10, 1))],
        (1, 0, 2, 20, 2),
    ),
    "two like calls of two tracers in turn": (
        [
            ROOT,
            span(2, 1, "a", "chat", CHAT | tokens(10, 1), ms=(0, 10)),
            span(3, 1, "b", "chat", CHAT | tokens(10, 1), ms=(20, 30)),
        ],
        (1, 0, 2, 20, 2),
    ),
    "a model call inside a tool inside a model call": (
        [
            ROOT,
            span(2, 1, "a", "chat", CHAT | tokens(10, 1)),
            span(3, 2, "a", "tool", tool("ask")),
            span(4, 3, "a", "chat", CHAT | tokens(20, 1)),
        ],
        (1, 1, 2, 30, 2),
    ),
    "a tool that calls another": (
        [ROOT, span(2, 1, "framework", "t", tool("plan")), ours(3, 2, "tool", "execute_tool search", tool("search"))],
        (1, 2, None, None, None),
    ),
    "a decorated tool that calls itself": (
        [
            ROOT,
            span(2, 1, "framework", "t", tool("walk")),
            ours(3, 2, "tool", "execute_tool walk", tool("walk")),
            ours(4, 3, "tool", "execute_tool walk", tool("walk")),
        ],
        (1, 2, None, None, None),
    ),
    "an id that each response uses again": (
        [
            ROOT,
            *(span(2 + n, 1, "a", "t", tool("ls", "call_0"), ms=(n * 100, n * 100 + 50)) for n in (0, 1)),
            *(span(4 + n, 1, "b", "t", tool("ls", "call_0"), ms=(n * 100, n * 100 + 50)) for n in (1, 2)),
        ],
        (1, 3, None, None, None),
    ),
    "a stream's total beside its only call": (
        [
            *REQUEST_AND_RUN,
            ours(3, 2, "model", "chat", tokens(10, 1) | {"otel_bridge.purpose": "run_total"}),
            span(4, 1, "client", "create", CHAT | tokens(10, 1)),
        ],
        (1, 0, 1, 10, 1),
    ),
    "a stream's total beside the real calls": (
        [
            *REQUEST_AND_RUN,
            ours(3, 2, "model", "chat", tokens(30, 2), ms=(1000, 1000)),
            span(4, 1, "client", "create", CHAT | tokens(10, 1), ms=(0, 10)),
            span(5, 1, "client", "create", CHAT | tokens(20, 1), ms=(20, 30)),
        ],
        (1, 0, 2, 30, 2),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_what_counts_as_one_call_in_any_order(tmp_path, case):
    requests, expected = CASES[case]
    for seed in range(3):
        assert counts(write(tmp_path, *random.Random(seed).sample(requests, len(requests)))) == expected


def test_parallel_calls_of_a_stream_are_paired_with_the_decorators_by_how_they_end(tmp_path):
    path = write(
        tmp_path,
        *REQUEST_AND_RUN,
        ours(3, 2, "tool", "execute_tool ls", tool("ls", "call_aaaaaaaa"), ms=(0, 320)),
        ours(4, 2, "tool", "execute_tool ls", tool("ls", "call_bbbbbbbb"), ms=(0, 320), error=""),
        ours(5, 1, "tool", "execute_tool ls", tool("ls"), ms=(10, 110), error=""),
        ours(6, 1, "tool", "execute_tool ls", tool("ls"), ms=(10, 310)),
    )
    (row,) = report_rows("tools", path)
    assert (row["calls"], row["failed"], row["total_ms"]) == (2, 1, 400)
    shown = cli("show", path, "--call", "call_bbbbbbbb").out
    (selected,) = [line for line in shown.splitlines() if "selected" in line]
    assert "guessed pairing" in selected
    assert "100ms" in selected


def test_of_two_spans_of_a_call_the_one_that_knows_the_cache_sets_the_cost(tmp_path):
    cached = CHAT | tokens(1000, 0) | {"gen_ai.usage.cache_read.input_tokens": 1000}
    path = write(tmp_path, span(1, 0, "a", "chat", CHAT | tokens(1000, 0)), span(2, 1, "b", "create", cached))
    assert totals(path, "calls", "cost_usd") == (1, 0.00125)


def test_no_arrangement_of_spans_crashes_a_view(tmp_path):
    """The parents are random, so there are circles and orphans too."""
    chance = random.Random(0)
    choices = [{}, AGENT, CHAT, CHAT | tokens(10, 1), tool("ls"), tool("ls", "call_0"), tool("ls", "call_aaaaaaaa")]
    for _ in range(25):
        requests = list(REQUEST_AND_RUN)
        for number in range(3, 20):
            parent = chance.choice([each for each in range(22) if each != number])
            times = tuple(sorted(chance.sample(range(1000), 2)))
            attributes = chance.choice(choices)
            if chance.random() < 0.3:
                requests.append(ours(number, parent, chance.choice(["tool", "model"]), "own", attributes, ms=times))
            else:
                requests.append(span(number, parent, chance.choice("ab"), "other", attributes, ms=times))
        path = write(tmp_path, *requests)
        for command in ("show", "report", "explain"):
            assert cli(command, path).status == 0
