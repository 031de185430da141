"""The views and `import` choose the same rounds, from files and from the archive."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest

from tests import toy_agent
from tests.support.running import cli, convert
from tests.support.transcripts import Writer
from tests.toy_agent.samples import SAMPLES

DAY = 86_400
OLDEST = "abcdef00-0000-4000-8000-000000000000"


@pytest.fixture
def midnight():
    """Return the start of today. It is no constant, because a run of the tests may begin on the day before."""
    return datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)


@pytest.fixture(autouse=True)
def histories(home, midnight):
    """Write three rounds of Claude Code, at noon one, three and five days ago, and two of Toy just now."""
    projects = home / ".claude" / "projects"
    for days_ago, session in ((1, None), (3, None), (5, OLDEST)):
        Writer(projects / "shop", session, start=midnight.timestamp() - (days_ago - 0.5) * DAY).round()
    SAMPLES[0].write_whole(home / ".toy" / "sessions")
    with toy_agent.registered():
        yield [projects, home / ".toy" / "sessions"]


@pytest.mark.parametrize(
    ("flags", "rounds"),
    [
        (["--agent", "all"], 5),
        (["--agent", "toy"], 2),
        (["--agent", "toy", "--agent", "claude-code"], 5),
        (["--agent", "all", "--session", "abcdef"], 1),
        (["--agent", "all", "--project", "SHOP"], 3),
        (["--agent", "all", "--project", "other"], 0),
        (["--agent", "claude-code", "--since", "today"], 0),
        (["--agent", "claude-code", "--since", "yesterday", "--until", "yesterday"], 1),
        (["--agent", "all", "--until", "{three_days_ago}"], 2),
        (["--agent", "all", "--until", "{three_days_ago}T00:00"], 1),
    ],
)
def test_each_command_chooses_the_same_rounds(histories, midnight, flags, rounds):
    three_days_ago = (midnight - timedelta(days=3)).date()
    flags = [flag.format(three_days_ago=three_days_ago) for flag in flags]
    flags += ["--zone", "UTC"]
    for paths in ([], histories):
        totals = json.loads(cli("report", "--json", *flags, *paths).out).get("totals", [])
        assert sum(row["rounds"] for row in totals) == rounds
        assert cli("show", "--all", *flags, *paths).out.count(" · round ") == rounds
        assert (
            sum(each["rounds"] for each in json.loads(cli("sessions", "--json", *flags, *paths).out)["sessions"])
            == rounds
        )
        assert sum(span.kind == "round" for span in convert(*flags, *paths)) == rounds


def test_a_trace_is_chosen_by_the_start_of_its_id():
    trace = convert()[0].trace
    assert {span.trace for span in convert("--trace", trace[:8].upper())} == {trace}


def test_import_names_the_agents_that_it_leaves_out(sink):
    result = cli("import", "--endpoint", sink.url)
    assert "The history of Toy is left out. To import it, add --agent toy" in result.err
    assert {span.resource["service.name"] for span in sink.spans} == {"claude-code"}


def test_a_period_that_ends_before_it_begins_is_refused():
    result = cli("show", "--since", "today", "--until", time.strftime("%Y-%m-%d", time.gmtime(time.time() - 2 * DAY)))
    assert result.status == 1
    assert "is not after --since today" in result.err
