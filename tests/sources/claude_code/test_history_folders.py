"""With no path, every place in which Claude Code keeps a history is read."""

import pytest

from tests.support.running import convert
from tests.support.spans import named
from tests.support.transcripts import Writer


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("CLAUDE_CONFIG_DIR", "XDG_CONFIG_HOME", "APPDATA", "LOCALAPPDATA"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


def session_in(folder):
    return Writer(folder / "projects" / "-home-dev-shop").round().session


def sessions_read():
    return sorted(span["session.id"] for span in named(convert(), "invoke_agent claude-code"))


def test_the_usual_folders_and_those_of_the_desktop_app_are_read(home):
    task = "Claude/local-agent-mode-sessions/account/organisation"
    folders = [
        ".claude",
        ".config/claude",
        f"Library/Application Support/{task}/local_1/.claude",
        f".config/{task}/agent/local_2/.claude",
        f"AppData/Roaming/{task}/local_3/.claude",
        f"AppData/Local/Packages/Claude_abc/LocalCache/Roaming/{task}/local_4/.claude",
    ]
    assert sorted(session_in(home / folder) for folder in folders) == sessions_read()


@pytest.mark.parametrize(("value", "folders"), [("~/work, ~/own,~/gone,", ["work", "own"]), ("{}/a,b", ["a,b"])])
def test_the_variable_names_several_folders_instead_of_the_usual_ones(home, monkeypatch, value, folders):
    session_in(home / ".claude")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", value.format(home))
    assert sorted(session_in(home / folder) for folder in folders) == sessions_read()
