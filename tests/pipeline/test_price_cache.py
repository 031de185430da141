"""The price library is loaded once for a model, not once in each process."""

import json
import subprocess
import sys

import pytest

from otel_bridge.model.prices import LibraryQuery, ask_library
from otel_bridge.pipeline.price_cache import CachedLibrary
from tests.support.running import cli
from tests.support.transcripts import MODEL, Writer

QUERY = LibraryQuery("claude-opus-4-6")
FILE = "price-cache-1.json"


def test_a_later_process_gives_the_same_costs_without_loading_the_library(tmp_path):
    session = Writer(tmp_path).round()
    session.path.write_text(session.path.read_text().replace(MODEL, "house-model", 1))
    first = cli("report", session.path, "--json")
    command = [sys.executable, "-X", "importtime", "-m", "otel_bridge", "report", session.path, "--json"]
    later = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(later.stdout)["totals"] == json.loads(first.out)["totals"]
    assert json.loads(later.stdout)["totals"][0]["cost_usd"] == 0.00045
    assert "msgspec" in later.stderr
    assert "genai_prices" not in later.stderr


@pytest.mark.parametrize(("version", "is_used"), [(None, True), ("0.0.1", False)])
def test_the_file_holds_for_one_version_of_the_library(tmp_path, version, is_used):
    CachedLibrary(tmp_path / "first")(QUERY)
    saved = json.loads((tmp_path / "first" / FILE).read_text())
    saved["answers"][0][1] = []
    saved["library_version"] = version or saved["library_version"]
    (tmp_path / FILE).write_text(json.dumps(saved))
    assert CachedLibrary(tmp_path)(QUERY) == (() if is_used else ask_library(QUERY))


@pytest.mark.parametrize("damage", [b"", b'{"library_version": "\xff', b'{"answers": 3}'])
def test_a_damaged_file_is_replaced(tmp_path, damage):
    (tmp_path / FILE).write_bytes(damage)
    assert CachedLibrary(tmp_path)(QUERY) == ask_library(QUERY) != ()
    assert len(json.loads((tmp_path / FILE).read_text())["answers"]) == 1


def test_a_file_that_cannot_be_written_costs_only_time(tmp_path):
    (tmp_path / "state").write_text("This file is in the way of the folder.")
    assert CachedLibrary(tmp_path / "state")(QUERY) == ask_library(QUERY) != ()


def test_only_its_owner_can_read_the_folder_that_the_cache_makes(tmp_path):
    CachedLibrary(tmp_path / "state")(QUERY)
    assert (tmp_path / "state").stat().st_mode & 0o777 == 0o700
