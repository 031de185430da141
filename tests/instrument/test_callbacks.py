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
