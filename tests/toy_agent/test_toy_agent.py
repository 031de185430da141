"""One `Source` gives an agent a history, the views, `install`, `status` and live tracing."""

import json

import pytest

from tests import toy_agent
from tests.support.live import Installed, Stepped
from tests.support.running import cli
from tests.support.spans import tree
from tests.toy_agent.samples import SAMPLES, play

TWO_ROUNDS = "invoke_agent toy\n  chat toy-1\n  execute_tool open_tin\n" * 2


@pytest.fixture(autouse=True)
def with_the_toy_agent():
    with toy_agent.registered():
        yield


def test_the_views_find_its_history(home):
    SAMPLES[0].write_whole(home / ".toy" / "sessions")
    shown = cli("show").out
    assert shown.count("Feed the cat") == 2
    assert shown.count("open_tin") == 2
    assert "open_tin" in cli("report").out
    assert "No findings in 2 traces" in cli("check").err


def test_installed_hooks_trace_it_and_an_import_sends_nothing_again(home, sink):
    installed = Installed(home, "--endpoint", sink.url, agent="toy")
    assert list(json.loads(installed.settings.read_text())["hooks"]) == ["Begin", "End"]
    assert not (home / ".claude").exists()

    with Stepped(installed) as worker:
        for step in play(home / ".toy" / "sessions"):
            if step.payload is not None:
                assert installed.fire(step.payload).returncode == 0
        worker.deliver()
        assert "Toy" in cli("status").out
    assert tree(sink.spans) == TWO_ROUNDS
    assert {span.resource["service.name"] for span in sink.spans} == {"toy"}

    assert "6 of them had been imported before" in cli("import").err
    assert len(sink.spans) == 6

    assert cli("uninstall", "--agent", "toy").status == 0
    assert not installed.settings.exists() or json.loads(installed.settings.read_text()) == {}
