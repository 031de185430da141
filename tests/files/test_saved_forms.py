"""A file gives the same spans in the forms in which people really save it."""

import gzip
import json
import os
import re

import pytest

from tests.support.places import RECORDINGS
from tests.support.running import cli, convert

# Claude Code's files are opened in ways of their own. The other formats share one reader, so one stands for them all.
SAMPLES = {
    "transcript": "claude-code/failing_tool/projects/*/*.jsonl",
    "hook log": "claude-code/parallel_same_tool/hooks.jsonl",
    "event log": "ag-ui/pydantic-parallel-tools/run1.jsonl",
}


def sample_of(kind):
    return min(RECORDINGS.glob(SAMPLES[kind]))


def records(text):
    return [json.loads(line) for line in text.split("\n") if line]


def rewritten(text, **options):
    return "".join(json.dumps(record, **options) + "\n" for record in records(text))


FORMS = {
    "Notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "blank lines and no final newline": lambda text: ("\n" + text.replace("\n", "\n \n")).rstrip().encode(),
    "torn last line": lambda text: (text + text[:40]).encode(),
    "glued": lambda text: text.replace("\n", "").encode(),
    "array": lambda text: json.dumps(records(text)).encode(),
    "jq": lambda text: rewritten(text, indent=2, sort_keys=True).encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "half a surrogate pair": lambda text: text.replace("}\n", ', "note": "\\ud83d"}\n').encode(),
}


def spans_of_bytes(folder, name, data):
    folder.mkdir(exist_ok=True)
    (folder / name).write_bytes(data)
    os.utime(folder / name, (1e9, 1e9))
    spans = convert(folder / name, "--zone", "UTC")
    assert spans
    return spans


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", SAMPLES)
def test_each_form_gives_the_same_spans(tmp_path, kind, form):
    sample = sample_of(kind)
    text = rewritten(sample.read_text("utf-8"), ensure_ascii=False)
    plain = spans_of_bytes(tmp_path / "plain", sample.name, text.encode())
    assert spans_of_bytes(tmp_path / "mes données [1]", sample.name, FORMS[form](text)) == plain


def test_a_gzip_file_cut_short_gives_what_it_holds_and_says_so(tmp_path):
    (tmp_path / "cut.gz").write_bytes(gzip.compress(sample_of("transcript").read_bytes())[:-200])
    result = cli("import", tmp_path / "cut.gz", "--output", "-")
    assert "cut.gz: cannot be read to its end" in result.err
    assert "execute_tool Bash" in result.out


@pytest.mark.parametrize(
    "pattern",
    [
        SAMPLES["transcript"],
        "hook-logs/ace/ace-posttooluse.jsonl",
        "entity-events/p9_tuple_output.jsonl",
        "mpm-events/v5.9.10-pypi.posts.jsonl",
        "round-log/misaligned.jsonl",
    ],
)
def test_a_date_that_could_be_two_is_reported_with_its_remedy(tmp_path, pattern):
    sample = min(RECORDINGS.glob(pattern))
    path = tmp_path / sample.name
    path.write_text(re.sub(r"\d{4}-\d\d-\d\dT", "01/02/2026 ", sample.read_text("utf-8")), "utf-8")
    assert re.search(rf"{path.name}:\d+: .*ISO 8601", cli("import", path, "--output", "-").err)


def test_so_is_such_a_date_in_an_event_stream(tmp_path):
    path = tmp_path / "run.sse"
    path.write_text('data: {"type": "RUN_STARTED", "threadId": "t", "runId": "r", "timestamp": "01/02/2026 10:00"}')
    assert f"{path}:1: the time is ambiguous" in cli("import", path, "--output", "-").err


def test_a_time_without_a_zone_follows_the_flag(tmp_path):
    sample = sample_of("transcript")
    (tmp_path / sample.name).write_text(sample.read_text("utf-8").replace('Z"', '"'), "utf-8")
    in_utc = convert(tmp_path, "--zone", "UTC")[0].start
    in_oslo = convert(tmp_path, "--zone", "Europe/Oslo")[0].start
    assert in_utc == convert(sample)[0].start
    assert in_utc - in_oslo == 3600 * 10**9


def test_a_log_that_begins_with_zero_bytes_is_refused_with_the_remedy(tmp_path):
    (tmp_path / "log").write_bytes(bytes(500) + sample_of("event log").read_bytes())
    result = cli("import", tmp_path / "log", "--output", "-")
    assert result.status == 1
    assert "left zero bytes at its start, remove them" in result.err
