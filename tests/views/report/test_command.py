"""These tests run `otel-bridge report` on recordings, and check its three forms of output."""

import csv
import io
import json
import shutil
import statistics
from collections import Counter, defaultdict

import pytest
from inline_snapshot import snapshot
from rich.cells import cell_len

from otel_bridge.model import names
from otel_bridge.views.report.report import TABLES
from tests.support.places import RECORDINGS, ROOT, shared
from tests.support.running import cli, convert
from tests.views.report.making import keyed, pick, report, round_of, saved, span

SESSIONS = RECORDINGS / "claude-code"
MIXED = [SESSIONS / name for name in ("subagent", "failing_tool", "permission_prompt", "api_retry", "multi_turn")]


def with_tools(path, *tool_names):
    root = round_of()
    return saved(path / "spans.jsonl", [root, *(span("tool", name, root, 0, 5) for name in tool_names)])


def waits_below(parent, spans):
    """Return the timed waits at any depth below a span, apart from those of agents in the background."""
    waits = []
    for child in (each for each in spans if each.parent == parent.id and not each.get("otel_bridge.background")):
        if child.kind == "wait" and child["otel_bridge.timing"] != "unknown":
            waits.append(child)
        elif child.kind in ("agent", "tool"):
            waits += waits_below(child, spans)
    return waits


def covered_ms(call, delays):
    """Return for how long any of the delays went on within the call."""
    covered_ns = 0
    reached = call.start
    for delay in sorted(delays, key=lambda each: each.start):
        end = min(delay.end, call.end)
        covered_ns += max(end - max(delay.start, reached), 0)
        reached = max(reached, end)
    return covered_ns / 1e6


@pytest.mark.third_party
def test_real_transcripts_against_a_separate_calculation():
    history = shared("corpus", "claude-code-real")
    found = report(history)
    spans = convert(history)
    times = defaultdict(list)
    for call in (each for each in spans if each.kind == "tool" and each["otel_bridge.timing"] != "unknown"):
        if call.outcome in ("ok", "error", "interrupted") and call.get("error.type") != "invalid_input":
            delays = [each for each in spans if each.parent == call.id and each.kind in ("wait", "hook")]
            if all(each["otel_bridge.timing"] != "unknown" for each in delays):
                delays += waits_below(call, spans)
                times[call["gen_ai.tool.name"]].append(call.ms - covered_ms(call, delays))
    rows = [(keyed(found["tools"], "tool")[name], each) for name, each in times.items() if len(each) > 1]
    rows.append((found["rounds"][0], [each.ms for each in spans if each.kind == "round"]))
    assert len(rows) > 15
    for row, each in rows:
        cuts = statistics.quantiles(each, n=100, method="inclusive")
        expected = (len(each), statistics.mean(each), cuts[49], cuts[94])
        assert pick(row, "timed mean_ms p50_ms p95_ms") == pytest.approx(expected, abs=1e-3)


def test_an_export_gives_the_same_report_and_beside_its_source_counts_once(tmp_path):
    path = tmp_path / "spans.jsonl"
    assert cli("import", *MIXED, "--output", path).status == 0
    by = ["--by", "session", "--by", "day"]
    assert report(path, *by) == report(*MIXED, *by) == report(path, *MIXED, *by)
    assert f"{len(convert(path))} spans came again" in cli("report", path, *MIXED).err


def test_inputs_side_by_side():
    """Most AG-UI recordings do not name their framework, so only their paths tell them apart."""
    rows = keyed(report(*MIXED, "--by", "input")["totals"], "input")
    assert rows == {str(path): report(path)["totals"][0] | {"input": str(path)} for path in MIXED}


