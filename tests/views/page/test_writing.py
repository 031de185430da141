"""The page holds the text that it says it holds, and writing it harms no file."""

import pytest

from tests.support.running import cli
from tests.views.explain.making import CachingSession
from tests.views.page.making import eventful_session

COMMANDS = ("show", "explain")
SECRET = "sk-ant-api03-" + "aB3dE6gH9j" * 5


def page_of(command, session, *flags):
    path = session.path.with_name("page.html")
    result = cli(command, session.path, "--html", path, *flags)
    assert (result.status, result.out) == (0, ""), result.err
    return path.read_text()


@pytest.mark.parametrize("command", COMMANDS)
def test_each_content_level_holds_its_text_and_says_so(tmp_path, command):
    session = eventful_session(tmp_path, f"quince {SECRET}")

    without_text = page_of(command, session, "--content", "none")
    assert "quince" not in without_text
    assert "holds no prompts" in without_text
    assert "slow_call" in without_text

    by_default = page_of(command, session)
    assert "prompt quince" in by_default
    assert "result quince" not in by_default
    assert "holds one line of each prompt" in by_default

    whole = page_of(command, session, "--content", "full")
    assert "result quince" in whole
    assert "holds whole prompts" in whole
    assert SECRET not in by_default + whole


def test_the_setting_for_backends_does_not_put_more_text_on_a_page(tmp_path, monkeypatch):
    monkeypatch.setenv("OTELBRIDGE_CONTENT", "full")
    assert "result quince" not in page_of("show", eventful_session(tmp_path, "quince"))


def test_a_long_session_draws_the_rounds_of_its_findings_and_counts_the_rest(tmp_path):
    session = CachingSession(tmp_path)
    for _ in range(49):
        session.round(calls=2)
    session.prompt("The cheap and slow one.")
    session.run("make", seconds=200)
    session.stop()

    page = page_of("explain", session)
    assert page.count('<details class="round"') == 40
    assert "The cheap and slow one." in page
    assert "leaves out the waterfalls of 10 rounds" in page


@pytest.mark.parametrize("command", COMMANDS)
def test_a_transcript_after_the_flag_is_not_overwritten(tmp_path, command):
    session = eventful_session(tmp_path, "quince")
    before = session.path.read_bytes()

    result = cli(command, session.path, "--html", session.path)
    assert result.status == 1
    assert "exists and is no page" in result.err
    assert session.path.read_bytes() == before


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--html", "absent/page.html"], "cannot write absent/page.html: No such file or directory"),
        (["--html", "page.html", "--json"], "give --html or --json, not both"),
        (["--content", "none"], "give --html FILE too"),
    ],
)
def test_a_page_that_cannot_be_written_gets_a_message(tmp_path, flags, message):
    result = cli("explain", eventful_session(tmp_path, "quince").path, *flags)
    assert result.status == 1
    assert message in result.err
