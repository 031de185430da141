"""This module keeps the machine's own agents from the tests, and stands in for those that a test means."""

import os
import shlex
from pathlib import Path

AGENT_COMMANDS = ("claude", "codex", "gemini", "opencode")
CLAUDE_VERSION = "2.1.358"


def path_without_agents(scratch):
    """Return the PATH with each folder that has an agent replaced by links to its other programs."""
    folders = []
    for index, folder in enumerate(map(Path, os.get_exec_path())):
        if not any(os.path.lexists(folder / command) for command in AGENT_COMMANDS):
            folders.append(folder)
            continue
        links = scratch / str(index)
        links.mkdir()
        for program in folder.iterdir():
            if program.name not in AGENT_COMMANDS:
                (links / program.name).symlink_to(program.absolute())
        folders.append(links)
    return os.pathsep.join(map(str, folders))


def write_program(path, script):
    """Write a shell script that can be run, and return its path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


class AgentPrograms:
    """Holds the only folder on a test's PATH that has agents. At first it has a `claude` that tells its version."""

    def __init__(self, folder):
        self.folder = folder
        self.answer("claude", f"{CLAUDE_VERSION} (Claude Code)")

    def answer(self, command, text):
        """Make the command a program that prints this text, and return its path."""
        return self.script(command, f"echo {shlex.quote(text)}")

    def script(self, command, script):
        """Make the command this shell script, and return its path."""
        self.remove(command)
        return write_program(self.folder / command, script)

    def link(self, command, program):
        """Make the command a real program."""
        self.remove(command)
        (self.folder / command).symlink_to(program)

    def remove(self, command):
        (self.folder / command).unlink(missing_ok=True)
