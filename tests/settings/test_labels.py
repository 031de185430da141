"""`--attribute` and `identify` label spans, so that a team can tell whose they are."""

import json
import platform
import tomllib

import pytest

from otel_bridge.settings.folders import config_file
from tests.support.running import cli, convert
from tests.support.transcripts import Writer


@pytest.fixture
def session(home, monkeypatch):
    monkeypatch.setenv("LOGNAME", "ada")
    return Writer(home / ".claude" / "projects" / "shop").round()


def test_an_attribute_is_added_to_the_configured_ones_and_its_value_stays_as_typed(session, monkeypatch):
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "team=shop,job=old")
    (span, *_) = convert("--attribute", "job=a,b=c%20", "--attribute", "run=7")
    assert span.resource == {"service.name": "claude-code", "team": "shop", "job": "a,b=c%20", "run": "7"}


def test_an_attribute_without_a_value_is_refused():
    result = cli("import", "--attribute", "team")
    assert result.status == 2
    assert "KEY=VALUE" in result.err


def test_install_adds_attributes_to_the_saved_ones_and_live_spans_carry_them(worker, sink):
    cli("install", "--attribute", "team=shop")
    cli("install", "--attribute", "site=oslo", "--identify")
    saved = tomllib.loads(config_file().read_text())
    assert (saved["resource_attributes"], saved["identify"]) == ({"team": "shop", "site": "oslo"}, True)

    worker.session().round()
    worker.deliver()
    assert set(sink.spans[0].resource) == {"service.name", "team", "site", "user.name", "host.name"}


def test_nobody_is_named_unless_asked(session):
    assert convert()[0].resource == {"service.name": "claude-code"}
    named = convert("--identify")[0].resource
    assert (named["user.name"], named["host.name"]) == ("ada", platform.node())
    assert convert("--identify", "--attribute", "user.name=A.L.")[0].resource["user.name"] == "A.L."


def test_a_colleagues_spans_keep_their_name_and_the_report_groups_by_it(session, tmp_path, monkeypatch):
    cli("import", "--identify", "--output", tmp_path / "ada.jsonl")
    monkeypatch.setenv("LOGNAME", "bo")
    own = Writer(tmp_path / "own").round().round()
    cli("import", own.path, tmp_path / "ada.jsonl", "--identify", "--output", tmp_path / "team.jsonl")

    report = cli("report", tmp_path / "team.jsonl", "--by", "user.name", "--table", "rounds", "--json")
    rows = json.loads(report.out)["rounds"]
    assert {row["user.name"]: row["rounds"] for row in rows} == {"ada": 1, "bo": 2}
