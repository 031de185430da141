"""No call or response is lost or counted twice behind a gateway that repeats its ids."""

import json
from collections import Counter

import pytest

from otel_bridge.model import ids
from tests.support.gateway import GatewayWriter
from tests.support.live import Installed, Stepped
from tests.support.running import cli, convert
from tests.support.spans import assert_sound, by_id, named, one
from tests.support.transcripts import LONG_AGO, MODEL, Writer

DAY = 86_400
RANDOM_CALL_ID = "toolu_01Hq7RkwZp3mXc9TbV2sLdNe"
RANDOM_MESSAGE_ID = "msg_01Zp3mXc9TbV2sLdNeHq7Rkw"


def kinds(spans):
    assert_sound(spans)
    return Counter(span.kind for span in spans)


def tool_use(call_id, name="Bash", **arguments):
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def write_result(writer, call_id, content="done", **fields):
    block = {"type": "tool_result", "tool_use_id": call_id, "content": content}
    writer.row("user", message={"role": "user", "content": [block]}, **fields)


def wrapped(event):
    """Return the event as a wrapped hook of the user's logs it."""
    start_ns = event["received_ns"] + 1_000_000
    return event | {"received_ns": start_ns, "hook": {"name": "guard", "end_ns": start_ns + 1_000_000}}


@pytest.mark.parametrize("message_id", ["relay", "msg_1", None])
@pytest.mark.parametrize("call_id", ["Bash:0", "call_0", "toolu_01"])
def test_two_sessions_with_the_same_ids(tmp_path, call_id, message_id):
    for _ in range(2):
        GatewayWriter(tmp_path, call_id, message_id).round(calls=3).round(calls=1)
    spans = convert(tmp_path)
    assert kinds(spans) == {"round": 4, "tool": 8, "model": 12}
    assert sum(span.get("gen_ai.usage.input_tokens", 0) for span in spans) == 1200
    assert {span["gen_ai.tool.call.id"] for span in spans if span.kind == "tool"} == {call_id}
    assert {span.get("gen_ai.response.id") for span in spans if span.kind == "model"} == {message_id}
    assert cli("check", tmp_path).status == 0


def test_unique_ids_keep_their_released_span_ids(tmp_path):
    writer = Writer(tmp_path)
    writer.prompt()
    call = writer.call()
    writer.stop()
    spans = convert(tmp_path)
    assert one(spans, "execute_tool Bash").id == ids.span_id("tool", call["tool_use_id"]).hex()
    for span in named(spans, f"chat {MODEL}"):
        assert span.id == ids.span_id("chat", span["gen_ai.response.id"]).hex()


def test_ids_that_look_random_and_are_used_again(tmp_path):
    writer = GatewayWriter(tmp_path, RANDOM_CALL_ID, RANDOM_MESSAGE_ID).round(calls=1).round(calls=3)
    spans = convert(tmp_path)
    assert kinds(spans) == {"round": 2, "tool": 4, "model": 6}
    assert named(spans, "execute_tool Bash")[0].id == ids.span_id("tool", RANDOM_CALL_ID).hex()

    writer.path.write_bytes(writer.path.read_bytes() * 2)
    assert by_id(convert(tmp_path)) == by_id(spans)


@pytest.mark.parametrize("message_id", ["relay", None])
def test_rows_of_one_response_stay_one_model_call(tmp_path, message_id):
    writer = GatewayWriter(tmp_path, message_id=message_id)
    writer.prompt()
    writer.respond({"type": "text", "text": "Let me see."}, stop=None)
    writer.respond(tool_use("call_0"), stop=None)
    write_result(writer, "call_0")  # The call has run while its response was still streaming.
    writer.respond(tool_use("call_1"), stop="tool_use", output_tokens=70)
    write_result(writer, "call_1")
    writer.stop()
    spans = convert(tmp_path)
    assert kinds(spans) == {"round": 1, "tool": 2, "model": 2}
    assert [span["gen_ai.usage.output_tokens"] for span in named(spans, f"chat {MODEL}")] == [70, 10]


def test_parallel_calls_with_one_id_are_paired_in_order_as_a_guess(tmp_path):
    writer = GatewayWriter(tmp_path)
    writer.prompt()
    writer.respond(tool_use("call_0", "Read"), tool_use("call_0", "Grep"), stop="tool_use")
    write_result(writer, "call_0", "first")
    write_result(writer, "call_0", "second")
    writer.stop()
    tools = [span for span in convert(tmp_path, "--content", "full") if span.kind == "tool"]
    assert {span.name: (span["gen_ai.tool.call.result"], span["otel_bridge.match"]) for span in tools} == {
        "execute_tool Read": ("first", "guess"),
        "execute_tool Grep": ("second", "guess"),
    }


def test_call_without_a_result_does_not_take_that_of_a_later_call(tmp_path):
    writer = GatewayWriter(tmp_path)
    writer.prompt()
    writer.respond(tool_use("Bash:0", command="ls"), stop="tool_use", input_tokens=50)
    writer.call()
    writer.stop()
    assert [span.outcome for span in named(convert(tmp_path), "execute_tool Bash")] == ["unfinished", "ok"]


