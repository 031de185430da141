"""These tests cover what opens a round, what does not, and when one is over."""

import pytest

from tests.support.running import cli, convert
from tests.support.spans import assert_sound, named, one, tree
from tests.support.transcripts import MODEL, Writer

ROUND = "invoke_agent claude-code"


@pytest.fixture
def session(tmp_path):
    return Writer(tmp_path)


def say(session, content, **fields):
    session.row("user", message={"role": "user", "content": content}, **fields)


@pytest.mark.parametrize(
    ("content", "fields"),
    [
        ("<command-name>/cost</command-name>", {}),
        ("<local-command-stdout>$1</local-command-stdout>", {}),
        ("<bash-input>ls</bash-input>", {}),
        ("<bash-stdout>a</bash-stdout>", {}),
        ("Caveat: the messages below", {"isMeta": True}),
        ("This session is being continued", {"isCompactSummary": True}),
        ("[Request interrupted by user]", {}),
    ],
)
def test_these_rows_open_no_round(session, content, fields):
    say(session.round(), content, **fields)
    spans = convert(session.round().path)
    assert [span["otel_bridge.turn"] for span in named(spans, ROUND)] == [1, 2]
    assert {span.outcome for span in spans} == {"ok"}


@pytest.mark.parametrize(
    ("content", "trigger", "summary"),
    [
        ("<command-message>x</command-message><command-name>/review</command-name>", "command", "/review"),
        ("<command-name>/goal</command-name><command-args>ship</command-args>", "command", "/goal ship"),
        ("<bash-input>make</bash-input>", "shell", "!make"),
        ("<task-notification><summary>Built</summary></task-notification>", "notification", "Built"),
        ("<agent-notification><summary>Read</summary></agent-notification>", "notification", "Read"),
        ("<bash-notification><summary>Ran</summary></bash-notification>", "notification", "Ran"),
        ("<b>Bold</b> is wrong", "prompt", "<b>Bold</b> is wrong"),
        ([{"type": "text", "text": "<ide_selection>a"}, {"type": "text", "text": "Why?"}], "prompt", "Why?"),
    ],
)
def test_these_rows_open_a_round_once_the_model_answers(session, content, trigger, summary):
    say(session, content)
    session.stop()
    opened = one(convert(session.path, "--content", "summary"), ROUND)
    assert (opened["otel_bridge.trigger"], opened["otel_bridge.summary"]) == (trigger, summary)
    assert opened.events[0][:2] == ("prompt", opened.start)


def test_work_before_the_first_prompt_is_a_warmup_in_a_trace_of_its_own(session):
    session.respond({"type": "text", "text": "Ready."})
    spans = convert(session.round(calls=0).path)
    assert tree(spans) == f"warmup\n  chat {MODEL}\n{ROUND}\n  chat {MODEL}\n"
    assert one(spans, "warmup").events == []


def test_a_call_without_a_result_ends_with_its_own_round(session):
    session.prompt()
    session.start_call()
    spans = convert(session.round(calls=0).path)
    first, second = named(spans, ROUND)
    call = one(spans, "execute_tool Bash")
    assert (first.outcome, call.outcome, call["otel_bridge.timing"]) == ("unfinished", "unfinished", "unknown")
    assert call.parent == first.id
    assert call.end <= first.end < second.start


def test_a_result_without_a_call_is_still_a_span(session):
    session.prompt()
    session.end_call({"tool_use_id": "toolu_lost"})
    session.stop()
    assert one(convert(session.path), "execute_tool unknown")["otel_bridge.timing"] == "unknown"


def test_a_blocked_stop_prolongs_the_round(session):
    session.prompt()
    session.respond({"type": "text", "text": "Done."})
    say(session, "Stop hook feedback:\nRun the tests.", isMeta=True)
    session.row("system", subtype="stop_hook_summary", hookErrors=["Run the tests."])
    session.call()
    session.stop()
    spans = convert(session.path)
    assert_sound(spans)
    assert one(spans, ROUND).end >= max(span.end for span in spans)


def test_a_prompt_typed_during_a_call_is_an_event_of_the_running_round(session):
    session.prompt()
    call = session.start_call()
    say(session, [{"type": "tool_result", "tool_use_id": call["tool_use_id"]}, {"type": "text", "text": "And docs."}])
    session.stop()
    events = one(convert(session.path), ROUND).events
    assert [facts["otel_bridge.trigger"] for _, _, facts in events] == ["prompt", "queued"]


def test_a_skill_and_a_command_are_named_but_their_arguments_are_not(session):
    session.prompt()
    session.call("Skill", skill="pdf", args="private.pdf")
    session.call("Bash", command="cd app && KEY=private .venv/bin/pytest private.py")
    session.stop()
    spans = convert(session.path)
    assert one(spans, "execute_tool Skill")["gen_ai.skill.name"] == "pdf"
    assert one(spans, "execute_tool Bash")["process.executable.name"] == "pytest"
    assert "private" not in repr(spans)


def test_unknown_records_are_counted_and_a_damaged_line_costs_only_itself(session):
    session.round()
    whole = convert(session.round().path)
    session.row("hologram")
    lines = session.path.read_text().splitlines(keepends=True)
    session.path.write_text("".join([*lines[:5], '{"type": "user", "mess\n', *lines[5:]]))
    result = cli("import", session.path, "--output", "-")
    assert f"warning: {session.path}:6: not a whole JSON object" in result.err
    assert "Skipped 1 record of unknown types: hologram (1)." in result.err
    assert convert(session.path) == whole
