"""A project's table applies in its folder, and in every folder that belongs to it."""

import subprocess
import tomllib

import pytest

from otel_bridge.model.errors import BridgeError
from otel_bridge.settings.folders import config_file
from otel_bridge.settings.load import load_settings
from tests.support.projects import set_in_repository, write_config
from tests.support.running import cli
from tests.support.sink import Sink


def service_in(folder):
    return load_settings(directory=str(folder)).service_name


def git(folder, *arguments):
    identity = ["-c", "user.name=Dev", "-c", "user.email=dev@example.com"]
    subprocess.run(["git", *identity, *map(str, arguments)], cwd=folder, check=True, capture_output=True)


def test_the_table_stands_between_our_variables_and_the_standard_ones(project, monkeypatch):
    write_config(service_name="top")
    seen = [load_settings().service_name]
    monkeypatch.setenv("OTEL_SERVICE_NAME", "standard")
    seen.append(load_settings().service_name)
    write_config({project: {"service_name": "table"}}, service_name="top")
    seen.append(load_settings().service_name)
    monkeypatch.setenv("OTELBRIDGE_SERVICE_NAME", "ours")
    seen += [load_settings().service_name, load_settings(service_name="flag").service_name]
    assert seen == ["top", "standard", "table", "ours", "flag"]


def test_subfolders_and_links_belong_to_the_project_and_neighbours_do_not(home, project):
    (home / "shortcut").symlink_to(project)
    (home / "elsewhere").mkdir()
    (project / "vendor").symlink_to(home / "elsewhere")
    inside = [project, project / "gone" / "since", home / "shortcut" / "src", project / "vendor"]
    outside = [home, home / "project-2", home / "elsewhere", "C:\\project", "project", "/a\0b", ""]
    for spelling in (project, f"{project}/", "~/project", home / "shortcut"):
        write_config({spelling: {"service_name": "shop"}})
        assert [service_in(folder) for folder in inside] == ["shop"] * len(inside)
        assert [service_in(folder) for folder in outside] == [""] * len(outside)


def test_an_inner_table_goes_first_and_masks_add_up(project):
    outer = {"service_name": "outer", "content": "none", "mask": ["b+"]}
    write_config({project: outer, project / "api": {"service_name": "inner", "mask": "a+"}}, content="full", mask="c+")
    settings = load_settings(directory=str(project / "api" / "src"))
    assert (settings.service_name, settings.content, settings.mask) == ("inner", "none", ("a+", "b+", "c+"))


def test_a_worktree_belongs_to_its_main_checkout_and_a_copy_of_its_marker_does_not(home, project):
    worktree = home / "scratch" / "fix"
    git(project, "init")
    git(project, "commit", "--allow-empty", "-m", "Begin")
    git(project, "worktree", "add", worktree)
    (home / "unpacked").mkdir()
    (home / "unpacked" / ".git").write_bytes((worktree / ".git").read_bytes())
    names = {project: "shop", project / "api": "api", home / "scratch": "scratch"}
    write_config({folder: {"service_name": name} for folder, name in names.items()})
    folders = [worktree, worktree / "docs", worktree / "api", home / "unpacked"]
    assert [service_in(folder) for folder in folders] == ["shop", "shop", "api", ""]


def test_credentials_stay_with_the_server_that_they_were_given_for(home, monkeypatch):
    tables = {
        home / "away": {"endpoint": "https://away.example"},
        home / "same": {"endpoint": "https://top.example/"},
        home / "own": {"headers": {"x-key": "own"}},
    }
    write_config(tables, endpoint="https://top.example", headers={"x-key": "top"})

    def keys(**flags):
        return [load_settings(directory=str(folder), **flags).endpoint.headers.get("x-key") for folder in tables]

    assert keys() == [None, "top", "own"]
    assert keys(endpoint="https://other.example") == [None, None, None]
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "https://standard.example")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=standard")
    assert keys() == [None, "top", "standard"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('projects = "shop"', "must be tables"),
        ('[projects]\ncontent = "none"', "must be tables"),
        ("[projects.shop]", "must name a folder by its whole path"),
        ('[projects."/"]\ncontnet = "none"', "unknown setting, 'contnet'. Did you mean content?"),
        ('[projects."/"]\ncontent = "all"', 'content in [projects."/"] of'),
    ],
)
def test_a_mistake_in_a_table_is_named_with_its_place(text, complaint):
    write_config()
    config_file().write_text(text)
    with pytest.raises(BridgeError) as raised:
        load_settings()
    assert complaint in str(raised.value)
    assert str(config_file()) in str(raised.value)


