"""This module names the project of a working directory, so that all work in one repository has one name.

The best evidence wins:

    1. The repository that holds the directory on this machine. Only this is a fact.
    2. The repository of a worktree, where the path follows one of the usual layouts.
    3. The repository that holds what is left of a deleted directory's path.
    4. The directory in which the session began, while it stays in or below it.

Only the name leaves the machine. Paths may come from another system, so they are treated as text.
"""

import re
from collections.abc import Callable

from otel_bridge.model import names
from otel_bridge.model.span import Attributes

# It names the repository that holds a directory, or returns None if the directory is gone or in no repository.
RepositoryFinder = Callable[[str], str | None]

_HOME = re.compile(r"(?:^|/)(?:home|Users)/[^/]+$|^/root$", re.IGNORECASE)
# People keep all their repositories in folders of these names, so none of them is a project.
_COLLECTIONS = frozenset({"code", "dev", "git", "projects", "repos", "src", "work", "workspace"})
# Each of these matches the path of a worktree. The group is the name of its repository.
_TOOL_WORKTREES = (
    re.compile(r"/\.codex/worktrees/[^/]+/([^/]+)"),
    re.compile(r"/(?:\.claude-worktrees|\.cursor/worktrees|conductor/workspaces)/([^/]+)"),
    re.compile(r"/([^/.][^/]*?)(?:\.|-|_+)worktrees/"),
)
# This matches `shop/.worktrees/NAME` and `shop/.claude/worktrees/NAME`. A name may have slashes, as branches do.
_WORKTREES_FOLDER = re.compile(r"/(?:\.[^/]+/worktrees|\.?worktrees|\.worktree|\.trees)/([^/]+)")
# Hardly any repository has such a path, and many have such a subfolder.
_USUAL_SUBFOLDER = re.compile(r"/(?:src|packages/[^/]+)$")


class ProjectNamer:
    """This names the project of each round of one session, and remembers the directory in which the session began."""

    def __init__(self, find_repository: RepositoryFinder | None = None) -> None:
        self._find_repository = find_repository
        self._start = ""
        self._start_has_branch = False
        self._last_lookup: tuple[str, str | None, bool] = ("", None, False)
        # Nearly every round is in the same place as the one before.
        self._last_place: tuple[str | None, str | None] = (None, None)
        self._last_attributes: Attributes = {}

    @property
    def directory(self) -> str:
        """This is the directory in which the session began, or to which it has moved. It has forward slashes."""
        return self._start

    def attributes(self, cwd: str | None, branch: str | None) -> Attributes:
        """Return the project, the repository and the branch of work in a directory."""
        if (cwd, branch) != self._last_place:
            self._last_place = (cwd, branch)
            self._last_attributes = self._describe(cwd, branch)
        return self._last_attributes.copy()

    def _describe(self, cwd: str | None, branch: str | None) -> Attributes:
        attributes: Attributes = {}
        has_branch = False
        # Agents also say HEAD for a folder outside any repository.
        if branch and branch != "HEAD":
            attributes[names.BRANCH] = branch
            has_branch = True
        directory = (cwd or "").replace("\\", "/").rstrip("/")
        if not directory:
            return attributes

        self._enter(directory, has_branch=has_branch)
        repository, is_certain = self._repository_of(directory)
        project = repository or self._folder_name()
        attributes[names.PROJECT] = project
        if repository or has_branch:
            attributes[names.REPOSITORY] = project
            if not is_certain:
                attributes[names.REPOSITORY_IS_GUESS] = True
        return attributes

    def latest_project(self) -> str:
        """Return the project in which the session last worked, or no text if it has named no directory."""
        directory = self._last_lookup[0] or self._start
        repository, _ = self._repository_of(directory)
        return repository or self._folder_name()

    def save(self) -> tuple[str, bool]:
        """Return what `restore` needs to go on with the same session."""
        return self._start, self._start_has_branch

    def restore(self, saved: tuple[str, bool]) -> None:
        self._start, self._start_has_branch = saved
        self._last_place = (None, None)
        self._last_attributes = {}

    def _folder_name(self) -> str:
        return _likely_root(self._start).rpartition("/")[2]

    def _enter(self, directory: str, *, has_branch: bool) -> None:
        """Start afresh if the session has left its directory, or has gone from a plain folder into a repository."""
        # Windows reports one drive as both `c:` and `C:`.
        is_below = bool(self._start) and f"{directory}/".lower().startswith(f"{self._start}/".lower())
        entered_repository = has_branch and not self._start_has_branch
        if not is_below or entered_repository or _holds_many_projects(self._start):
            self._start = directory
            self._start_has_branch = has_branch

    def _repository_of(self, directory: str) -> tuple[str | None, bool]:
        """Return the name of a directory's repository, if any is known, and whether it is certain."""
        if directory != self._last_lookup[0]:
            found = self._find_repository(directory) if self._find_repository else None
            name = found or _worktree_owner(directory) or self._repository_above(directory)
            self._last_lookup = (directory, name, found is not None)
        return self._last_lookup[1:]

    def _repository_above(self, directory: str) -> str | None:
        while self._find_repository and "/" in directory:
            directory = directory.rpartition("/")[0]
            if name := self._find_repository(directory):
                return name
        return None


def project_attributes(cwd: str | None, branch: str | None) -> Attributes:
    """Name the project from its path alone, for a source whose events may come from any machine."""
    return ProjectNamer().attributes(cwd, branch)


def _worktree_owner(directory: str) -> str | None:
    """Return the name of the repository, if the path is that of a worktree in a usual place."""
    for pattern in _TOOL_WORKTREES:
        if match := pattern.search(directory):
            return match[1]
    match = _WORKTREES_FOLDER.search(directory)
    if match is None:
        return None
    owner = directory[: match.start()]
    if _holds_many_projects(owner):
        return match[1]  # One folder has the worktrees of all repositories, as `~/worktrees/shop/NAME`.
    return owner.rpartition("/")[2].removesuffix(".git")


def _likely_root(directory: str) -> str:
    root = _USUAL_SUBFOLDER.sub("", directory)
    return directory if _holds_many_projects(root) else root


def _holds_many_projects(directory: str) -> bool:
    """Say whether a directory is a root, a drive, a home, or a folder such as `~/code`."""
    parent, slash, name = directory.rpartition("/")
    if not slash or _HOME.search(directory):
        return True
    return name.lower() in _COLLECTIONS and _holds_many_projects(parent)
