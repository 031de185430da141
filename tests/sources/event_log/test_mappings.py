"""Logs of three shapes are read through their mappings, and a wrong mapping says what is wrong."""

import json
import shutil

import pytest

from tests.sources.event_log.making import drawn, write
from tests.support.places import RECORDINGS, ROOT
from tests.support.running import cli, convert
from tests.support.spans import by_id, one

FOLDER = RECORDINGS / "event-log"
EXAMPLE = ROOT / "examples" / "event_log" / "support-bot.jsonl"


def mapped(log):
    return log, "--mapping", log.with_suffix(".toml")


@pytest.fixture
def show_with(tmp_path):
    """Give a function that shows the example with one change to its mapping."""

    def show(old, new):
        text = EXAMPLE.with_suffix(".toml").read_text()
        assert old in text
        (tmp_path / "changed.toml").write_text(text.replace(old, new))
        return cli("show", EXAMPLE, "--mapping", tmp_path / "changed.toml")

    return show


def test_starts_and_ends_with_ids():
    assert drawn(*mapped(EXAMPLE)) == [
        "invoke_agent support-bot 4200",
        "  chat gpt-4o 1230",
        "  execute_tool find_order 180",
        "  execute_tool track_parcel 2000 error",
        "  chat gpt-4o 910",
    ]
    round_span = one(convert(*mapped(EXAMPLE)), "invoke_agent support-bot")
    assert (round_span["session.id"], round_span["otel_bridge.usage.input_tokens"]) == ("conv-81", 3850)
    assert round_span["otel_bridge.usage.cost_usd"] == pytest.approx((1034 * 2.5 + 2816 * 1.25 + 110 * 10) / 1e6)


def test_single_events_with_children_before_their_parents():
    log = mapped(FOLDER / "single-events.jsonl")
    assert drawn(*log) == [
        "invoke_agent review 1500",
        "  chat claude-haiku-4-5 800",
        "  step gather 450",
        "    execute_tool read_file 300 error",
    ]
    assert one(convert(*log), "chat claude-haiku-4-5")["gen_ai.usage.input_tokens"] == 5100


def test_interleaved_sessions_without_any_id():
    assert drawn(*mapped(FOLDER / "no-ids.jsonl")) == [
        "invoke_agent event-log 1000 guess",
        "  execute_tool search 700 guess",
        "  execute_tool fetch 150 error guess",
        "invoke_agent event-log 500 guess",
        "  execute_tool search 100 guess",
    ]


@pytest.mark.parametrize(
    "log", [EXAMPLE, FOLDER / "single-events.jsonl", FOLDER / "no-ids.jsonl"], ids=lambda p: p.stem
)
def test_a_log_is_clean_and_a_second_import_sends_nothing_even_from_elsewhere(log, sink, tmp_path):
    assert cli("check", *mapped(log)).status == 0
    assert cli("import", *mapped(log), "--endpoint", sink.url).status == 0
    sent = len(sink.spans)
    assert sent == len(convert(*mapped(log)))

    moved = shutil.copy(log, tmp_path / "rotated.log.1")
    for path in (log, moved):
        assert cli("import", path, "--mapping", log.with_suffix(".toml"), "--endpoint", sink.url).status == 0
    assert len(sink.spans) == sent


