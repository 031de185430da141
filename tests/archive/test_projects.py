"""Each session is archived with the settings of its own project, wherever the command runs."""

import shutil
import time

import pytest

from tests.archive.looking import archived_spans, texts_in
from tests.support.projects import write_config
from tests.support.running import cli
from tests.support.transcripts import Writer
from tests.support.viewing import report_rows

DAY = 86_400


@pytest.fixture
def work(home, projects):
    """Write a round in the project `work` and one elsewhere, both 20 days ago. Return the project's folder."""
    for name in ("work", "hobby"):
        Writer(projects / name, start=time.time() - 20 * DAY, cwd=home / name).round(f"Fix ticket-7 for {name}")
    return home / "work"


def days_pass(monkeypatch, days):
    later_ns = time.time_ns() + days * DAY * 10**9
    monkeypatch.setattr(time, "time_ns", lambda: later_ns)


def test_the_masks_of_a_project_apply_to_its_sessions_alone(work, archive, projects):
    write_config({work: {"mask": [r"ticket-\d"]}})
    for shown in (cli("show").out, cli("show", projects).out, texts_in(archive)):
        assert "ticket-7 for hobby" in shown
        assert "ticket-7 for work" not in shown


def test_a_new_mask_removes_the_text_from_the_archive_while_the_file_exists(work, archive):
    cli("report")
    write_config({work: {"mask": [r"ticket-\d"]}})
    cli("report")
    assert "ticket-7 for work" not in texts_in(archive)


def test_a_new_mask_hides_the_text_of_a_session_whose_file_is_gone(work, projects):
    cli("report")
    shutil.rmtree(projects)
    write_config({work: {"mask": [r"ticket-\d"]}})
    shown = cli("show").out
    assert "for work" in shown
    assert "ticket-7 for work" not in shown
    assert "ticket-7 for hobby" in shown


def test_the_level_of_a_project_decides_how_long_its_summaries_stay(work, archive, monkeypatch):
    write_config({work: {"content": "summary"}})
    cli("report")
    days_pass(monkeypatch, 11)
    cli("report")
    assert "for work" in texts_in(archive)
    assert "for hobby" not in texts_in(archive)


def test_a_project_can_stay_out_of_the_archive_and_is_still_shown(work, archive):
    write_config({work: {"archive_days": 0}})
    assert report_rows("totals")[0]["rounds"] == 2
    assert "work" not in texts_in(archive)


def test_a_project_that_leaves_the_archive_takes_its_spans_along(work, archive):
    cli("report")
    write_config({work: {"archive_days": 0}})
    assert report_rows("totals")[0]["rounds"] == 2
    assert "work" not in texts_in(archive)


@pytest.mark.parametrize(("top", "own", "kept"), [(365, 25, "hobby"), (25, 365, "work"), (0, 365, "work")])
def test_the_days_of_a_project_bound_its_sessions_alone(work, projects, monkeypatch, top, own, kept):
    write_config({work: {"archive_days": own}}, archive_days=top)
    work.mkdir()
    monkeypatch.chdir(work)
    cli("report")
    shutil.rmtree(projects)
    days_pass(monkeypatch, 6)
    assert [row["project"] for row in report_rows("totals", "--by", "project")] == [kept]


def test_a_history_gets_the_resource_attributes_of_its_project_and_not_the_viewers(work, archive, monkeypatch):
    write_config({work: {"resource_attributes": {"team": "shop"}}})
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "user.name=viewer")
    cli("report")
    roots = [span for span in archived_spans(archive) if span.is_root]
    resources = {span.attributes["otel_bridge.project"]: span.resource for span in roots}
    assert resources == {"work": (("team", "shop"),), "hobby": ()}
