"""This module finds the `[projects."PATH"]` tables of config.toml that apply to a working directory."""

import os
from collections.abc import Collection
from pathlib import Path

from otel_bridge.settings.worktrees import find_worktree


def is_project_path(text: str) -> bool:
    """Tell whether a table's name means the same folder wherever it is read."""
    return "\0" not in text and os.path.isabs(os.path.expanduser(text))


def real_folder(project: str) -> Path:
    """Return the folder that a table's name stands for, with `~` and symbolic links resolved."""
    return Path(os.path.realpath(os.path.expanduser(project)))


def projects_of(directory: str, projects: Collection[str]) -> list[str]:
    """Return those of `projects` that hold the directory, the innermost first. The directory need not exist."""
    # On Windows a look at `//host/share` contacts that host, which a history from anywhere must not cause.
    drive, _ = os.path.splitdrive(directory)
    if drive.startswith(("//", "\\\\")) and not any(Path(project).is_relative_to(drive) for project in projects):
        return []
    folders = {project: real_folder(project) for project in projects}
    return [project for folder in enclosing_folders(directory) for project in projects if folders[project] == folder]


def enclosing_folders(directory: str) -> list[Path]:
    """Return the directory and all folders that it belongs to, the innermost first.

    A git worktree belongs to its main checkout before it belongs to the folders in which it happens to lie.
    """
    # A history may come from another system, or be damaged.
    if not os.path.isabs(directory):
        return []
    try:
        real = Path(os.path.realpath(directory))
    except ValueError:
        return []
    folders = [real, *real.parents]
    if worktree := find_worktree(real):
        twin = worktree.main / real.relative_to(worktree.root)
        in_worktree = [folder for folder in folders if folder.is_relative_to(worktree.root)]
        in_main = [folder for folder in (twin, *twin.parents) if folder.is_relative_to(worktree.main)]
        outside = sorted([*worktree.root.parents, *worktree.main.parents], key=lambda folder: -len(folder.parts))
        folders = [*in_worktree, *in_main, *outside]
    # A link in a project may lead out of it.
    folders += [Path(os.path.realpath(parent)) for parent in Path(os.path.normpath(directory)).parents]
    return list(dict.fromkeys(folders))
