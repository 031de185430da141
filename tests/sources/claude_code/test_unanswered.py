"""These tests cover requests that got no response, results that come before their calls, and unknown starts."""

import pytest

from tests.sources.claude_code.timed import TimedWriter, interval
from tests.support.places import RECORDINGS
from tests.support.running import cli, convert
from tests.support.spans import one
from tests.views.report.making import report

HISTORIES = RECORDINGS / "histories"


@pytest.fixture
def session(tmp_path):
    return TimedWriter(tmp_path)


def test_requests_that_failed_until_the_person_gave_up_are_a_failed_model_call():
    chat = one(convert(HISTORIES / "retries-then-escape"), "chat")
    assert (chat.ms, chat["error.type"]) == (20_000, "429")
    assert [(name, fields["http.response.status_code"]) for name, _, fields in chat.events] == [("retry", 429)] * 4
    (errors,) = report(HISTORIES / "retries-then-escape")["errors"]
    assert (errors["kind"], errors["type"], errors["retries"]) == ("model", "429", 4)


def test_failed_requests_are_kept_when_the_process_dies(session):
    call = session.at(2).ask("Bash")
    session.at(3).result(call)
    session.at(9).row("system", subtype="api_error", error={"cause": {"code": "ECONNRESET"}})
    (failed,) = [span for span in session.spans() if span.get("error.type") == "api_error"]
    assert (failed.kind, interval(failed)) == ("model", (3, 9))


def test_a_failed_side_request_is_no_model_call_of_the_round(session):
    session.at(2).respond({"type": "text", "text": "Done."})
    session.at(3).row("system", subtype="api_error", error={"status": 529})
    assert {span.outcome for span in session.spans()} == {"ok"}


def test_a_result_that_is_written_before_its_call_finds_it():
    (call,) = [span for span in convert(HISTORIES / "result-before-call") if span.kind == "tool"]
    assert (call.name, call.ms) == ("execute_tool Edit", 50)
    assert cli("check", HISTORIES / "result-before-call").status == 0


def test_several_results_may_come_several_rows_before_their_calls(session):
    session.at(5).result("first")
    session.at(6).result("second", "Exit code 1", failed=True)
    blocks = [
        {"type": "text", "text": "Now."},
        {"type": "tool_use", "id": "first", "name": "Edit", "input": {}},
        {"type": "tool_use", "id": "second", "name": "Bash", "input": {}},
    ]
    for seconds, block in enumerate(blocks, 2):
        session.at(seconds).row("assistant", message={"id": "message", "model": "model", "content": [block]})
    session.at(8).stop()
    calls = [(span.name, interval(span), span.outcome) for span in session.spans() if span.kind == "tool"]
    assert calls == [("execute_tool Edit", (3, 5), "ok"), ("execute_tool Bash", (4, 6), "error")]


@pytest.mark.parametrize("goes_on", [True, False])
def test_a_result_whose_call_never_comes_is_kept_and_reported_at_its_line(session, goes_on):
    session.at(5).result("lost")
    if goes_on:
        session.stop()
    assert one(session.spans(), "execute_tool unknown")["otel_bridge.timing"] == "unknown"
    findings = cli("check", session.path).out.splitlines()
    assert any(f"{session.path.name}:2:" in line and "no call" in line for line in findings)


@pytest.mark.parametrize(("has_prompt", "timing", "times"), [(True, "inferred", (2, 30)), (False, "unknown", (30, 30))])
def test_the_call_of_a_compacting_subagent_starts_at_its_prompt_or_at_no_known_time(session, has_prompt, timing, times):
    helper = TimedWriter(session.path.parent / session.session / "subagents")
    helper.path.unlink()
    helper.session = session.session
    helper.path = helper.path.with_name("agent-acompact-1.jsonl")
    fields = {"agentId": "acompact-1", "isSidechain": True, "uuid": "helper"}
    if has_prompt:
        helper.at(2).say("Summarise.", **fields)
    helper.at(30).row("assistant", message={"id": "summary", "model": "model", "content": "So far."}, **fields)
    session.at(31).row("system", subtype="compact_boundary", compactMetadata={"trigger": "auto"})
    spans = session.spans()
    assert (one(spans, "chat model")["otel_bridge.timing"], interval(one(spans, "chat model"))) == (timing, times)
    assert one(spans, "compaction")["otel_bridge.timing"] == timing
