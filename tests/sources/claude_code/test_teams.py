"""The agents of a workflow and teammates go under the call that launched them."""

import json
import shutil

import pytest

from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.model.times import HOUR, SECOND
from otel_bridge.sources.claude_code.live.follower import ClaudeCodeFollower
from tests.support.places import RECORDINGS
from tests.support.running import cli, convert
from tests.support.spans import assert_sound, by_id, named, one
from tests.support.transcripts import Writer

HISTORIES = RECORDINGS / "histories"
ROUND = "invoke_agent claude-code"


def agents(spans):
    return sorted((span for span in spans if span.kind == "agent"), key=lambda span: span.start)


def message(sender, words):
    return {"role": "user", "content": f'<teammate-message teammate_id="{sender}">\n{words}\n</teammate-message>'}


def launch(session, tool, result):
    call = session.start_call(tool, prompt="Help.")
    block = {"type": "tool_result", "tool_use_id": call["tool_use_id"], "content": "Started."}
    session.row("user", message={"role": "user", "content": [block]}, toolUseResult=result)


def lead_of_tester(folder, start=1_750_000_000):
    lead = Writer(folder, start=start)
    lead.prompt()
    launch(lead, "Agent", {"status": "teammate_spawned", "name": "tester", "team_name": "crew"})
    lead.stop()
    return lead


def own_session(folder, start):
    tester = Writer(folder, start=start)
    tester.row("user", message=message("team-lead", "Help."), teamName="crew", agentName="tester")
    tester.call()
    tester.stop()
    return tester


def follow(session, checkpoint=None):
    """Return the spans that live tracing makes of what is new in a session, and its checkpoint."""
    out = Output()
    follower = ClaudeCodeFollower(session.session, out, Options(prices=False), checkpoint)
    follower.add({"payload": session.payload("SessionStart")})
    follower.look()
    list(follower.read())
    follower.advance(int(session.now * SECOND) + 2 * HOUR)
    return out.spans, json.loads(json.dumps(follower.save()))


def test_the_agents_of_a_workflow_are_under_its_call_also_after_another_round():
    folder = HISTORIES / "workflow-agents"
    spans = convert(folder)
    assert_sound(spans)
    call = one(spans, "execute_tool Workflow")
    assert [(span.trace, span.parent, span.outcome) for span in agents(spans)] == [(call.trace, call.id, "ok")] * 3
    assert [span for span in spans if span.get("otel_bridge.match")] == []
    assert "warning" not in cli("import", folder, "--output", "-").err


def test_an_agent_that_starts_after_a_restart_finds_its_workflow(tmp_path):
    main = Writer(tmp_path)
    main.prompt()
    launch(main, "Workflow", {"status": "async_launched", "taskId": "w1", "runId": "wf_1"})
    main.stop()
    before, checkpoint = follow(main.round())
    agent = Writer(tmp_path / main.session / "subagents" / "workflows" / "wf_1", "agent-a1", start=main.now)
    agent.row("user", message={"content": "Check."})
    agent.respond({"type": "text", "text": "Fine."})
    after, _ = follow(main, checkpoint)
    (call,) = [span for span in before if span.name == "execute_tool Workflow"]
    assert [span.parent_id for span in after if span.name.startswith("invoke_agent")] == [call.span_id]


@pytest.mark.parametrize("sidecar", ["name", "type", None])
def test_teammates_are_under_their_own_calls_and_a_message_is_no_prompt(tmp_path, sidecar):
    folder = shutil.copytree(HISTORIES / "teammates", tmp_path / "history")
    for path in folder.rglob("*.meta.json"):
        if sidecar is None:
            path.unlink()
        elif sidecar == "type":
            path.write_text(json.dumps({"agentType": json.loads(path.read_text())["name"]}))
    spans = convert(folder)
    assert_sound(spans)
    assert [span.parent for span in agents(spans)] == [span.id for span in named(spans, "execute_tool Agent")]
    assert {span.get("otel_bridge.match") for span in agents(spans)} == {None if sidecar else "guess"}
    assert [span["otel_bridge.trigger"] for span in named(spans, ROUND)] == ["prompt", "agent"]


def test_a_teammate_with_its_own_session_is_under_the_call_of_its_own_lead(tmp_path):
    earlier = lead_of_tester(tmp_path / "shop")
    lead = lead_of_tester(tmp_path / "shop", start=earlier.now + 500)
    tester = own_session(tmp_path / "elsewhere", lead.now)
    tester.row("user", message=message("team-lead", "Once more."))
    tester.stop()
    tester.round("A person typed this into the teammate's pane.")
    spans = convert(tmp_path)
    assert_sound(spans)
    call = named(spans, "execute_tool Agent")[1]
    assert [(span.name, span.trace, span.parent) for span in agents(spans)] == [
        ("invoke_agent tester", call.trace, call.id)
    ] * 2
    assert len(named(spans, ROUND)) == 3
    assert "No findings" in cli("check", tmp_path).err

    live, _ = follow(tester)
    imported = by_id(spans)
    assert len(live) == len([span for span in spans if span["session.id"] == tester.session])
    for span in live:
        same = imported[span.span_id.hex()]
        assert (span.name, span.trace_id.hex(), span.parent_id.hex()) == (same.name, same.trace, same.parent or "")


def test_a_teammate_without_its_lead_has_rounds_of_its_own(tmp_path):
    spans = convert(own_session(tmp_path, 1_750_000_000).path)
    assert_sound(spans)
    assert one(spans, ROUND)["otel_bridge.trigger"] == "agent"
