"""The matcher pairs the end of a call with its start."""

import tracemalloc

from hypothesis import given
from hypothesis import strategies as st

from otel_bridge.assembly.matcher import By, Match, Matcher
from otel_bridge.model.times import SECOND


def started(*calls, **options):
    """Return a matcher with these calls open, a second apart. Each is given as its label and its keywords."""
    matcher = Matcher(**options)
    for index, (label, keywords) in enumerate(calls):
        assert matcher.start(label, index * SECOND, **keywords) == []
    return matcher


def test_an_id_pairs_whatever_the_order_and_name():
    matcher = started(("a", {"id": 1, "name": "Read"}), ("b", {"id": 0, "name": "Read"}))
    assert matcher.finish(id=0) == Match("b", By.ID)
    assert matcher.finish(id=0, name="Read") is None
    assert matcher.calls() == ["a"]


def test_without_an_id_the_oldest_of_that_name_is_a_guess():
    matcher = started(("x", {"name": "Bash"}), ("a", {"name": "Read", "id": 1}), ("b", {"name": "Read"}))
    match = matcher.finish(id="", name="Read")
    assert (match.call, match.guessed, match.other_candidates) == ("a", True, 1)
    assert matcher.finish(id=7, name="Read") == Match("b", By.FALLBACK)
    assert matcher.finish(name="Read") is None


def test_an_end_that_knows_when_it_began_takes_the_nearest():
    assert started(("a", {}), ("b", {}), ("c", {})).finish(started_ns=SECOND + 5).call == "b"


def test_fits_narrows_the_choice():
    assert started(("a", {}), ("b", {})).finish(fits=lambda call: call == "b") == Match("b", By.FALLBACK)


def test_an_alias_counts_only_within_a_name_and_only_if_unique():
    read = {"name": "Read", "alias": "k"}
    matcher = started(("a", {"name": "Read"}), ("x", {"name": "Bash", "alias": "k"}), ("b", read), ("c", read))
    assert matcher.finish(**read) == Match("b", By.FALLBACK, 2)
    assert matcher.finish(**read) == Match("c", By.ALIAS, 1)


def test_open_calls_can_be_looked_at_and_closed_in_part():
    matcher = started(("a", {"name": "Bash"}), ("b", {"id": 1, "name": "Read"}), ("c", {"name": "Read"}))
    assert (matcher.get(1), matcher.calls("Read")) == ("b", ["b", "c"])
    assert matcher.close(only=lambda call: call == "c") == ["c"]
    assert matcher.close() == ["a", "b"]


def test_a_repeated_id_and_the_limit_displace():
    matcher = started(("a", {"id": 1}), ("b", {"id": 2}), limit=2)
    assert matcher.start("b again", 0, id=2) == ["b"]
    assert matcher.start("c", 0) == ["a"]
    assert matcher.get(2) == "b again"


def test_calls_expire_after_five_minutes_of_event_time():
    matcher = started(("a", {}), ("b", {}), ("c", {"id": 1}))
    matcher.finish(id=1)
    assert [matcher.expire(seconds * SECOND) for seconds in (300, 301, 999)] == [[], ["a"], ["b"]]


def test_the_user_chooses_the_rule():
    matcher = started(("approval", {}), ("read", {}), max_age_ns={"read": SECOND}.get)
    assert (matcher.expire(2**62), matcher.calls()) == (["read"], ["approval"])


def test_finished_calls_leave_nothing_behind():
    matcher = started(("open", {}))
    tracemalloc.start()
    try:
        for n in range(5000):
            matcher.start(n, n, id=n, name=n)
            matcher.finish(id=n)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 100_000
    assert matcher.expire(2**62) == ["open"]


KEYS = st.fixed_dictionaries({key: st.sampled_from([None, "", "a", "b"]) for key in ("id", "alias", "name")})


@given(st.lists(st.tuples(st.sampled_from(["start", "start", "finish", "expire"]), st.integers(0, 20), KEYS)))
def test_each_call_comes_back_exactly_once(steps):
    matcher = Matcher(max_age_ns=5, limit=4)
    back = []
    for index, (action, time_ns, keys) in enumerate(steps):
        if action == "start":
            back += matcher.start(index, time_ns, **keys)
        elif action == "expire":
            back += matcher.expire(time_ns)
        elif match := matcher.finish(**keys):
            back.append(match.call)
            assert len({keys["id"], steps[match.call][2]["id"]} - {None, ""}) < 2
        assert len(matcher) <= 4
    assert sorted(back + matcher.close()) == [index for index, step in enumerate(steps) if step[0] == "start"]
