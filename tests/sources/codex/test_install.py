"""`install --agent codex` leaves trust to the user, and keeps what they have decided about their own hooks."""

import json
import tomllib

import pytest

from otel_bridge.sources.codex.live.trust import hash_of
from tests.support.running import cli

GUARD = {"type": "command", "command": "./guard.sh"}
GUARD_HASH = hash_of("pre_tool_use", "Bash", GUARD)


@pytest.fixture(autouse=True)
def folder(home, sink, monkeypatch, agent_programs):
    monkeypatch.setenv("OTELBRIDGE_ENDPOINT", sink.url)
    agent_programs.answer("codex", "codex-cli 0.177.3")
    (home / ".codex").mkdir()
    return home / ".codex"


def run(command, *flags):
    return cli(command, "--agent", "codex", *flags)


def hooks_in(folder):
    return json.loads((folder / "hooks.json").read_text())["hooks"]


def entry(folder, place, hook_hash):
    return f'[hooks.state."{folder}/hooks.json:{place}"]\ntrusted_hash = "{hook_hash}"\n'


def with_guard(folder, hook_hash=GUARD_HASH):
    """Write a guard and the user's trust in it, and return the content of both files."""
    (folder / "hooks.json").write_text(json.dumps({"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [GUARD]}]}}))
    (folder / "config.toml").write_text(f'# Mine\nmodel  = "x"\n\n{entry(folder, "pre_tool_use:0:0", hook_hash)}')
    return contents(folder)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_hash_is_that_of_the_real_cli():
    known = "sha256:a74c319f83720178df5583f0c78fea39f33708b67b44f1b0ecb1cdd9ce318343"
    assert hash_of("pre_tool_use", "Bash", {"type": "command", "command": "echo é"}) == known


def test_install_trusts_nothing_and_says_how(folder):
    assert "until you trust them. Start `codex`, and review them in `/hooks`." in run("install").err
    assert list(contents(folder)) == ["hooks.json"]
    status = run("status")
    assert (status.status, "0 of ours trusted" in status.out) == (1, True)
    run("uninstall")
    assert contents(folder) == {}


def test_status_tells_trusted_from_turned_off(folder):
    run("install")
    (ours,) = hooks_in(folder)["Stop"][0]["hooks"]
    trusted = entry(folder, "stop:0:0", hash_of("stop", None, ours))
    (folder / "config.toml").write_text(trusted)
    assert "1 of ours trusted" in run("status").out
    assert "skips 12 of our hooks" in run("status").out
    (folder / "config.toml").write_text(f"{trusted}enabled = false\n")
    assert "turned off 1 of our hooks" in run("status").out


def test_wrapped_hook_stays_trusted_and_uninstall_restores_both_files(folder):
    before = with_guard(folder)
    run("install", "--wrap-existing", "--dry-run")
    assert contents(folder) == before
    assert "Wrapped 1 existing hook" in run("install", "--wrap-existing").err
    (wrapped,) = hooks_in(folder)["PreToolUse"][0]["hooks"]
    new_hash = hash_of("pre_tool_use", "Bash", wrapped)
    assert contents(folder)["config.toml"] == before["config.toml"].replace(GUARD_HASH, new_hash)
    run("uninstall")
    assert contents(folder) == before


def test_hook_whose_trust_is_for_another_hash_is_neither_wrapped_nor_trusted(folder):
    before = with_guard(folder, "sha256:other")
    assert "was not wrapped" in run("install", "--wrap-existing").err
    assert hooks_in(folder)["PreToolUse"][0]["hooks"] == [GUARD]
    assert contents(folder)["config.toml"] == before["config.toml"]


def test_trust_moves_with_a_hook_that_stood_after_ours(folder):
    run("install")
    hooks = hooks_in(folder)
    hooks["PreToolUse"].append({"matcher": "Bash", "hooks": [GUARD]})
    (folder / "hooks.json").write_text(json.dumps({"hooks": hooks}))
    ours = entry(folder, "pre_tool_use:0:0", "sha256:ours")
    (folder / "config.toml").write_text(ours + entry(folder, "pre_tool_use:1:0", GUARD_HASH))
    run("uninstall")
    assert contents(folder)["config.toml"].strip() == entry(folder, "pre_tool_use:0:0", GUARD_HASH).strip()


@pytest.mark.parametrize(
    "layout",
    [
        "[hooks.state.{ours}]\n{a}\n[tui]\nx = 1\n[hooks.state.{theirs}]\n{b}\n[other]\n[hooks.state.far]\n{a}\n",
        "[hooks]\n[hooks.state]\n[hooks.state.{theirs}]\n{b}\n[[hooks.Stop]]\nx = 1\n[hooks.state.{ours}]\n{a}\n",
        "[hooks.state]\n{ours} = {{ {a} }}\n{theirs} = {{ {b} }}\n[tui]\nx = 1\n",
        "hooks.state.{ours}.{a}\nhooks.state.{theirs}.{b}\nmodel = 'x'\n",
    ],
    ids=["scattered", "among hooks", "inline", "dotted"],
)
def test_trust_moves_in_any_layout_and_nothing_else_changes(folder, layout):
    run("install")
    hooks = hooks_in(folder)
    hooks["PreToolUse"].append({"matcher": "Bash", "hooks": [GUARD]})
    (folder / "hooks.json").write_text(json.dumps({"hooks": hooks}))
    ours, theirs = (f"{folder}/hooks.json:pre_tool_use:{group}:0" for group in (0, 1))
    text = layout.format(
        ours=f'"{ours}"', theirs=f'"{theirs}"', a="enabled = false", b=f'trusted_hash = "{GUARD_HASH}"'
    )
    (folder / "config.toml").write_text(text)
    expected = tomllib.loads(text)
    expected["hooks"]["state"][ours] = expected["hooks"]["state"].pop(theirs)
    assert run("uninstall").status == 0
    assert tomllib.loads(contents(folder)["config.toml"]) == expected


def test_broken_config_stops_the_command_before_anything_is_written(folder):
    with_guard(folder)
    (folder / "config.toml").write_text("model = ")
    before = contents(folder)
    result = run("install", "--wrap-existing")
    assert (result.status, "config.toml is not valid TOML" in result.err) == (1, True)
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.toml", "[features]\nhooks = false", "turns all hooks off"),
        ("hooks.json", '{"$schema": "x"}', "since it has the key '$schema'"),
        ("hooks.json", "\ufeff{}", "without a byte-order mark"),
    ],
)
def test_settings_that_silence_hooks_are_named(folder, name, content, message):
    (folder / name).write_text(content)
    assert message in run("install").err
    assert message in run("status").out


def test_only_events_that_the_version_knows(folder, agent_programs):
    agent_programs.answer("codex", "codex-cli 0.135.0")
    assert "Left out PreModelRequest" in run("install").err
    assert "Interrupt" not in hooks_in(folder)
    agent_programs.answer("codex", "codex-cli 0.98.0")
    assert "is too old" in run("install").err
