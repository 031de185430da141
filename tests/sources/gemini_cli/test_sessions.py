"""These are the cases of real sessions that the recordings lack. Their shapes follow the CLI's source."""

import pytest

from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.extension.jobs import EndOfInput
from otel_bridge.extension.source import RecognisedFile
from otel_bridge.files.discovery import file_at
from otel_bridge.model.times import SECOND
from otel_bridge.sources.gemini_cli.files.session_job import plan_sessions
from tests.sources.gemini_cli.making import (
    MODEL,
    SESSION,
    START_NS,
    call,
    message,
    prompt,
    response,
    seconds_of,
    write,
)
from tests.support.running import cli, convert
from tests.support.spans import assert_sound, by_id, named, one, tree

ROUND = "invoke_agent gemini-cli"
SHELL = "run_shell_command"
DOCUMENT = "session-2026-03-01T12-00-5e551011.json"


@pytest.fixture
def read(tmp_path):
    def convert_records(*records, **header):
        write(tmp_path, list(records), **header)
        spans = convert(tmp_path, "--content", "summary")
        assert_sound(spans)
        return spans

    return convert_records


def prompts_of(spans):
    return [span["otel_bridge.summary"] for span in named(spans, ROUND)]


def copy_of_response(seconds, text="Done."):
    return message("gemini", seconds, [{"text": text}])


@pytest.mark.parametrize(
    "text",
    [
        "Here is the user's editor context as a JSON object.",
        "I ran the following shell command:\n```sh\nls\n```",
        "<hook_context>The branch is main.</hook_context>",
        "User has manually exited Plan Mode. Switching to default mode.",
    ],
)
def test_context_is_no_prompt(read, text):
    assert prompts_of(read(prompt(0, "One."), response(1), prompt(20, text), prompt(40, "Two."), response(41))) == [
        "One.",
        "Two.",
    ]


def test_a_prompt_is_what_the_user_typed(read):
    attached = prompt(0, "Explain @a.py\n--- Content from referenced files ---\nprint(1)")
    expanded = prompt(20, "Review this at length.", displayContent=[{"text": "/review"}])
    after_hook = prompt(40, "<hook_context>The branch is main.</hook_context>\n\nFix it.")
    spans = read(attached, response(1), expanded, response(21), after_hook, response(41))
    assert prompts_of(spans) == ["Explain @a.py", "/review", "Fix it."]


@pytest.mark.parametrize(
    ("text", "seconds", "rounds"),
    [
        ("System: Please continue.", 60, 1),
        ("System: Potential loop detected. Details: the same call.", 2, 1),
        ("Please continue.", 2, 1),
        ("Please continue.", 30, 2),
    ],
)
def test_only_a_person_begins_a_round(read, text, seconds, rounds):
    spans = read(prompt(0), response(1), prompt(seconds, text), response(seconds + 3))
    assert len(named(spans, ROUND)) == rounds
    assert seconds_of(named(spans, f"chat {MODEL}")[1]) == (seconds, seconds + 3)


def test_a_loaded_checkpoint_brings_no_rounds(read):
    copies = [prompt(20, "Old."), copy_of_response(20.001), prompt(20.002, "Older."), copy_of_response(20.003)]
    assert prompts_of(read(prompt(0, "One."), response(1), *copies, prompt(30, "Two."), response(31))) == [
        "One.",
        "Two.",
    ]


def test_a_compaction_before_a_prompt_belongs_to_its_round(read):
    summary = prompt(20, "<scratchpad>Let me think.</scratchpad><state_snapshot>So far.</state_snapshot>")
    acknowledgement = copy_of_response(20, "Got it. Thanks for the additional context!")
    kept = [prompt(20, "One."), copy_of_response(20)]
    spans = read(prompt(0, "One."), response(1), summary, acknowledgement, *kept, prompt(20.05, "Two."), response(22))
    assert prompts_of(spans) == ["One.", "Two."]
    assert one(spans, "compaction").parent == named(spans, ROUND)[1].id


