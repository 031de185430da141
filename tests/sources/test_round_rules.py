"""These rules for rounds hold for random interleavings of sessions and processes.

1. Each prompt begins exactly one trace.
2. A warm-up holds no prompt, and only work that began before the first.
3. A response and its tool calls are in the round in which the response began, whole.
4. Rounds are numbered in order, and each links to the one before it.
"""

import json
from collections import defaultdict
from random import Random

import pytest

from otel_bridge.privacy.level import Level
from tests.sources.round_log.making import Logger, busy_log, busy_process, interleaved
from tests.support.event_logs import Feeder, assert_a_forest, write_lines
from tests.support.running import cli, convert
from tests.support.transcripts import LONG_AGO, MODEL, Writer


def assert_round_rules(spans, prompts, prompt_of_work):
    """Check the four rules. Each prompt reads `WRITER TURN`, and the work of a warm-up has the prompt None."""
    assert_a_forest(spans)
    roots = {span.trace: span for span in spans if not span.parent}
    rounds = {root["otel_bridge.summary"]: root for root in roots.values() if root.kind == "round"}
    assert sorted(root["otel_bridge.summary"] for root in roots.values() if root.kind == "round") == sorted(prompts)
    assert [root for root in roots.values() if root.kind == "warmup" and root.events] == []
    found = defaultdict(list)
    for span in spans:
        if span.kind in ("model", "tool"):
            root = roots[span.trace]
            work_id = span.get("gen_ai.response.id") or span["gen_ai.tool.call.id"]
            found[work_id].append(root.get("otel_bridge.summary"))
            assert root.start <= span.start <= span.end <= root.end
            assert span.outcome == "ok"
            assert span.kind == "tool" or span["gen_ai.usage.output_tokens"] == 20
    assert found == {work: [prompt] for work, prompt in prompt_of_work.items()}
    for prompt, root in rounds.items():
        writer, _, turn = prompt.rpartition(" ")
        before = rounds.get(f"{writer} {int(turn) - 1}")
        assert root["otel_bridge.turn"] == int(turn)
        assert root.events[0][:2] == ("prompt", root.start)
        assert [link[:2] for link in root.links] == ([(before.trace, before.id)] if before else [])


@pytest.mark.parametrize("first_seed", range(0, 150, 50))
def test_round_logs(first_seed):
    for seed in range(first_seed, first_seed + 50):
        records, prompt_of_work = busy_log(Random(seed))
        payloads = (json.loads(record["line"][5:])["payload"] for record in records)
        prompts = [payload["prompt"] for payload in payloads if "prompt" in payload]
        spans = Feeder("round-log", Level.SUMMARY, prices=False).feed(records).close().spans
        assert_round_rules(spans, prompts, prompt_of_work)


def test_check_faults_a_round_field_exactly_when_it_is_late():
    for random in map(Random, range(40)):
        loggers = [Logger(pid=pid, claims=random.choice(("right", "late", None))) for pid in (1, 2, 3)]
        for logger in loggers:
            busy_process(logger, random)
        records = interleaved([logger.records for logger in loggers], random)
        findings = Feeder("round-log", prices=False).feed(records).close().findings
        blamed = {records[line - 1]["metadata"] for line, rule in findings if "prompt" in rule}
        assert blamed == {each.records[0]["metadata"] for each in loggers if each.claims == "late" and each.turn}


def busy_session(writer, random, prompts, prompt_of_work):
    """Write a session, pausing after each step. It may begin with a warm-up, and new processes may resume it."""
    prompt = None

    def respond(*blocks, stop):
        """Claude Code writes a row for each block of a response."""
        message_id = f"msg_{len(prompt_of_work)}"
        prompt_of_work[message_id] = prompt
        for block in blocks:
            usage = {"input_tokens": 100, "output_tokens": 20}
            message = {"id": message_id, "model": MODEL, "content": [block], "stop_reason": stop, "usage": usage}
            writer.row("assistant", message=message)
            yield

    def work():
        for _ in range(random.randrange(3)):
            calls = [
                {"tool_use_id": f"toolu_{len(prompt_of_work)}_{number}", "tool_name": "Read", "tool_input": {}}
                for number in range(random.randint(1, 3))
            ]
            prompt_of_work.update({call["tool_use_id"]: prompt for call in calls})
            blocks = [{"type": "tool_use", "id": call["tool_use_id"], "name": "Read", "input": {}} for call in calls]
            yield from respond({"type": "text", "text": "Let me see."}, *blocks, stop="tool_use")
            for call in calls:
                yield writer.hook("PreToolUse", **call)
            for call in random.sample(calls, len(calls)):
                yield writer.end_call(call)
        yield from respond({"type": "text", "text": "Done."}, stop="end_turn")

    yield writer.hook("SessionStart", source="startup")
    if random.random() < 0.5:
        yield from work()
    for turn in range(1, random.randint(2, 5)):
        prompt = f"{writer.session} {turn}"
        prompts.append(prompt)
        yield writer.prompt(prompt)
        yield from work()
        if random.random() < 0.7:  # Older versions mark no end.
            writer.hook("Stop")
            yield writer.row("system", subtype="stop_hook_summary", hookErrors=[])
        if random.random() < 0.3:
            yield writer.hook("SessionEnd", reason="other")
            writer.prompt_id = None
            yield writer.hook("SessionStart", source="resume")


@pytest.mark.parametrize("seed", range(20))
def test_claude_code(seed, tmp_path):
    """Each session has its own transcript, and all share one hook log."""
    random = Random(seed)
    prompts = []
    prompt_of_work = {}
    hooks = []
    now = LONG_AGO

    def fire(payload):
        hooks.append({"received_ns": round((writer.now + 0.001) * 1e9), "payload": payload})

    running = {}
    for number in range(random.randint(1, 4)):
        writer = Writer(tmp_path / "projects" / random.choice("ab"), f"{number:08}-{seed}", fire=fire)
        running[writer] = busy_session(writer, random, prompts, prompt_of_work)
    while running:
        writer = random.choice(list(running))
        writer.now = now
        try:
            next(running[writer])
        except StopIteration:
            del running[writer]
        now = writer.now + 0.01
    write_lines(tmp_path / "hooks.jsonl", hooks)
    for path in (tmp_path / "projects", tmp_path):
        assert_round_rules(convert(path, "--content", "summary"), prompts, prompt_of_work)
        assert cli("check", path).out == ""