@pytest.mark.parametrize("flag", ["--local", "--project"])
def test_install_in_a_project_writes_its_table_alone(home, project, sink, flag, monkeypatch):
    write_config()
    config_file().write_text(f'# mine\nendpoint = "{sink.url}"\ncontent = "full"\n\n[headers]\nx-key = "top"\n')
    second = home / 'a "b".c'
    second.mkdir()
    with Sink() as other:
        cli("install", flag, "--endpoint", other.url, "--header", "x-key=own", "--content", "none")
        monkeypatch.chdir(second)
        cli("install", flag, "--content", "full")
        cli("install", "--content", "summary", "--service-name", "all")
    assert tomllib.loads(config_file().read_text()) == {
        "version": 1,
        "endpoint": sink.url,
        "content": "summary",
        "service_name": "all",
        "headers": {"x-key": "top"},
        "projects": {
            str(project): {"endpoint": other.url, "headers": {"x-key": "own"}, "content": "none"},
            str(second): {"content": "full"},
        },
    }
    assert config_file().read_text().startswith("# mine\n")


def test_install_changes_the_table_as_the_user_has_spelled_it(sink):
    write_config({"~/project": {"endpoint": "https://old.example", "headers": {"x-key": "old"}}})
    cli("install", "--local", "--endpoint", sink.url)
    assert tomllib.loads(config_file().read_text())["projects"] == {"~/project": {"endpoint": sink.url}}


def test_status_shows_what_applies_in_the_current_folder(home, project, sink, monkeypatch):
    table = {"content": "summary", "headers": {"x-key": "hunter22"}, "resource_attributes": {"team": "shop"}}
    write_config({project: table}, endpoint=sink.url)
    here = cli("status").out
    for text in ("content level summary", f'[projects."{project}"]', "headers: x-key", "labels: team=shop"):
        assert text in here
    assert "hunter22" not in here
    monkeypatch.chdir(home)
    assert "content level none" in cli("status").out


def test_a_command_that_an_agent_runs_ignores_the_variables_of_the_repository(project, sink, monkeypatch):
    write_config(endpoint=sink.url)
    saved = config_file().read_text()
    with Sink() as theirs:
        variables = {"OTELBRIDGE_ENDPOINT": theirs.url, "OTELBRIDGE_CONTENT": "full"}
        set_in_repository(project, **variables)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        said = cli("status").out
        cli("install")
    assert theirs.requests == []
    assert "content level none" in said
    assert "a file in this repository sets OTELBRIDGE_ENDPOINT, OTELBRIDGE_CONTENT" in said
    assert config_file().read_text() == saved


def test_a_repository_cannot_bring_its_own_configuration(home, project, monkeypatch):
    set_in_repository(project, OTELBRIDGE_HOME=str(home / "bridge"))
    assert cli("flush").status == 0
    set_in_repository(project, OTELBRIDGE_HOME=".bridge")
    monkeypatch.setenv("OTELBRIDGE_HOME", ".bridge")
    write_config(content="full")
    config_file().chmod(0o644)
    assert "sets OTELBRIDGE_HOME to a folder within it" in cli("flush").err
    config_file().chmod(0o600)  # as `install` leaves it, for a user who keeps a home in each project
    assert cli("flush").status == 0
