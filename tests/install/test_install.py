"""`install` and `uninstall` change their own entries, and nothing else."""

import json
import os
import tomllib

import pytest

from otel_bridge.settings.load import load_settings
from otel_bridge.sources.claude_code.live.hooks import EVENTS
from tests.support.running import cli
from tests.support.sink import HANG, Sink

GUARD = {"type": "command", "command": "\"$CLAUDE_PROJECT_DIR\"/guard.sh 'it''s' # café", "timeout": 5}
THEIRS = {
    "model": "opus",
    "hooks": {
        "PreToolUse": [{"matcher": "Bash", "hooks": [GUARD, {"type": "http", "url": "http://127.0.0.1:1/"}]}],
        "Notification": [{"hooks": [{"type": "command", "command": "say", "args": ["a b"], "async": True}]}],
    },
    "env": {"GREETING": "Grüße"},
}
PLAIN = json.dumps(THEIRS, indent=2, ensure_ascii=False) + "\n"
FORMS = {
    "two spaces": (PLAIN, "utf-8"),
    "four spaces": (json.dumps(THEIRS, indent=4), "utf-8"),
    "tabs": (json.dumps(THEIRS, indent="\t") + "\n\n", "utf-8"),
    "one line": (json.dumps(THEIRS), "utf-8"),
    "minified": (json.dumps(THEIRS, separators=(",", ":")), "utf-8"),
    "by hand": (
        '\n{ "model" : "opus" ,\n\n   "n": 1.50, "big": 1e400, "s": "\\/\\ud83d", "list": [1,2]\n}  \n',
        "utf-8",
    ),
    "repeated key": ('{\n  "model": "a",\n  "model": "b"\n}\n', "utf-8"),
    "Notepad": (PLAIN.replace("\n", "\r\n"), "utf-8"),
    "byte order mark": (PLAIN.replace("\n", "\r\n"), "utf-8-sig"),
    "PowerShell 5": (json.dumps(THEIRS, indent=4, separators=(",", ":  ")).replace("\n", "\r\n"), "utf-16"),
    "Windows-1252": (PLAIN, "cp1252"),
    "old Mac": (PLAIN.replace("\n", "\r"), "utf-8"),
    "empty object": ("{}\n", "utf-8"),
}


@pytest.fixture
def settings(home):
    (home / ".claude").mkdir()
    (home / ".claude" / "settings.json").write_text(PLAIN)
    return home / ".claude" / "settings.json"


@pytest.fixture
def install(sink):
    return lambda *flags: cli("install", "--endpoint", sink.url, *flags)


def commands(values):
    return {
        event: [hook.get("command") for group in groups for hook in group["hooks"]]
        for event, groups in values["hooks"].items()
    }


def everything_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


@pytest.mark.parametrize("flags", [(), ("--wrap-existing",)], ids=["plain", "wrapping"])
@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_kept_and_uninstall_gives_back_the_same_bytes(settings, install, form, flags):
    text, encoding = FORMS[form]
    original = text.encode(encoding)
    settings.write_bytes(original)
    assert install(*flags).status == 0
    after = settings.read_bytes().decode(encoding)
    values = json.loads(after)
    assert all(commands(values)[event][-1].endswith("|| true # otel-bridge") for event in EVENTS)
    assert values | {"hooks": None} == json.loads(text) | {"hooks": None}
    if "\r\n" in text:
        assert after.count("\n") == after.count("\r\n")
    assert "has the hooks already" in install(*flags).err
    assert settings.read_bytes().decode(encoding) == after
    assert cli("uninstall").status == 0
    assert settings.read_bytes() == original


@pytest.mark.parametrize("indent", [2, 4, "\t"])
def test_new_lines_have_the_files_indentation(settings, install, indent):
    settings.write_text(json.dumps(THEIRS, indent=indent))
    install()
    assert settings.read_text() == json.dumps(json.loads(settings.read_text()), indent=indent)


