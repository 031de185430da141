"""Each format gives the same spans in every form in which people save a file."""

import gzip
import json
import os

import pytest

from tests.support.places import RECORDINGS
from tests.support.running import cli, convert

SAMPLES = {
    "claude-code": "claude-code/failing_tool/projects/*/*.jsonl",
    "claude-hooks": "claude-code/parallel_same_tool/hooks.jsonl",
    "claude-mpm": "mpm-events/v5.9.10-pypi.posts.jsonl",
    "round-log": "round-log/misaligned.jsonl",
    "entity-events": "entity-events/p9_tuple_output.jsonl",
    "ag-ui": "ag-ui/pydantic-parallel-tools/run1.jsonl",
}


def records(text):
    return [json.loads(line) for line in text.split("\n") if line]


def rewritten(text, **options):
    return "".join(json.dumps(record, **options) + "\n" for record in records(text))


FORMS = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a mark": lambda text: text.encode("utf-16-be"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "blank lines": lambda text: ("\n \n" + text.replace("\n", "\n\n\t\n")).encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "torn last line": lambda text: (text + text[:40]).encode(),
    "zeros after a crash": lambda text: text.encode() + bytes(500),
    "glued": lambda text: text.replace("\n", "").encode(),
    "files with marks joined": lambda text: "".join(f"\ufeff{line}\n" for line in text.split("\n")).encode(),
    "indented array": lambda text: json.dumps(records(text), indent=2).encode(),
    "array on one line": lambda text: json.dumps(records(text)).encode(),
    "indented objects, as jq prints them": lambda text: rewritten(text, indent=2).encode(),
    "sorted keys": lambda text: rewritten(text, sort_keys=True).encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzipped UTF-16": lambda text: gzip.compress(text.encode("utf-16")),
    "half a surrogate pair": lambda text: text.replace("}\n", ', "note": "\\ud83d"}\n').encode(),
    "a Windows-1252 byte": lambda text: text.encode().replace(b"}\n", b', "note": "caf\xe9"}\n'),
    "NaN": lambda text: text.replace("}\n", ', "note": NaN}\n').encode(),
}


def spans_of_bytes(folder, name, data):
    folder.mkdir(exist_ok=True)
    (folder / name).write_bytes(data)
    os.utime(folder / name, (1e9, 1e9))
    spans = convert(folder / name, "--zone", "UTC")
    assert spans
    return spans


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("source", SAMPLES)
def test_same_spans(tmp_path, source, form):
    sample = min(RECORDINGS.glob(SAMPLES[source]))
    text = rewritten(sample.read_text("utf-8"), ensure_ascii=False)
    plain = spans_of_bytes(tmp_path / "plain", sample.name, text.encode())
    assert spans_of_bytes(tmp_path / "mes données [1]", sample.name, FORMS[form](text)) == plain


@pytest.mark.parametrize("spell", [float, str])
def test_counts_that_another_tool_rewrote(tmp_path, spell):
    sample = min(RECORDINGS.glob(SAMPLES["claude-code"]))
    lines = [json.dumps(json.loads(line, parse_int=spell)) for line in sample.read_text("utf-8").split("\n") if line]
    assert spans_of_bytes(tmp_path, sample.name, "\n".join(lines).encode()) == convert(sample)


def test_a_gzip_file_cut_short_gives_what_it_holds_and_says_so(tmp_path):
    sample = min(RECORDINGS.glob(SAMPLES["claude-code"]))
    (tmp_path / "cut.gz").write_bytes(gzip.compress(sample.read_bytes())[:-200])
    result = cli("import", tmp_path / "cut.gz", "--output", "-")
    assert "cut.gz: cannot be read to its end" in result.err
    assert "execute_tool Bash" in result.out


def test_a_time_without_a_zone_follows_the_flag(tmp_path):
    sample = min(RECORDINGS.glob(SAMPLES["claude-code"]))
    (tmp_path / sample.name).write_text(sample.read_text("utf-8").replace('Z"', '"'), "utf-8")
    utc, oslo = (convert(tmp_path, "--zone", zone)[0].start for zone in ("UTC", "Europe/Oslo"))
    assert (utc, utc - oslo) == (convert(sample)[0].start, 3600 * 10**9)
