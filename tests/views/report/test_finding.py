"""A report groups by periods and attributes, compares two periods, and fits two screens."""

import csv
import io
import json
import re
import time
from datetime import datetime

import pytest
from inline_snapshot import snapshot
from rich.cells import cell_len

from tests.support.places import RECORDINGS, ROOT
from tests.support.running import cli
from tests.support.transcripts import Writer
from tests.views.report.making import keyed, pick, report

RECORDING = ROOT / "examples" / "recording"
FEBRUARY = ["--since", "2026-02-09", "--until", "2026-02-15", "--zone", "UTC"]


def session_at(folder, moment):
    return Writer(folder, start=datetime.fromisoformat(moment).timestamp())


def totals_by(name, *arguments, columns="rounds"):
    return {key: pick(row, columns) for key, row in keyed(report(*arguments, "--by", name)["totals"], name).items()}


def test_weeks_and_months_follow_the_calendar_of_the_zone(tmp_path):
    for moment in ("2025-12-28T23:30Z", "2025-12-31T23:30Z", "2026-01-04T12:00Z"):
        session_at(tmp_path, moment).round()
    assert totals_by("week", tmp_path, "--zone", "UTC") == {"2025-W52": (1,), "2026-W01": (2,)}
    assert totals_by("week", tmp_path, "--zone", "Europe/Oslo") == {"2026-W01": (3,)}
    assert totals_by("month", tmp_path, "--zone", "UTC") == {"2025-12": (2,), "2026-01": (1,)}
    assert totals_by("month", tmp_path, "--zone", "Europe/Oslo") == {"2025-12": (1,), "2026-01": (2,)}


def test_a_span_goes_by_its_own_attribute_or_by_the_nearest_above_it():
    by_agent = totals_by("gen_ai.agent.name", RECORDING, columns="rounds tool_calls calls")
    assert by_agent == {"claude-code": (1, 6, 6), "Explore": (0, 3, 5)}

    tools = report(RECORDING, "--by", "process.executable.name")["tools"]
    commands = {row["process.executable.name"]: row["calls"] for row in tools if row["tool"] == "Bash"}
    assert commands == {"python3": 2, "grep": 1}


@pytest.mark.parametrize("name", ["gen_ai.request.model", "otel_bridge.outcome", "gen_ai.response.finish_reasons"])
def test_groups_add_up_to_the_whole(name):
    (whole,) = report(RECORDING)["totals"]
    groups = report(RECORDING, "--by", name)["totals"]
    assert len(groups) > 1
    for column in ("rounds", "tool_calls", "calls", "cost_usd"):
        assert sum(row[column] or 0 for row in groups) == pytest.approx(whole[column])


def test_the_exports_of_a_team_are_grouped_by_their_resource(tmp_path, monkeypatch):
    for user, rounds in (("ada", 1), ("bo", 2)):
        session = Writer(tmp_path / user)
        for _ in range(rounds):
            session.round()
        monkeypatch.setenv("OTELBRIDGE_RESOURCE_ATTRIBUTES", f"user.name={user}")
        assert cli("import", session.path, "--output", tmp_path / f"{user}.jsonl").status == 0
    found = totals_by("user.name", tmp_path / "ada.jsonl", tmp_path / "bo.jsonl", columns="rounds calls")
    assert found == {"ada": (1, 2), "bo": (2, 4)}


@pytest.mark.parametrize("names_the_folder", [False, True])
def test_a_history_is_grouped_by_the_resource_attributes_of_each_project(home, names_the_folder):
    (home / "bridge").mkdir(exist_ok=True)
    (home / "bridge" / "config.toml").write_text(
        '[projects."/home/dev/shop"]\nresource_attributes = {team = "sales"}\n'
    )
    projects = home / ".claude" / "projects"
    for project in ("shop", "garden"):
        Writer(projects / project, start=time.time() - 3600, cwd=f"/home/dev/{project}").round()
    assert totals_by("team", *([projects] if names_the_folder else [])) == {"sales": (1,), None: (1,)}


@pytest.mark.parametrize(("name", "advice"), [("wek", "Did you mean week?"), ("model", "gen_ai.request.model")])
def test_a_name_that_no_span_has_is_an_error(name, advice):
    result = cli("report", RECORDING, "--by", name)
    assert (result.status, result.out) == (1, "")
    assert advice in result.err