def test_work_that_is_only_in_a_restated_list_is_read(read):
    first = [prompt(0, "One."), response(1)]
    restated = {"$set": {"messages": [*first, prompt(20, "Two."), response(21)]}}
    spans = read(*first, restated, restated)
    assert prompts_of(spans) == ["One.", "Two."]
    assert len(spans) == 4


def test_an_error_of_the_api_fails_the_round_and_other_errors_do_not(read):
    quota = message("error", 7, "[API Error: You have exhausted your capacity on this model.]")
    update = message("error", 21, "Automatic update failed.")
    late = message("info", 500, "Request cancelled.")
    spans = read(prompt(0), response(1, "", [call("glob", 2)]), quota, prompt(20), update, response(22), late)
    assert [(span.outcome, seconds_of(span)) for span in named(spans, ROUND)] == [("error", (0, 7)), ("ok", (20, 22))]
    failed = named(spans, f"chat {MODEL}")[1]
    assert (failed["error.type"], seconds_of(failed)) == ("api_error", (2, 7))


def test_tokens_of_reasoning_and_of_the_apis_own_tools(read):
    chat = one(read(prompt(0), response(1, input=100, cached=60, output=10, thoughts=5, tool=7)), f"chat {MODEL}")
    names = ("input_tokens", "cache_read.input_tokens", "output_tokens", "reasoning.output_tokens")
    assert [chat[f"gen_ai.usage.{name}"] for name in names] == [107, 60, 15, 5]


@pytest.mark.parametrize(
    ("output", "shown", "error_type", "exit_code"),
    [
        ("Output: no\nExit Code: 1\nProcess Group PGID: 7", "no", "tool_error", 1),
        ("Output: Exit Code: 1\nProcess Group PGID: 7", "Exit Code: 1", None, None),
        ("Output: a\nExit Code: 1\nProcess Group PGID: 7", "a\nExit Code: 1", None, None),
        ("Output: a\nExit Code: 1\nExit Code: 1\nProcess Group PGID: 7", "a\nExit Code: 1", "tool_error", 1),
        ("Output: a\nExit Code: 3\nBackground PIDs: 8, 9\nProcess Group PGID: 7", "a", "tool_error", 3),
        ("Output: (empty)\nSignal: 9\nProcess Group PGID: 7", "", "killed", None),
        ("Output: a\nError: (none)\nExit Code: 0\nSignal: (none)\nBackground PIDs: (none)", "a", None, None),
        ("Output: a\nError: (none)\nExit Code: 2\nSignal: 0\nBackground PIDs: (none)", "a", "tool_error", 2),
        ("Command was automatically cancelled because it exceeded the timeout of 5.0 minutes", "", "timeout", None),
    ],
)
def test_the_outcome_of_a_command(read, output, shown, error_type, exit_code):
    command = call(SHELL, 2, output, arguments={"command": "make all"}, resultDisplay=shown)
    span = one(read(prompt(0), response(1, "", [command]), response(3)), f"execute_tool {SHELL}")
    assert (span.get("error.type"), span.get("process.exit.code")) == (error_type, exit_code)
    assert span["process.executable.name"] == "make"


def test_a_repeated_command_is_noticed_although_its_process_group_differs(read):
    outputs = [f"Output: no\nExit Code: 1\nProcess Group PGID: {number}" for number in (7, 8, 9)]
    calls = [call(SHELL, 2 * number + 2, text, arguments={"command": "make"}) for number, text in enumerate(outputs)]
    responses = [response(2 * number + 1, "", [each]) for number, each in enumerate(calls)]
    last = named(read(prompt(0), *responses), f"execute_tool {SHELL}")[-1]
    assert (last["otel_bridge.tool.same_results"], last["otel_bridge.tool.failures_in_a_row"]) == (3, 3)