def test_wrapped_hooks(tmp_path):
    session = shutil.copytree(SESSIONS / "sequential_tools", tmp_path / "session")
    events = [json.loads(line) for line in (session / "hooks.jsonl").read_text().splitlines()]
    before_tools = [event for event in events if event["payload"]["hook_event_name"] == "PreToolUse"]
    for event, (ms, code) in zip(before_tools, [(1, 0), (2, 2), (6, 1)], strict=True):
        run = {"name": "guard.py", "end_ns": event["received_ns"] + ms * 10**6, "exit_code": code}
        events.insert(events.index(event) + 1, event | {"hook": run})
    (session / "hooks.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
    found = report(session)
    row, recorded = sorted(found["hooks"], key=lambda row: row["hook"])
    assert pick(row, "hook event runs blocks failed mean_ms total_ms") == ("guard.py", "PreToolUse", 3, 1, 1, 3, 9)
    assert found["rounds"][0]["hooks_ms"] == 9 + recorded["total_ms"]


def test_the_terminal_shows_only_tables_that_have_data():
    assert cli("report", SESSIONS / "permission_prompt").out == snapshot("""\
Totals
rounds  tool calls  model calls  input  cache read  cache write  output  cache hits    cost
     1           2            2  36.3k       30.0k         6.0k     156       82.6%  $0.040

Tools: execution time
tool  calls  failed  success  timed  mean   p50   p95  total  waiting  total
Bash      2       1    50.0%      1  75ms  75ms  75ms   75ms    4.49s  ████████████████████

Models: input includes the cache; cost is at list prices
model            calls  input  cache read  cache write  output  cache hits    cost
claude-opus-5-6      2  36.3k       30.0k         6.0k     156       82.6%  $0.040  ████████████████████

Rounds: where the time went
rounds  timed   mean    p50    p95  total  model  tools  people  other
     1      1  5.85s  5.85s  5.85s  5.85s  547ms  409ms   4.49s  411ms  ██▓▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒·
█ model  ▓ tools  ▒ people  · other

Slowest rounds
trace                             started           agent        project   time  people    cost  time
174667affe7cfc34a3fb39a136289ff0  2026-12-25 05:50  claude-code  project  5.85s   4.49s  $0.027  ████████████████████

Most expensive rounds
trace                             started           agent        project   time  people    cost
174667affe7cfc34a3fb39a136289ff0  2026-12-25 05:50  claude-code  project  5.85s   4.49s  $0.027  ████████████████████

Latency by turn
turn  rounds  timed   mean    p50    p95  p50
   1       1      1  5.85s  5.85s  5.85s  ████████████████████

Errors
of    type      errors  out of   rate  retries  recovered  rate
tool  rejected       1       2  50.0%        0          0  ████████████████████

Approvals
wait for    asked  granted  denied  approved   mean    p95  total
permission      2        1       1     50.0%  2.24s  2.43s  4.49s  ████████████████████

≥ lower bound   ~ estimate   - not known
""")


@pytest.mark.parametrize("width", [60, 80, 100, 200])
def test_a_narrow_terminal_loses_no_figure(monkeypatch, width):
    def figures_in(text):
        return sorted(word for word in text.split() if word[0] in "~>$" or word.endswith(("%", "ms")))

    wide = cli("report", *MIXED, "--ascii", "--all").out
    monkeypatch.setenv("COLUMNS", str(width))
    narrow = cli("report", *MIXED, "--ascii", "--all").out
    assert narrow.isascii()
    assert max(map(cell_len, narrow.splitlines())) <= width
    assert figures_in(narrow) == figures_in(wide)


def test_long_tables_are_cut_unless_asked_for(tmp_path):
    path = with_tools(tmp_path, *(f"tool-{n:02}" for n in range(23)))
    assert "and 3 more rows; see --table tools" in cli("report", path).out
    whole = cli("report", path, "--table", "tools").out
    assert (whole.count("tool-"), "Totals" in whole) == (23, False)


def test_csv_has_the_figures_of_json():
    expected = report(*MIXED, "--by", "day")
    rows = list(csv.DictReader(io.StringIO(cli("report", *MIXED, "--by", "day", "--csv").out)))
    assert expected.pop("version") == 1
    records = [record | {"table": name} for name, table in expected.items() for record in table]
    for row, record in zip(rows, records, strict=True):
        texts = {}
        for key, value in record.items():
            if value not in (None, []):
                texts[key] = " ".join(value) if isinstance(value, list) else str(value)
        assert {key: cell.removeprefix("'") for key, cell in row.items() if cell} == texts


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("-2+3", "'-2+3"),
        ("a;+cmd", "a;'+cmd"),
        ("\t=1", "\\t=1"),
        ("007", "'007"),
        ("1e5", "'1e5"),
        ("1-2", "'1-2"),
        ("TRUE", "'TRUE"),
        ('say "å, b"', 'say "å, b"'),
    ],
)
def test_spreadsheet_cells_stay_text(tmp_path, name, cell):
    path = with_tools(tmp_path, name)
    (row,) = csv.DictReader(io.StringIO(cli("report", path, "--csv", "--table", "tools").out))
    assert (row["tool"], report(path)["tools"][0]["tool"]) == (cell, name)


