"""This finds the copies of Claude Code that load the user's settings: the command, and those inside other products.

A copy inside an editor's extension or an Agent SDK is never run. Its version is read from its package.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from otel_bridge.extension.versions import AgentProgram, parse_version
from otel_bridge.install.programs import find_programs
from otel_bridge.sources.claude_code.files.paths import claude_folder

_EDITOR_FOLDERS = (".vscode*", ".cursor*", ".windsurf*")  # with their remote servers and previews
_FIRST_BUNDLING_EXTENSION = 2  # the major version; those before it start the command on the PATH
_PYTHON_SDK = ("lib/python*/site-packages", "Lib/site-packages")
_SDK_VERSION = re.compile(r"(?:__cli_version__|claudeCodeVersion)\W+([\d.]+)")


def installed_programs() -> list[AgentProgram]:
    """Return the copies that can be found from the PATH, the user's home and the current folder."""
    # Claude Code's own installers use these folders, which are often reached through an alias only.
    own_folders = [Path.home() / ".local" / "bin", claude_folder() / "local"]
    return [*find_programs("claude", own_folders), *_in_editors(), *_in_sdks()]


def _in_editors() -> Iterator[AgentProgram]:
    for pattern in _EDITOR_FOLDERS:
        for extensions in Path.home().glob(f"{pattern}/extensions"):
            by_version = {}
            for folder in extensions.glob("anthropic.claude-code-*"):
                version = parse_version(folder.name)
                if version is not None and version.major >= _FIRST_BUNDLING_EXTENSION:
                    by_version[version] = folder
            if by_version:
                newest = max(by_version)  # an editor keeps the versions that it has replaced for a while
                yield AgentProgram(str(by_version[newest]), newest)


def _in_sdks() -> Iterator[AgentProgram]:
    project = Path.cwd()
    environments = [project / ".venv", project / "venv"]
    if active := os.environ.get("VIRTUAL_ENV"):
        environments.append(Path(active))

    files = [project / "node_modules" / "@anthropic-ai" / "claude-agent-sdk" / "package.json"]
    for environment in dict.fromkeys(environments):
        for packages in _PYTHON_SDK:
            files += environment.glob(f"{packages}/claude_agent_sdk/_cli_version.py")
    for file in files:
        try:
            match = _SDK_VERSION.search(file.read_text("utf-8", "replace"))
        except OSError:
            continue
        yield AgentProgram(str(file.parent), parse_version(match[1]) if match else None)