def test_result_before_its_call_and_result_without_a_call(tmp_path):
    writer = GatewayWriter(tmp_path)
    writer.prompt()
    writer.call()
    write_result(writer, "Bash:0")
    writer.respond(tool_use("Bash:0", "Read"), stop="tool_use")
    write_result(writer, "Bash:1")
    writer.stop()
    tools = {span.name: span.outcome for span in convert(tmp_path) if span.kind == "tool"}
    assert tools == {"execute_tool Bash": "ok", "execute_tool Read": "ok", "execute_tool unknown": "ok"}


def test_fork_and_second_copy_count_once(tmp_path):
    original = GatewayWriter(tmp_path).round(calls=2).round(calls=2)
    before = by_id(convert(tmp_path))
    fork = GatewayWriter(tmp_path, start=LONG_AGO + 100)
    fork.path.write_bytes(original.path.read_bytes())
    fork.round(calls=1)
    original.path.write_bytes(original.path.read_bytes() * 2)

    spans = convert(tmp_path)
    assert kinds(spans) == {"round": 3, "tool": 5, "model": 8}
    assert before.keys() < by_id(spans).keys()
    assert by_id(convert(fork.path)).keys() == by_id(spans).keys()


def test_subagents_and_their_calls_with_the_id_of_the_call_that_started_them(tmp_path):
    main = GatewayWriter(tmp_path, "call_0")
    main.prompt()
    for agent_id in ("a1", "a2"):
        main.start_call("Task", prompt=agent_id, subagent_type=agent_id)
        agent = GatewayWriter(tmp_path / main.session / "subagents", "call_0", start=main.now)
        agent.path = agent.path.with_name(f"agent-{agent_id}.jsonl")
        agent.path.with_suffix(".meta.json").write_text(json.dumps({"toolUseId": "call_0"}))
        agent.prompt(agent_id)
        agent.call()
        agent.respond({"type": "text", "text": "Done."})
        main.now = agent.now
        write_result(main, "call_0", toolUseResult={"agentId": agent_id})
    main.stop()

    spans = convert(tmp_path)
    assert kinds(spans) == {"round": 1, "agent": 2, "tool": 4, "model": 7}
    agents = [one(spans, "invoke_agent a1"), one(spans, "invoke_agent a2")]
    assert [agent.parent for agent in agents] == [call.id for call in named(spans, "execute_tool Task")]
    assert [call.parent for call in named(spans, "execute_tool Bash")] == [agent.id for agent in agents]


@pytest.mark.parametrize("with_transcript", [True, False])
def test_each_call_gets_its_own_hook_times_and_wrapped_hooks(tmp_path, with_transcript):
    writer = GatewayWriter(tmp_path / "projects").round(calls=3).round(calls=2)
    starts = [event for event in writer.events if event["payload"]["hook_event_name"] == "PreToolUse"]
    log = writer.write_hook_log(tmp_path / "hooks.jsonl", writer.events + [wrapped(event) for event in starts])

    spans = convert(tmp_path if with_transcript else log)
    assert_sound(spans)
    calls = named(spans, "execute_tool Bash")
    assert [(call.start, round(call.ms)) for call in calls] == [(event["received_ns"], 250) for event in starts]
    assert [hook.parent for hook in named(spans, "hook guard")] == [call.id for call in calls]


@pytest.mark.parametrize("logged", [("PreToolUse", "PostToolUse"), ("PostToolUse",)])
def test_hook_logs_of_two_sessions_without_times(tmp_path, logged):
    payloads = []
    for _ in range(2):
        writer = GatewayWriter(tmp_path / "unused", fire=payloads.append)
        writer.prompt()
        for command in ("ls", "make", "pwd"):
            writer.call(command=command)
        writer.stop()
    kept = [each for each in payloads if each["hook_event_name"] in ("UserPromptSubmit", "Stop", *logged)]
    assert kinds(convert(writer.write_hook_log(tmp_path / "hooks.jsonl", kept))) == {"round": 2, "tool": 6}


def test_calls_that_only_the_hooks_know_follow_those_of_the_transcript(tmp_path):
    writer = GatewayWriter(tmp_path)
    writer.prompt()
    writer.call()
    call = writer.start_call()
    written = writer.path.read_bytes()
    writer.end_call(call)
    writer.call()
    writer.path.write_bytes(written)
    writer.write_hook_log(tmp_path / "hooks.jsonl")
    assert [span.outcome for span in named(convert(tmp_path), "execute_tool Bash")] == ["ok", "ok", "ok"]


@pytest.mark.parametrize("message_id", ["relay", RANDOM_MESSAGE_ID])
def test_live_tracing_with_restarts_gives_what_import_gives(home, sink, message_id):
    with Stepped(Installed(home, "--endpoint", sink.url)) as worker:

        def fire(payload):
            worker.hook(payload, int((writer.now + 0.25) * 1e9))
            worker.step()

        writer = GatewayWriter(worker.installed.projects, "Bash:0", message_id, fire=fire)
        for calls in (0, 3, 2):
            writer.round(calls=calls)
            worker.step()
            worker.stop()
        worker.deliver(2 * DAY)

    assert kinds(sink.spans) == {"round": 3, "tool": 5, "model": 8}
    assert by_id(sink.spans).keys() == by_id(convert(writer.path)).keys()
    assert [round(span.ms) for span in named(sink.spans, "execute_tool Bash")] == [250] * 5
