"""A subagent is put under its call also where the call does not name it, and a guess is marked."""

from tests.support.running import convert
from tests.support.spans import assert_sound, by_id, named, one, tree

SUBAGENT = "invoke_agent build"


def spans_of(session):
    spans = convert(session.store.path, "--content", "summary")
    assert_sound(spans)
    return spans


def work(session, prompt="Look."):
    subagent = session.subagent()
    subagent.prompt(prompt, after=0.1)
    subagent.say()
    return subagent


def test_failed_calls_of_old_versions_are_told_apart_by_their_prompts(session):
    session.prompt()
    message = session.begin()
    calls = [session.start_call(message, "task", prompt=prompt, description=prompt) for prompt in ("A.", "B.")]
    work(session, "B.")
    work(session, "A.")
    for call in calls:
        session.end_call(call, error="Error: it broke")
    session.complete(message)
    session.say()

    spans = spans_of(session)
    for subagent in named(spans, SUBAGENT):
        assert by_id(spans)[subagent.parent]["otel_bridge.summary"] == subagent["otel_bridge.summary"]
    assert [span["otel_bridge.match"] for span in named(spans, SUBAGENT)] == ["guess", "guess"]


def test_a_plugins_tool_that_returns_at_once_leaves_its_subagent_to_the_background(session):
    session.prompt()
    subagent = session.subagent()
    session.call("delegate", sessionId=subagent.id)
    subagent.prompt(after=0.1)
    session.say()
    subagent.say()

    spans = spans_of(session)
    run = one(spans, SUBAGENT)
    assert run.parent == one(spans, "execute_tool delegate").id
    assert (run["otel_bridge.background"], run.get("otel_bridge.match")) == (True, None)
    assert one(spans, "invoke_agent opencode")["otel_bridge.usage.input_tokens"] == 200


def test_a_session_without_a_call_goes_under_the_round_or_stands_alone(session):
    session.prompt()
    message = session.begin()
    subagent = work(session)
    session.complete(message, "stop")
    subagent.prompt("The user asks it directly.", after=60)
    subagent.say()

    spans = spans_of(session)
    during, after = named(spans, SUBAGENT)
    assert (during.parent, during["otel_bridge.match"]) == (one(spans, "invoke_agent opencode").id, "guess")
    assert after.parent == ""


def test_a_kill_ends_the_subagent_and_its_call_where_it_was_last_heard_of(session):
    session.prompt()
    subagent = session.subagent()
    session.start_call(session.begin(), "task", {"sessionId": subagent.id})
    subagent.prompt(after=0.1)
    subagent.call(exit=0)
    subagent.start_call(subagent.begin())
    killed_ns = session.now * 10**6
    session.wait(600)
    session.round()

    spans = spans_of(session)
    assert tree(spans).startswith("""\
invoke_agent opencode [unfinished]
  chat mock-model
  execute_tool task [unfinished]
    invoke_agent build [unfinished]
      chat mock-model
      execute_tool bash
      chat mock-model
      execute_tool bash [unfinished]
invoke_agent opencode
""")
    assert {span.end for span in spans if span.outcome == "unfinished"} == {killed_ns}
    assert named(spans, "invoke_agent opencode")[0]["otel_bridge.usage.input_tokens"] == 100


def test_a_subagent_whose_parent_was_deleted_is_kept(database, session):
    work(session)
    database.connection.execute("DELETE FROM session WHERE id = ?", (session.id,))
    assert tree(spans_of(session)) == f"{SUBAGENT}\n  chat mock-model\n"
