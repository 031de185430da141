"""These tests open the pages in the real Chromium."""

import pytest

from tests.support.places import program
from tests.support.running import cli
from tests.views.page.making import eventful_session

pytestmark = pytest.mark.real

MARKUP = """"'></title></style></dd><img src=x onerror=alert(1)><script>alert(2)</script>{{7*7}}&amp;\u202e"""
QUIET_FLAGS = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
OWN_TAGS = (
    "a b body code dd details div dl dt h1 h2 head html input li line link meta ol p polygon section small span style "
    "summary svg table tbody td th title tr ul"
)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=QUIET_FLAGS)


@pytest.fixture
def tab(browser):
    tab = browser.new_page()
    tab.set_default_timeout(120_000)
    yield tab
    tab.close()


def write_page(folder, command, *flags, **texts):
    path = folder / "page.html"
    result = cli(command, eventful_session(folder, **texts).path, "--html", path, *flags)
    assert result.status == 0, result.err
    return path.as_uri()


@pytest.mark.parametrize("command", ["show", "explain"])
def test_markup_in_any_text_stays_text_and_nothing_is_loaded(tab, tmp_path, command):
    address = write_page(tmp_path, command, "--content", "full", text=MARKUP, label=MARKUP)
    requests = []
    complaints = []
    tab.on("request", lambda request: requests.append(request.url))
    tab.on("console", lambda message: complaints.append(message.text))
    tab.goto(address)

    assert requests == [address]
    assert complaints == []  # The security policy would report whatever it had to block.
    tags = tab.evaluate("[...document.querySelectorAll('*')].map(element => element.localName)")
    assert set(tags) <= set(OWN_TAGS.split())
    for place in ("title", "h1", ".prompt", ".round b", ".name", ".label .faint", ".reason", ".findings", "dd"):
        texts = tab.locator(place).all_text_contents()
        assert any("<img src=x onerror=alert(1)>" in text for text in texts), place
    assert "{{7*7}}&amp;\\u202e" in tab.locator(".prompt").first.text_content()
    assert "\u202e" not in tab.content()


def test_a_round_folds_a_span_opens_and_a_finding_leads_to_its_span(tab, tmp_path):
    tab.goto(write_page(tmp_path, "explain", text="all"))
    first_round = tab.locator(".round").first
    slow_call = first_round.locator(".span[data-kind=tool]").first
    assert tab.locator("svg .cache-break").count() == 1
    assert tab.locator("svg .compaction").count() == 1

    row = slow_call.locator("summary")
    assert row.bounding_box()["height"] < 30  # Its figures fit on one line.

    assert not slow_call.locator("dl").is_visible()
    slow_call.locator("summary").click()
    assert "gen_ai.tool.call.id" in slow_call.locator("dl").inner_text()
    slow_call.locator("summary").click()

    first_round.locator(".fold").first.click()
    assert not slow_call.is_visible()
    first_round.locator("> summary").click()

    tab.locator(".findings li", has_text="slow_call").locator("a").click()
    slow_call.locator("dl").wait_for()
    assert "make all" in slow_call.locator("dl").inner_text()
