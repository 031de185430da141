"""This module finds the git repository of a directory. It reads git's files, and runs no program."""

import os
from pathlib import Path


class RepositoryCache:
    """Looks each directory up once. It serves one command, since a long-running process must see new repositories."""

    def __init__(self) -> None:
        self._names: dict[str, str | None] = {}

    def find(self, directory: str) -> str | None:
        """Answer as `find_repository` did when it was first asked about this directory."""
        if directory not in self._names:
            self._names[directory] = find_repository(directory)
        return self._names[directory]


def find_repository(directory: str) -> str | None:
    """Return the name of the main checkout's folder, or None if the directory is gone or in no repository."""
    # A log may come from anywhere, and on Windows a look at `//host/share` would contact that host.
    if directory.startswith("//") or not os.path.isabs(directory) or not os.path.isdir(directory):
        return None
    start = Path(directory)
    home = Path(os.path.expanduser("~"))
    for folder in (start, *start.parents):
        if folder == home:
            return None  # A repository of dotfiles does not make one project of everything in the home.
        if os.path.isfile(folder / ".git" / "HEAD"):
            return folder.name or None
        if os.path.isfile(folder / ".git"):
            return _owner_of_checkout(folder)
    return None


def _owner_of_checkout(folder: Path) -> str | None:
    """Follow the `.git` file of a worktree to its repository. A submodule is a repository of its own."""
    try:
        pointer = (folder / ".git").read_text(encoding="utf-8")
    except (OSError, UnicodeError):
        return None
    git_folder = Path(os.path.normpath(folder / pointer.removeprefix("gitdir:").strip()))
    if git_folder.parent.name != "worktrees":
        return folder.name
    common = git_folder.parent.parent
    # The common folder is `shop/.git`, or for a bare repository `shop.git` or `shop/.bare`.
    return common.parent.name if common.name.startswith(".") else common.name.removesuffix(".git")
