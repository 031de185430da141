"""`Calls` makes spans for code that has only a "before" and an "after" callback."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

from otel_bridge import Calls, agent_round, configure
from tests.support.spans import assert_sound, tree

START = 1_800_000_000


def facts(app):
    """Return the name, seconds, outcome, timing and match of each finished span."""
    rows = []
    for span in app.spans:
        name = span.name.split()[1]
        rows.append((name, span.ms / 1000, span.outcome, span["otel_bridge.timing"], span.get("otel_bridge.match")))
    return rows


def test_ids_pair_parallel_calls_and_give_them_parents(app):
    calls = Calls()
    first = uuid4()
    configure(content="full")
    with agent_round("main"):
        calls.start("plan", id=0, kind="step")
    calls.start("read", id=first, parent_id=0, arguments={"path": "a"})
    calls.start("read", id="second", parent_id=0)
    calls.finish(id="second", error=OSError("gone"))
    calls.finish(id=str(first), result="text")
    calls.finish(id=0)
    assert tree(app.spans) == (
        "invoke_agent main\n  step plan\n    execute_tool read\n    execute_tool read [error: OSError]\n"
    )
    (read,) = (span for span in app.spans if span.get("gen_ai.tool.call.id") == str(first))
    assert (read["gen_ai.tool.call.arguments"], read["gen_ai.tool.call.result"]) == ('{"path":"a"}', "text")


def test_without_an_id_the_oldest_of_that_name_is_a_guess(app):
    calls = Calls()
    calls.start("read", time=START)
    calls.start("read", time=START + 1)
    calls.finish("read", time=START + 5)
    calls.close()
    assert facts(app) == [("read", 5, "ok", "measured", "guess"), ("read", 0, "unfinished", "unknown", None)]


def test_an_end_without_a_start_or_before_it_claims_no_duration(app):
    calls = Calls()
    calls.finish("lost", id=1)
    calls.start("early", id=2, time=START)
    calls.finish(id=2, time=START - 1)
    assert facts(app) == [("lost", 0, "ok", "unknown", None), ("early", 0, "ok", "unknown", None)]


def test_expiry_goes_by_event_time(app):
    calls = Calls()
    calls.start("stuck", time=START)
    calls.start("slow", id=1, time=START + 300)
    assert app.spans == []
    calls.finish(id=1, time=START + 900)
    assert facts(app) == [("stuck", 0, "unfinished", "unknown", None), ("slow", 600, "ok", "measured", None)]


def test_the_rule_may_depend_on_the_name(app):
    calls = Calls(max_age=lambda name: None if name == "approval" else 10)
    for name, seconds in (("approval", 0), ("read", 0), ("next", 80_000)):
        calls.start(name, time=START + seconds)
    assert [name for name, *_ in facts(app)] == ["read"]
    calls.close()


def test_threads_may_share_it(app):
    calls = Calls()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: calls.start("x", id=n), range(300)))
        list(pool.map(lambda n: calls.finish(id=n), range(300)))
    assert_sound(app.spans)
    assert [span.outcome for span in app.spans] == 300 * ["ok"]


def test_one_with_no_open_call_can_be_freed(app):
    calls = Calls()
    calls.start("x", id=1)
    calls.finish(id=1)
    reference = weakref.ref(calls)
    del calls
    gc.collect()
    assert reference() is None


def test_a_wrong_kind_is_logged_and_not_raised(app, swallowed):
    Calls().start("x", kind="nonsense")
    assert isinstance(swallowed.pop(), ValueError)


def test_a_time_that_cannot_be_read_is_logged_and_not_passed_off_as_measured(app, swallowed):
    calls = Calls()
    calls.start("read", id=1, time=12.5)
    calls.finish(id=1)
    calls.start("read", id=2)
    calls.finish(id=2, time="soon")
    assert [span["otel_bridge.timing"] for span in app.spans] == ["inferred", "inferred"]
    assert [str(fault) for fault in swallowed] == ["it is no datetime, ISO text or time since the epoch"] * 2
    swallowed.clear()


def test_a_round_takes_a_session_a_prompt_attributes_and_model_calls(app):
    configure(content="summary")
    calls = Calls()
    for turn in (1, 2):
        labels = {"shop.tenant": "acme", "db_password": "hunter2"}
        calls.start("travel", id=turn, kind="round", session="s1", prompt="Porto?", attributes=labels)
        calls.start("gpt-4o", id="m", parent_id=turn, kind="model", provider="openai")
        calls.finish(id="m", usage={"input_tokens": 1000, "output_tokens": 50, "cache_read_tokens": 200})
        calls.finish(id=turn, attributes={"shop.items": 3})

    model, _, _, second = app.spans
    assert (model.name, model["gen_ai.provider.name"], model["session.id"]) == ("chat gpt-4o", "openai", "s1")
    assert model["otel_bridge.cost_usd"] == second["otel_bridge.usage.cost_usd"] == 0.00275
    assert (second["otel_bridge.turn"], second["otel_bridge.summary"]) == (2, "Porto?")
    assert (second["shop.tenant"], second["shop.items"], second["db_password"]) == ("acme", 3, "[masked]")


def test_a_parent_does_not_expire_while_its_children_are_active(app):
    calls = Calls()
    calls.start("travel", id="round", kind="round", time=START)
    calls.start("plan", id="step", parent_id="round", kind="step", time=START)
    for minute in range(6):
        calls.start("search", id=minute, parent_id="step", time=START + 60 * minute)
        calls.finish(id=minute, time=START + 60 * minute + 59)
    calls.finish(id="step", time=START + 400)
    calls.finish(id="round", time=START + 690)
    assert tree(app.spans) == "invoke_agent travel\n  step plan\n" + 6 * "    execute_tool search\n"


def test_a_parent_waits_for_a_child_that_has_no_limit_and_expires_after_it(app):
    calls = Calls(max_age=lambda name: None if name == "approval" else 10)
    calls.start("travel", id="round", kind="round", time=START)
    calls.start("approval", id="wait", parent_id="round", time=START + 1)
    calls.finish("other", time=START + 5000)
    calls.finish(id="wait", time=START + 9000)
    assert [name for name, *_ in facts(app)] == ["other", "approval"]
    calls.finish("other", time=START + 9011)
    assert facts(app)[2] == ("travel", 9000, "unfinished", "inferred", None)


def test_a_dead_round_expires_together_with_its_dead_child(app):
    calls = Calls()
    calls.start("travel", id="round", kind="round", time=START)
    calls.start("search", parent_id="round", time=START + 10)
    calls.finish("other", time=START + 311)
    assert [(name, outcome) for name, _, outcome, *_ in facts(app)] == [
        ("search", "unfinished"),
        ("travel", "unfinished"),
        ("other", "ok"),
    ]


def test_a_call_that_was_only_slow_keeps_its_late_children_and_leaves_no_phantom(app, caplog):
    calls = Calls()
    calls.start("travel", id="round", kind="round", time=START)
    calls.finish("other", time=START + 400)
    calls.start("search", id="late", parent_id="round", time=START + 401)
    calls.finish(id="late", time=START + 402)
    calls.finish(id="round", time=START + 403)
    assert tree(app.spans) == "invoke_agent travel [unfinished]\n  execute_tool search\nexecute_tool other\n"
    assert "larger max_age" in caplog.text
