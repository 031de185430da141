"""Hook logs keep their times under many keys, or have none."""

import pytest

from tests.support.places import RECORDINGS
from tests.support.running import convert
from tests.support.spans import assert_sound, named

HISTORIES = RECORDINGS / "histories"


@pytest.mark.parametrize("key", ["ts", "time", "@timestamp", "_ts", "timestamp_ms", "created_at", "receivedAt"])
def test_times_are_found_under_the_usual_keys(tmp_path, key):
    log = tmp_path / "events.jsonl"
    log.write_text((HISTORIES / "hook-log-ts" / "events.jsonl").read_text().replace('"ts"', f'"{key}"'))
    calls = named(convert(log), "execute_tool Bash")
    assert [(span.end - span.start, span["otel_bridge.tool.execution_ms"]) for span in calls] == [(4 * 10**9, 3900)] * 2


@pytest.mark.parametrize("hooks_that_log", [1, 2])
def test_each_prompt_of_a_log_without_times_is_a_round(tmp_path, hooks_that_log):
    lines = (HISTORIES / "untimed-hook-rounds" / "events.jsonl").read_text().splitlines(keepends=True)
    log = tmp_path / "events.jsonl"
    log.write_text("".join(line * hooks_that_log for line in lines))
    spans = convert(log)
    assert_sound(spans)
    rounds = named(spans, "invoke_agent claude-code")
    assert [span.outcome for span in rounds] == ["ok"] * 3
    assert sorted(span.parent for span in named(spans, "execute_tool Bash")) == sorted(span.id for span in rounds)