def test_mcp_tools_and_skills(read):
    calls = [call("mcp_github_list_issues", 2), call("activate_skill", 2, arguments={"name": "deploy"})]
    spans = read(prompt(0), response(1, "", calls), response(3))
    assert one(spans, "execute_tool mcp_github_list_issues")["otel_bridge.mcp.server"] == "github"
    assert one(spans, "execute_tool activate_skill")["gen_ai.skill.name"] == "deploy"


def test_a_skill_that_the_user_calls_leaves_the_round_before_alone(read):
    skill = call("activate_skill", 600, id="activate_skill-1772366999900-fe95d31a0bda4")
    spans = read(prompt(0), response(1), message("gemini", 600, "", model=MODEL, toolCalls=[skill]))
    answered, command = named(spans, ROUND)
    assert (answered.outcome, seconds_of(answered)) == ("ok", (0, 1))
    assert command["otel_bridge.trigger"] == "command"


def test_only_the_call_that_can_be_slow_gets_the_time_of_its_batch(read):
    spans = read(prompt(0), response(1, "", [call("read_file", 90), call("replace", 90)]), response(91))
    assert one(spans, "execute_tool read_file")["otel_bridge.timing"] == "unknown"
    edit = one(spans, "execute_tool replace")
    assert edit["otel_bridge.timing"] == "inferred"
    assert one(spans, "wait permission").parent == edit.id


def test_a_call_whose_last_status_was_never_written_ends_with_its_result(read):
    scheduled = call("glob", 1, status="scheduled")
    results = message("user", 2, [{"functionResponse": {"id": scheduled["id"], "response": {"error": "No."}}}])
    span = one(read(prompt(0), response(1, "", [scheduled]), results, response(3)), "execute_tool glob")
    assert (span.outcome, seconds_of(span)) == ("error", (1, 2))


def test_an_old_response_that_was_written_with_its_results(read):
    late = response(30, "", [call(SHELL, 30, issued=2), call("glob", 33, issued=32.5)])
    spans = read(prompt(0), late, response(35), name=DOCUMENT)
    assert [seconds_of(span) for span in named(spans, f"chat {MODEL}")] == [(0, 2), (33, 35)]
    assert seconds_of(one(spans, f"execute_tool {SHELL}")) == (2, 30)
    assert seconds_of(one(spans, "execute_tool glob")) == (32.5, 33)


@pytest.mark.parametrize("issued", [None, 1])
def test_calls_that_a_busy_machine_stamped_apart_are_one_batch(read, issued):
    calls = [call("glob", 5, issued=issued), call(SHELL, 5.04, issued=issued)]
    spans = read(prompt(0), response(1, "", calls), response(6), name=DOCUMENT)
    assert seconds_of(one(spans, f"execute_tool {SHELL}")) == (1, 5.04)


def test_an_old_cancelled_call_has_a_message_that_is_no_response(read):
    cancelled = call(SHELL, 9.1, status="cancelled", error="[Operation Cancelled] Reason: Operation cancelled")
    holder = message("gemini", 9.1, "", model=MODEL, toolCalls=[cancelled])
    spans = read(prompt(0), response(1, "Running."), message("info", 9, "Request cancelled."), holder, name=DOCUMENT)
    assert tree(spans) == f"{ROUND} [interrupted]\n  chat {MODEL}\n  execute_tool {SHELL} [interrupted]\n"
    assert seconds_of(one(spans, f"execute_tool {SHELL}")) == (1, 9.1)


def test_a_document_and_its_resumed_copy_are_one_session(tmp_path, read):
    first = [prompt(0, "One."), response(1, "", [call("glob", 2)]), response(3)]
    write(tmp_path, first, name=DOCUMENT)
    spans = read(*first, prompt(20, "Two."), response(21))
    assert [span["otel_bridge.turn"] for span in named(spans, ROUND)] == [1, 2]
    assert len(spans) == 6