@pytest.mark.parametrize("content", [None, b"", b"\xef\xbb\xbf\r\n"], ids=["missing", "empty", "blank"])
def test_file_without_settings(home, install, content):
    path = home / "new folder" / "settings.json"
    if content is not None:
        path.parent.mkdir()
        path.write_bytes(content)
    assert f"Added {len(EVENTS)} hooks to {path}." in install("--settings", path).err
    assert f"Removed {len(EVENTS)} hooks" in cli("uninstall", "--settings", path).err
    assert json.loads(path.read_bytes()) == {}
    assert "has no hooks of otel-bridge" in cli("uninstall", "--settings", path).err


def test_symlink_mode_and_backup(home, settings, install):
    target = settings.rename(home / "dotfiles.json")
    target.chmod(0o640)
    settings.symlink_to(target)
    said = install().err
    assert (settings.readlink(), target.stat().st_mode & 0o777) == (target, 0o640)
    assert "otel-bridge" in target.read_text()
    (backup,) = (home / "bridge" / "state" / "backups").iterdir()
    assert (backup.read_text(), backup.stat().st_mode & 0o777) == (PLAIN, 0o600)
    assert str(backup) in said


def test_write_that_fails_leaves_the_file_whole(settings, install, monkeypatch):
    install("--settings", settings.parent.parent / "other.json")
    fsync = os.fsync

    def fail_for_settings(descriptor):
        if any(os.path.samestat(os.fstat(descriptor), path.stat()) for path in settings.parent.iterdir()):
            raise OSError(28, "No space left on device")
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", fail_for_settings)
    result = install()
    assert (result.status, result.err) == (1, f"error: cannot write {settings}: No space left on device\n")
    assert everything_in(settings.parent) == {settings: PLAIN.encode()}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{\n  "a": 1,\n}', "not valid JSON at line "),
        ('{\r\n  "a": 1\r\n  "b": 2\r\n}', "not valid JSON at line 3, column 3"),
        (
            "{\n  // mine\n}",
            "line 2, column 3: Expecting property name enclosed in double quotes (JSON has no comments)",
        ),
        ('{\n  "NaN": "NaN",\n  "a": NaN\n}', "not valid JSON at line 3, column 8"),
        ('{\n "path": "C:\\Users"}', "not valid JSON at line 2"),
        ("{\n “a”: 1}", "not valid JSON at line 2"),
        ("[]", "must hold a JSON object"),
        ('{"hooks": []}', "must hold a JSON object"),
        ('{"hooks": {"Stop": {}}}', "hooks.Stop in"),
        ("[" * 100_000, "too deep"),
    ],
    ids=range(10),
)
def test_invalid_file_is_refused_and_nothing_is_written(home, settings, install, text, complaint):
    settings.write_bytes(text.encode())
    result = install()
    assert result.status == 1
    assert complaint in result.err
    assert everything_in(home) == {settings: text.encode()}


def test_dry_runs_write_nothing_and_ask_no_backend(home, settings, install, sink):
    said = install("--dry-run", "--wrap-existing").err
    assert f"Would add {len(EVENTS)} hooks" in said
    assert "Would wrap 2 existing hooks" in said
    assert (everything_in(home), sink.requests) == ({settings: PLAIN.encode()}, [])
    install("--wrap-existing")
    before = everything_in(home)
    assert "Would restore 2 wrapped hooks" in cli("uninstall", "--dry-run").err
    assert everything_in(home) == before


@pytest.mark.parametrize(("flag", "name"), [("--project", "settings.json"), ("--local", "settings.local.json")])
def test_credentials_go_to_the_configuration_file_only(home, project, sink, flag, name):
    endpoint = sink.url.replace("//", "//me:hunter22@")
    said = cli("install", flag, "--endpoint", endpoint, "--header", "x-key=hunter22", "--content", "summary").err
    config = home / "bridge" / "config.toml"
    assert [path for path, data in everything_in(home).items() if b"hunter22" in data] == [config]
    assert "hunter22" not in said
    assert config.stat().st_mode & 0o777 == 0o600
    assert os.listdir(project / ".claude") == [name]
    assert (load_settings().content, sink.requests[0].headers["x-key"]) == ("summary", "hunter22")


def test_otel_variables_are_saved_since_hooks_never_see_them(home, sink, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"{sink.url}/custom")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=a%20b")
    cli("install")
    assert tomllib.loads((home / "bridge" / "config.toml").read_text()) == {
        "version": 1,
        "endpoint": f"{sink.url}/custom",
        "exact_endpoint": True,
        "headers": {"x-key": "a b"},
    }


