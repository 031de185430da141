"""The wheel, installed outside the checkout with nothing but what it asks for."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.places import ROOT
from tests.support.running import convert
from tests.support.spans import spans_of

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Runs before the tests get a scratch home, so pip finds its own settings."""
    folder = tmp_path_factory.mktemp("a user's földer")
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    pip = [folder / "venv" / "bin" / "python", "-m", "pip", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, ROOT], check=True)
    subprocess.run([*pip, "install", *folder.glob("*.whl")], check=True)
    return folder


def run(folder, *arguments):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = [folder / "venv" / "bin" / "otel-bridge", *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=120)


def test_it_imports_a_real_transcript(installed):
    done = run(installed, "import", ROOT / "examples" / "recording", "--output", "-")
    assert spans_of(map(json.loads, done.stdout.splitlines())) == convert(ROOT / "examples" / "recording") != []


def test_it_ships_its_types(installed):
    (package,) = installed.glob("venv/lib/*/site-packages/otel_bridge")
    assert (package / "py.typed").exists() and (package / "__init__.pyi").exists()


def test_it_ships_the_template_of_the_page(installed, tmp_path):
    page = tmp_path / "page.html"
    done = run(installed, "explain", ROOT / "examples" / "recording", "--html", page)
    assert done.returncode == 0, done.stderr
    assert "The checkout test fails." in page.read_text("utf-8")


def test_it_ships_the_plugin_for_opencode(installed, sink, tmp_path):
    plugin = tmp_path / "otel-bridge.js"
    done = run(installed, "install", "--agent", "opencode", "--settings", plugin, "--endpoint", sink.url)
    assert done.returncode == 0, done.stderr
    assert "session.idle" in plugin.read_text("utf-8")


@pytest.mark.parametrize("command", [["serve"], ["proxy", "--upstream", "http://127.0.0.1:1"]], ids=lambda c: c[0])
def test_a_missing_extra_is_named(installed, sink, command):
    done = run(installed, *command, "--port", "0", "--endpoint", sink.url)
    assert done.returncode == 1
    assert "otel-bridge[server]" in done.stderr and "Traceback" not in done.stderr
