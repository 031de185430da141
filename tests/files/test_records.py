"""The reader gives each record with its line, and reports whatever it leaves out."""

import gzip
import json

import msgspec
import pytest

from otel_bridge.assembly.assembler import Output
from otel_bridge.files import documents
from otel_bridge.files.records import ANY_OBJECT, RecordReader, first_records


@pytest.fixture
def read(tmp_path):
    def read_bytes(data, decoder=ANY_OBJECT):
        (tmp_path / "log").write_bytes(data)
        out = Output()
        records = list(RecordReader(str(tmp_path / "log"), decoder, out).records())
        return records, {finding.location.line: finding.message for finding in out.findings}

    return read_bytes


@pytest.mark.parametrize("line", [b'{"n": "cut', b'{"n": "cut{"n": 9}', b"Traceback:", b"42", bytes(9), b"\xff\xfe\0"])
def test_a_bad_line_is_reported_and_costs_only_itself(read, line):
    records, problems = read(b'{"n": 1}\n' + line + b'\n{"n": 3}\n')
    assert records == [({"n": 1}, 1), ({"n": 3}, 3)]
    assert list(problems) == [2]
    assert "Correct or remove" in problems[2]


@pytest.mark.parametrize(
    "data",
    [
        b'{"n": 1}\n{"n": "caf\xe9"}\n{"n": "\xc3\xa9"}\n',
        b'\xef\xbb\xbf{"n": 1}\n{"n": "caf\xe9"}\n{"n": "\xc3\xa9"}\n',
        b'[{"n": 1},\n{"n": "caf\xe9"},\n{"n": "\xc3\xa9"}]',
        b'data: {"n": 1}\ndata: {"n": "caf\xe9"}\ndata: {"n": "\xc3\xa9"}\n',
    ],
    ids=["lines", "byte-order mark", "array", "events"],
)
def test_a_bad_byte_costs_one_character_and_is_reported(read, data):
    records, problems = read(data)
    assert records == [({"n": 1}, 1), ({"n": "caf\ufffd"}, 2), ({"n": "é"}, 3)]
    assert problems == {2: "a byte that is not UTF-8 was read as U+FFFD. Save the file as UTF-8 to keep its text"}


def test_a_bad_byte_is_noticed_in_a_field_that_stays_undecoded(read):
    class Lazy(msgspec.Struct):
        """msgspec does not decode the field of this record."""

        text: msgspec.Raw

    records, problems = read(b'{"text": "caf\xe9"}\n', msgspec.json.Decoder(Lazy))
    assert bytes(records[0][0].text).decode() == '"caf\ufffd"'
    assert list(problems) == [1]


def test_files_with_byte_order_marks_may_be_joined(read):
    assert read('{"n": 1}\n'.encode("utf-8-sig") * 2) == ([({"n": 1}, 1), ({"n": 1}, 2)], {})


def test_a_socketio_message_gives_its_object(read):
    assert read(b'["tool_event", {"n": 1}]\n["hook", {"n": NaN}]\n') == ([({"n": 1}, 1), ({"n": None}, 2)], {})


@pytest.mark.parametrize("buffer", [1, 2, 3, 7, 50, 10_000])
def test_damage_in_a_document_costs_one_record_wherever_the_buffer_ends(read, monkeypatch, buffer):
    monkeypatch.setattr(documents, "BUFFER", buffer)
    items = [{"n": n, "inner": [{"is_part": True}]} for n in (1, 2, 3)]
    records, problems = read(json.dumps(items, indent=2).replace('"n": 2,', '"n": 2;').encode())
    assert records == [(items[0], 2), (items[2], 18)]
    assert list(problems) == [10]
    assert "left out, up to line 17" in problems[10]


def test_a_saved_stream_reports_a_damaged_event_with_its_line(read):
    records, problems = read(b'event: a\ndata: {"n":\ndata: 1}\n\ndata: {"n": 2\ndata: {"n": 3}\n\ndata: [DONE]\n')
    assert records == [({"n": 1}, 2), ({"n": 3}, 6)]
    assert list(problems) == [5]


def test_first_records_stops_at_the_limit(tmp_path):
    (tmp_path / "log").write_text("".join(f'{{"n": {n}}}\n' for n in range(10)))
    assert list(first_records(str(tmp_path / "log"), 2)) == [{"n": 0}, {"n": 1}]


@pytest.mark.parametrize(("bad_lines", "expected"), [(5, [{"n": 1}]), (6, [])])
def test_first_records_gives_up_on_a_file_without_json(tmp_path, bad_lines, expected):
    (tmp_path / "log").write_bytes(gzip.compress(b"text\n" * bad_lines + b'{"n": 1}\n'))
    assert list(first_records(str(tmp_path / "log"), 5)) == expected