def test_files_as_people_save_them_give_the_same_spans(tmp_path):
    lines = EXAMPLE.read_text().splitlines()
    (tmp_path / "export.json").write_text(json.dumps([json.loads(line) for line in reversed(lines[4:])], indent=2))
    (tmp_path / "log.1").write_text("\r\n".join(lines[:6]), "utf-16")
    mapping = tmp_path / "mapping.toml"
    mapping.write_text(EXAMPLE.with_suffix(".toml").read_text(), "utf-8-sig", newline="\r\n")
    assert by_id(convert(tmp_path, "--mapping", mapping)) == by_id(convert(*mapped(EXAMPLE)))
    assert "warning" not in cli("show", tmp_path, "--mapping", mapping).err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"ts"', '"timestamp"', "support-bot.jsonl:2, `time = timestamp` finds nothing. The line has the fields ts, "),
        ('"ts"', '"level"', "support-bot.jsonl:2, `time = level` gives no date and time"),
        ('kind = "type"', 'kind = "level"', ':1, `kind = level` gives "info", which is none of round, agent'),
        ('kind = "type"', 'kind = "typ"', ":1, `kind = typ` finds nothing. The line has the fields ts, level, type"),
        ('event = "type"', 'event = "span"', ':2, `event = span` gives "req-1", which is none of start, end, single'),
        ("service =", "where = \"level == 'x'\"\nservice =", ":1, `where` is false"),
        ('kind = "type"', "", "[fields] needs `kind`"),
        ('time = "ts"', "", "[fields] needs one of time, start_time, end_time"),
        ("parent =", "parent_id =", "[fields] has no key `parent_id`. Its keys are event, kind, id, parent"),
        ("round =", "turn =", "[values.kind] has no key `turn`"),
        ('outcome = "status"', "", "[values.outcome] has no effect"),
        ('"ts"', '"@ts"', "`time = @ts` is not valid JMESPath. A key with other characters"),
        ('"ts"', '"lower(ts)"', "Unknown function: lower()"),
        ('"ts"', "5", "time must be a path in quotes"),
        ('"ts"', "ts", "is not valid TOML: Invalid value (at line 4"),
    ],
)
def test_a_mapping_that_cannot_work_stops_the_command(show_with, old, new, message):
    result = show_with(old, new)
    assert (result.status, result.out) == (1, "")
    assert message in result.err
    assert "changed.toml" in result.err


@pytest.mark.parametrize(
    ("old", "new", "messages"),
    [
        ("usage.prompt_tokens", "usage.input", [":4: `input_tokens = llm.usage.input`", "llm.usage.prompt_tokens"]),
        ("llm.usage.prompt_tokens", "llm.usage", [":4: `input_tokens = llm.usage` finds no number"]),
        ('"parent_span"', '"parent"', [":3: `parent = parent` finds no value", "parent_span"]),
        ('"upstream_*", ', "", [':8: `outcome = status` gives "upstream_timeout"', "[values.outcome]"]),
    ],
)
def test_a_mapping_that_partly_works_gives_one_warning(show_with, old, new, messages):
    result = show_with(old, new)
    assert (result.status, result.err.count("warning")) == (0, 1)
    assert [message for message in messages if message not in result.err] == []


def test_no_message_quotes_a_prompt(show_with):
    result = show_with('event = "type"', 'event = "text || type"')
    assert "a longer text" in result.err
    assert "Where is order" not in result.err


def test_a_mapping_needs_a_log_and_an_unknown_log_is_told_of_mappings():
    assert "Name its files" in cli("show", "--mapping", EXAMPLE.with_suffix(".toml")).err
    assert "no such file" in cli("show", EXAMPLE, "--mapping", "missing.toml").err
    assert "give a --mapping" in cli("show", EXAMPLE).err


def test_the_examples_of_the_manual_work(tmp_path):
    page = (ROOT / "docs" / "event-logs.md").read_text("utf-8")
    (tmp_path / "plain.jsonl").write_text(page.split("```json\n")[1].partition("```")[0])
    assert drawn(tmp_path / "plain.jsonl") == [
        "invoke_agent planner 2000",
        "  chat gpt-4o 1100",
        "  execute_tool search 400 error",
    ]

    (tmp_path / "mapping.toml").write_text(page.split("```toml\n")[1].partition("```")[0])
    line = {"logger": "agent", "span": 1, "step": "t"}
    begins = line | {"@timestamp": "2026-03-14T15:09:00.000Z", "type": "tool.started"}
    fails = line | {"@timestamp": "2026-03-14T15:09:00.250Z", "type": "tool.failed", "status": 500}
    log = write(tmp_path / "own.jsonl", [begins, fails])
    assert drawn(log, "--mapping", tmp_path / "mapping.toml")[1:] == ["  execute_tool t 250 error"]