@pytest.fixture
def two_weeks(tmp_path):
    """Write a round that is too old, two in the week before, three in the week, and one after it."""
    session_at(tmp_path, "2026-02-01T23:00Z").round()
    before = session_at(tmp_path, "2026-02-02T00:30Z").round()
    before.prompt()
    before.call("Grep", failed=True, pattern="x")
    before.stop()
    session_at(tmp_path, "2026-02-08T23:59:57Z").round(calls=2).round().round()  # The first one ends after midnight.
    session_at(tmp_path, "2026-02-16T00:30Z").round()
    return tmp_path


def test_a_comparison_has_the_figures_of_the_plain_report(two_weeks):
    plain = report(two_weeks, *FEBRUARY)
    compared = report(two_weeks, *FEBRUARY, "--compare")
    assert compared["periods"]["before"]["since"] == "2026-02-02T00:00:00.000+00:00"
    assert compared["slowest_rounds"] == plain["slowest_rounds"]
    (totals,) = compared["totals"]
    assert plain["totals"][0].items() <= totals.items()
    assert pick(totals, "rounds_before rounds rounds_change cost_usd_change") == (2, 3, 0.5, 0.75)

    tools = keyed(compared["tools"], "tool")
    assert pick(tools["Bash"], "calls_before calls calls_change") == (1, 4, 3)
    assert pick(tools["Grep"], "calls_before calls calls_change p50_ms p50_ms_change") == (1, 0, -1, None, None)

    rows = list(csv.DictReader(io.StringIO(cli("report", two_weeks, *FEBRUARY, "--compare", "--csv").out)))
    assert rows[0]["rounds_change"] == "0.5"


def test_a_comparison_on_a_terminal(two_weeks, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    drawn = cli("report", two_weeks, *FEBRUARY, "--compare").out
    assert drawn.partition("\nModels")[0] == snapshot("""\
before  2026-02-02 00:00:00 to 2026-02-09 00:00:00
now     2026-02-09 00:00:00 to 2026-02-16 00:00:00

Totals
             before     now  change
rounds            2       3    +50%
tool calls        2       4   +100%
model calls       4       7    +75%
input           400     700    +75%
output           40      70    +75%
cost         $0.002  $0.003    +75%

Comparison: the mean round
              before     now   change
rounds             2       3     +50%
completed     100.0%  100.0%   +0.0pt
tool success   50.0%  100.0%  +50.0pt
p50            4.00s   4.00s      +0%
model calls      2.0     2.3     +17%
tool calls       1.0     1.3     +33%
input            200     233     +17%
output            20      23     +17%
cost          $0.001  $0.001     +17%

Tools: execution time
tool  before  calls  change  before   total  change
Bash       1      4   +300%  ~1.00s  ~4.00s  ~+300%
Grep       1      0   -100%  ~1.00s       -       -
""")


@pytest.mark.parametrize(
    ("flags", "before"),
    [
        (["--since", "2026-03-30", "--until", "2026-03-30T10:00"], "2026-03-29T00:00:00.000+01:00"),
        (["--since", "2026-06-02T12:00", "--until", "2026-06-02T15:00"], "2026-06-02T09:00:00.000+02:00"),
        (["--until", "2026-06-14"], "2026-06-01T00:00:00.000+02:00"),
    ],
)
def test_the_period_before_is_as_long(flags, before):
    """The first case has a day of 23 hours."""
    assert report(RECORDING, "--compare", "--zone", "Europe/Oslo", *flags)["periods"]["before"]["since"] == before


def test_the_archive_is_compared_by_the_last_seven_days(home):
    for days_ago in (1, 2, 8, 15):
        Writer(home / ".claude" / "projects" / "shop", start=time.time() - days_ago * 86_400).round()
    (totals,) = report("--compare", "--by", "project")["totals"]
    assert pick(totals, "project rounds_before rounds") == ("shop", 1, 2)


def test_weeks_cannot_be_compared():
    assert "no week is in both periods" in cli("report", RECORDING, "--compare", "--by", "week").err


@pytest.mark.parametrize("width", [80, 160])
@pytest.mark.parametrize("flags", [[], ["--by", "session"], ["--by", "gen_ai.tool.name"]])
def test_a_long_report_fits_two_screens_and_names_the_other_tables(monkeypatch, width, flags):
    monkeypatch.setenv("COLUMNS", str(width))
    inputs = [RECORDINGS / "claude-code", RECORDINGS / "ag-ui", *flags]
    drawn = cli("report", *inputs).out
    assert len(drawn.splitlines()) <= 64
    assert max(map(cell_len, drawn.splitlines())) <= width

    named = re.findall(r"\w+", drawn.partition("Not shown:")[2])
    titles = len(drawn.split("\n\n")) - 1
    assert named
    assert titles + len(named) == len(json.loads(cli("report", *inputs, "--json").out)) - 1