def test_names_cannot_drive_the_terminal_or_carry_a_secret(tmp_path):
    secret = "ghp_" + "a1B2" * 9
    root = round_of(attributes={names.PROJECT: secret, names.SUMMARY: "my prompt"})
    path = saved(tmp_path / "spans.jsonl", [root, span("tool", "\x1b[2J[red]x", root, 0, 5)])
    assert "\\x1b[2J[red]x" in cli("report", path).out
    for form in ("--ascii", "--json", "--csv"):
        out = cli("report", path, form, "--by", "project").out
        assert "[masked]" in out
        assert not any(text in out for text in ("\x1b", secret, "my prompt"))


def test_the_most_expensive_rounds_keep_their_released_table_name(tmp_path):
    root = round_of()
    call = span("model", "m", root, 0, 5, {names.INPUT_TOKENS: 5, names.COST: 0.5})
    path = saved(tmp_path / "spans.jsonl", [root, call])
    assert cli("report", path, "--table", "dearest_rounds").out.startswith("Most expensive rounds\n")


def test_models_without_a_price_are_named(tmp_path):
    root = round_of()
    path = saved(tmp_path / "spans.jsonl", [root, span("model", "new", root, 0, 5, {names.INPUT_TOKENS: 5})])
    assert cli("report", path).err == "Costs leave out models that have no known price: new.\n"
    assert cli("report", path, "--table", "rounds").err == ""


# Several spans of other tracers may stand for one call, so those have tests of their own.
@pytest.mark.parametrize(
    "source", sorted(set(RECORDINGS.glob("*/")) - {RECORDINGS / "other-tracers"}), ids=lambda path: path.name
)
def test_every_source_gives_totals_that_agree_with_its_spans(source):
    spans = convert(source)
    (total,) = report(source)["totals"]
    kinds = Counter(each.kind for each in spans)
    assert pick(total, "rounds tool_calls") == (kinds["round"], kinds["tool"])
    for name in ("input_tokens", "output_tokens"):
        assert (total[name] or 0) == sum(each.get(f"gen_ai.usage.{name}", 0) for each in spans)


def test_nothing_to_report(tmp_path):
    said = f"warning: found no file to read in {tmp_path}\nThe input holds nothing for any table.\n"
    assert cli("report", tmp_path) == (0, "", said)
    assert report(tmp_path) == report(*MIXED, "--since", "2100-01-01") == {"version": 1}
    assert "No round that passes the filters" in cli("report", *MIXED, "--since", "2100-01-01").err
    assert "nothing for approvals" in cli("report", SESSIONS / "subagent", "--table", "approvals").err


def test_the_pages_example_is_what_the_command_prints(monkeypatch):
    monkeypatch.chdir(ROOT)
    command, shown = (ROOT / "docs" / "report.md").read_text().split("$ otel-bridge ")[1].split("\n", 1)
    assert cli(*command.split()).out == shown.partition("```")[0]


def test_the_page_explains_every_table_and_column():
    page = (ROOT / "docs" / "report.md").read_text()
    found = report(RECORDINGS)
    names_used = {*TABLES, *(name for table in TABLES for row in found.get(table, ()) for name in row)}
    assert [name for name in names_used if f"`{name}`" not in page] == []
