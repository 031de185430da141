"""The manual against the code."""

import re

import pytest

from otel_bridge.model import names
from otel_bridge.settings.load import KEYS
from tests.support.places import RECORDINGS, ROOT
from tests.support.running import cli, convert

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = re.findall(r"^    (\w+)\b", cli("--help").out, re.MULTILINE)


def first_column(page):
    return set(re.findall(r"^\| `([\w.{}]+)` \|", (ROOT / "docs" / page).read_text("utf-8"), re.MULTILINE))


def test_the_trace_model_lists_exactly_the_attributes_of_the_code():
    constants = vars(names).items()
    in_code = {value for name, value in constants if name.isupper() and "." in value}
    assert {name.removesuffix("{type}") for name in first_column("trace-model.md")} == in_code


def test_no_recording_gives_an_attribute_that_is_not_listed():
    spans = [span for span in convert(RECORDINGS, "--content", "full") if not span.get("otel_bridge.tracer")]
    holders = [each for span in spans for each in (span.attributes, *(last for *_, last in span.events + span.links))]
    seen = {re.sub(r"(?<=agui\.events\.count\.).*", "{type}", name) for holder in holders for name in holder}
    assert len(seen) > 100
    assert seen - first_column("trace-model.md") == set()


def test_every_setting_is_listed():
    page = (ROOT / "docs" / "configuration.md").read_text("utf-8")
    section = page.partition("\n## Settings\n")[2].partition("\n## ")[0]
    assert set(re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE)) == set(KEYS)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_flags_in_the_manual_and_those_of_the_command_agree(command):
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    offered = set(re.findall(r"--[a-z][a-z-]+", cli(command, "--help").out))
    used = re.findall(rf"otel-bridge {command} ((?:(?!-- )[^`\n#|])*)", manual)
    assert set(re.findall(r"--[a-z][a-z-]+", " ".join(used))) - offered == set()
    assert {flag for flag in offered - {"--help"} if flag not in manual} == set()


def test_the_index_lists_every_page():
    index = ROOT / "docs" / "README.md"
    listed = set(re.findall(r"\]\(([\w-]+\.md)", index.read_text("utf-8")))
    assert listed == {page.name for page in index.parent.glob("*.md") if page != index}


def test_the_reference_lists_every_command():
    reference = (ROOT / "docs" / "commands.md").read_text("utf-8")
    links = " ".join(re.findall(r"^\| \[(.*?)\]", reference, re.MULTILINE))
    assert set(re.findall(r"`(\w+)`", links)) == set(COMMANDS)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!http)(\S+?)\)", page.read_text("utf-8"))
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
