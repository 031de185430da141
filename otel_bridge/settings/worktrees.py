"""This module finds the main checkout of a linked git worktree, from the files that gitrepository-layout describes."""

import os
from pathlib import Path
from typing import NamedTuple


class Worktree(NamedTuple):
    """Holds the top folder of a linked worktree, and that of the checkout which it was added to."""

    root: Path
    main: Path


def find_worktree(folder: Path) -> Worktree | None:
    """Return the linked worktree that holds a folder, whose path must have no symbolic link in it."""
    for root in (folder, *folder.parents):
        if main := _main_checkout(root / ".git"):
            return Worktree(root, main)
    return None


def _main_checkout(marker: Path) -> Path | None:
    try:
        if not marker.is_file():
            return None
        own_folder = _target_of(marker)
        # An archive can bring a `.git` file that points anywhere. Only git makes the repository point back at it.
        if _target_of(own_folder / "gitdir") != marker:
            return None
        common_folder = _target_of(own_folder / "commondir")
    except (OSError, ValueError):
        return None  # A submodule has neither file.
    # A bare repository has no checkout, unless it is hidden in the project's folder, as `.bare` often is.
    return common_folder.parent if common_folder.name.startswith(".") else common_folder


def _target_of(pointer: Path) -> Path:
    """Return the path that one of git's files holds, which may be relative to that file."""
    target = os.fsdecode(pointer.read_bytes()).removeprefix("gitdir:").strip()
    return Path(os.path.realpath(pointer.parent / target))