def test_configuration_keeps_its_comments_and_headers_stay_with_their_server(home, sink):
    config = home / "bridge" / "config.toml"
    config.parent.mkdir()
    config.write_text(f'# mine\nendpoint = "{sink.url}"\nmask = ["x+"]  # ours\n\n[headers]\nx-key = "old"\n')
    cli("install", "--content", "full")
    assert (load_settings().content, load_settings().endpoint.headers) == ("full", {"x-key": "old"})
    with Sink() as other:
        cli("install", "--endpoint", other.url)
    assert "x-key" not in other.requests[0].headers
    assert load_settings().endpoint.headers == {}
    assert "# mine" in config.read_text()
    assert 'mask = ["x+"]  # ours' in config.read_text()


@pytest.mark.parametrize("state", ["down", "hanging"])
def test_endpoint_that_fails_is_only_a_warning(settings, install, sink, monkeypatch, state):
    monkeypatch.setattr("otel_bridge.cli.install.PROBE_SECONDS", 0.2)
    if state == "down":
        sink.stop()
    else:
        sink.script(HANG)
    result = install()
    assert result.status == 0
    assert "warning: that endpoint does not take spans now" in result.err
    assert "otel-bridge" in settings.read_text()


def test_warns_of_what_gets_in_the_way(settings, install, monkeypatch):
    assert "warning" not in install().err
    monkeypatch.setenv("CLAUDE_CODE_ENABLE_TELEMETRY", "1")
    assert "warning" not in install().err  # metrics and logs do no harm
    settings.write_text(json.dumps({"env": {"OTEL_TRACES_EXPORTER": "otlp"}, "disableAllHooks": True}))
    said = install("--project").err
    assert "warning: Claude Code's own trace export is on" in said
    assert f"warning: disableAllHooks is set in {settings}" in said


def test_says_that_hand_wrapped_hooks_need_the_variable(home, settings, install):
    assert "need OTELBRIDGE_HOME in Claude Code's environment" in install().err
    settings.write_text(json.dumps({"env": {"OTELBRIDGE_HOME": str(home / "bridge")}}))
    assert "OTELBRIDGE_HOME" not in install().err


def test_usual_folders(home, install, monkeypatch):
    monkeypatch.delenv("OTELBRIDGE_HOME")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "claude"))
    assert "OTELBRIDGE_HOME" not in install().err
    assert str(load_settings().state) in (home / "claude" / "settings.json").read_text()
    assert load_settings().state.is_relative_to(home)


def test_second_install_brings_our_lines_up_to_date_in_their_place(home, settings, install, monkeypatch):
    install("--wrap-existing")
    values = json.loads(settings.read_text())
    values["hooks"]["Stop"].append({"hooks": [{"type": "command", "command": "later"}]})
    settings.write_text(json.dumps(values))
    monkeypatch.setenv("OTELBRIDGE_HOME", str(home / "moved"))
    assert "Updated the hooks" in install().err
    assert str(home / "bridge") not in settings.read_text()
    ours, later = commands(json.loads(settings.read_text()))["Stop"]
    assert (str(home / "moved") in ours, later) == (True, "later")


def test_wrap_existing_leaves_alone_what_it_cannot_or_need_not_wrap(settings, install):
    hooks = [
        {"type": "command", "command": "otel-bridge wrap -- guard"},
        {"type": "command", "command": "Get-Date", "shell": "powershell"},
        {"type": "prompt", "prompt": "Safe?"},
        {"type": "command", "command": 7},
        {"type": "command"},
        None,
        "text",
    ]
    settings.write_text(json.dumps({"hooks": {"Stop": [{"hooks": hooks}, {"hooks": []}, 3], "Future": "x"}}))
    before = settings.read_text()
    install("--wrap-existing")
    assert json.loads(settings.read_text())["hooks"]["Stop"][0]["hooks"] == hooks
    cli("uninstall")
    assert settings.read_text() == before


def test_uninstall_names_the_other_level(settings, install, project):
    install()
    install("--project")
    assert f"also installed in {project / '.claude' / 'settings.json'}" in cli("uninstall").err
