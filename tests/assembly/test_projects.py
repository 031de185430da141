"""All work in one repository has one project, and a name that was read from a path is marked as a guess."""

import json
import shutil
import subprocess

import pytest

from otel_bridge.assembly.projects import ProjectNamer, project_attributes
from otel_bridge.files.repositories import RepositoryCache, find_repository
from tests.support.places import RECORDINGS
from tests.support.running import convert
from tests.support.spans import named, one
from tests.support.transcripts import Writer

PROJECT = "otel_bridge.project"
REPOSITORY = "vcs.repository.name"
IS_GUESS = "otel_bridge.repository.is_guess"


@pytest.mark.parametrize(
    "cwd",
    [
        "/home/dev/shop/",
        "/home/dev/shop/src",
        "/home/dev/src/shop",
        "/home/dev/shop/packages/cart",
        "/home/dev/shop/.worktrees/2",
        "/home/dev/shop/.worktrees/ann/fix-cart/billing",
        "/home/dev/shop/.claude/worktrees/fix/.claude/worktrees/agent-1",
        "/home/dev/shop/worktrees/fix",
        "/home/dev/shop.worktrees/fix",
        "/home/dev/shop-worktrees/fix",
        "/home/dev/worktrees/shop/fix",
        "/home/dev/code/.worktrees/shop/fix",
        "/Users/dev/.codex/worktrees/1a2b/shop/billing",
        "/Users/dev/.claude-worktrees/shop/brave-turing",
        "/Users/dev/conductor/workspaces/shop/lisbon",
        r"C:\Users\dev\shop\.claude\worktrees\fix",
        r"\\wsl$\Ubuntu\home\dev\shop",
    ],
)
def test_a_name_from_a_path_is_the_repositorys_and_is_marked(cwd):
    found = project_attributes(cwd, "main")
    assert (found[PROJECT], found[REPOSITORY], found[IS_GUESS]) == ("shop", "shop", True)


@pytest.mark.parametrize("branch", [None, "", "HEAD"])
def test_a_folder_without_a_branch_is_no_repository(branch):
    assert project_attributes("/home/dev/notes", branch) == {PROJECT: "notes"}


@pytest.mark.parametrize(
    ("steps", "projects"),
    [
        ([(r"c:\x\shop", "main"), (r"C:\x\shop\billing", "main")], ["shop", "shop"]),
        ([("/x/shop", "main"), ("/x/shop-admin", "main")], ["shop", "shop-admin"]),
        ([("/x/clients", "HEAD"), ("/x/clients/shop", "main")], ["clients", "shop"]),
        ([("/home/dev/code", None), ("/home/dev/code/shop", None)], ["code", "shop"]),
    ],
)
def test_a_session_keeps_its_project_until_it_leaves_it_also_across_restarts(steps, projects):
    saved = ProjectNamer().save()
    found = []
    for cwd, branch in steps:
        namer = ProjectNamer()
        namer.restore(json.loads(json.dumps(saved)))
        found.append(namer.attributes(cwd, branch)[PROJECT])
        saved = namer.save()
    assert found == projects


def test_worktrees_and_subfolders_that_are_gone_have_one_project():
    rounds = named(convert(RECORDINGS / "histories" / "worktree-project"), "invoke_agent claude-code")
    assert [(span[PROJECT], span[REPOSITORY]) for span in rounds] == [("shop", "shop")] * 4


def git(folder, *arguments):
    identity = ["-c", "user.name=Dev", "-c", "user.email=dev@example.com"]
    subprocess.run(["git", "-C", folder, *identity, *arguments], check=True, capture_output=True)


@pytest.fixture
def shop(tmp_path):
    folder = tmp_path / "shop"
    (folder / "billing").mkdir(parents=True)
    git(folder, "init")
    git(folder, "commit", "--allow-empty", "-m", "Begin")
    return folder


def imported_from(directory, tmp_path):
    session = Writer(tmp_path / "history")
    session.row("user", cwd=str(directory), message={"content": "Go."})
    session.stop()
    span = one(convert(session.path), "invoke_agent claude-code")
    return span[PROJECT], span[REPOSITORY], span.get(IS_GUESS)


def test_a_repository_on_this_machine_is_a_fact(shop, tmp_path):
    git(shop, "worktree", "add", "../hotfix")
    git(tmp_path, "clone", "--bare", "shop", "store.git")
    git(tmp_path / "store.git", "worktree", "add", "../release")
    assert imported_from(shop / "billing", tmp_path) == ("shop", "shop", None)
    assert imported_from(tmp_path / "hotfix", tmp_path) == ("shop", "shop", None)
    assert imported_from(tmp_path / "release", tmp_path) == ("store", "store", None)


def test_a_deleted_subfolder_belongs_to_the_repository_around_it(shop, tmp_path):
    shutil.rmtree(shop / "billing")
    assert imported_from(shop / "billing", tmp_path) == ("shop", "shop", True)


def test_only_a_new_cache_sees_a_repository_that_has_been_made_since(tmp_path):
    folder = tmp_path / "store" / "billing"
    folder.mkdir(parents=True)
    cache = RepositoryCache()
    assert cache.find(str(folder)) is None
    git(folder.parent, "init")
    assert cache.find(str(folder)) is None
    assert RepositoryCache().find(str(folder)) == "store"


def test_a_repository_of_dotfiles_is_no_project(shop, monkeypatch):
    monkeypatch.setenv("HOME", str(shop))
    assert find_repository(str(shop / "billing")) is None


def test_every_model_call_has_the_project_of_its_round():
    spans = convert(RECORDINGS)
    projects = {span.trace: span[PROJECT] for span in spans if span.kind == "round" and span.get(PROJECT)}
    calls = [span for span in spans if span.kind == "model" and span.trace in projects]
    assert len(calls) > 100
    assert [call.name for call in calls if call.get(PROJECT) != projects[call.trace]] == []


def test_the_latest_project_outlives_a_restart():
    before = ProjectNamer()
    assert before.latest_project() == ""
    before.attributes("/home/dev/notes", None)
    before.attributes("/home/dev/shop/.worktrees/fix", "fix")
    after = ProjectNamer()
    after.restore(before.save())
    assert (before.latest_project(), after.latest_project()) == ("shop", "shop")