@pytest.mark.parametrize("name", [f"{SESSION}/x7k2p1.json", "session-2026-03-01T12-01-5e551011.json"])
def test_an_old_subagent_goes_under_the_call_of_its_time_as_a_guess(tmp_path, read, name):
    write(tmp_path, [prompt(2, "Your question is: why?"), response(4)], name=name, start=2, kind="subagent")
    calls = [call("glob", 5), call("cli_help", 5, arguments={"question": "why?"})]
    spans = read(prompt(0), response(1, "", calls), response(6), name=DOCUMENT)
    agent = one(spans, "invoke_agent cli_help")
    assert by_id(spans)[agent.parent].name == "execute_tool cli_help"
    assert agent["otel_bridge.match"] == "guess"


def test_a_subagent_whose_call_was_never_written_shows_that_the_round_was_cut_off(tmp_path, read):
    write(tmp_path, [prompt(2), response(4, "")], name=f"{SESSION}/a.jsonl", session="a", start=2, kind="subagent")
    spans = read(prompt(0), response(1, "I will delegate."))
    assert tree(spans) == f"{ROUND} [unfinished]\n  chat {MODEL}\n  invoke_agent [unfinished]\n    chat {MODEL}\n"


def test_a_subagent_that_no_call_started_is_a_trace_of_its_own(tmp_path, read):
    work = [prompt(1), response(2, "", [call("complete_task", 3)])]
    write(tmp_path, work, name=f"{SESSION}/a.jsonl", session="a", start=1, kind="subagent")
    agent = one(read(prompt(10), response(11)), "invoke_agent")
    assert (agent.parent, agent.outcome) == ("", "ok")


@pytest.mark.parametrize(("reason", "outcome"), [("GOAL", "ok"), ("MAX_TURNS", "error"), ("ABORTED", "interrupted")])
def test_the_outcome_of_a_subagent(read, reason, outcome):
    delegation = call("invoke_agent", 2, f"Subagent 'generalist' finished.\nTermination Reason: {reason}\nResult:\n")
    assert one(read(prompt(0), response(1, "", [delegation])), "execute_tool invoke_agent").outcome == outcome


@pytest.mark.parametrize(
    ("last", "writes_open_calls", "held_seconds"),
    [
        (lambda: response(3), True, 5),
        (lambda: response(3), False, 3600),  # Its calls would be written only when they have ended.
        (lambda: response(3, ""), False, 86_400),
        (lambda: response(3, "Running.", [call(SHELL, 3, status="scheduled")]), True, 86_400),
    ],
)
def test_how_long_a_round_is_held_back(tmp_path, last, writes_open_calls, held_seconds):
    first = response(1, "", [call("glob", 2)])
    scheduled = first | {"toolCalls": [first["toolCalls"][0] | {"status": "scheduled"}]}
    path = write(tmp_path, [prompt(0), scheduled if writes_open_calls else first, first, last()])
    (job,) = plan_sessions([RecognisedFile(file_at(str(path)), "gemini-cli", {})], [], Output())

    def is_held(seconds):
        out = Output()
        list(job.run(out, Options(prices=False), EndOfInput(START_NS + (3 + seconds) * SECOND)))
        assert bool(out.held) != any(span.name == ROUND for span in out.spans)
        return bool(out.held)

    assert is_held(held_seconds - 1)
    assert not is_held(held_seconds)


def test_bad_records_are_named_and_the_rest_is_read(tmp_path):
    records = [response(1), response(2) | {"timestamp": "soon"}, message("oracle", 3, ""), response(4, input="many")]
    path = write(tmp_path, records)
    checked = cli("check", path)
    assert f"{path}:2: round-without-prompt" in checked.out
    assert f"{path}:3: damaged: a message has no id or no time" in checked.out
    assert "message of type oracle" in checked.err
    assert len(named(convert(path), f"chat {MODEL}")) == 2
