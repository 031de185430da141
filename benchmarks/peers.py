"""This module installs other tools into a cache outside the checkout, so that they can be measured beside ours."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

_CACHE = Path(os.environ.get("OTELBRIDGE_TEST_PROGRAMS") or Path.home() / ".cache" / "otel-bridge-tests") / "peers"


def from_pypi(requirement: str, program: str, python: str = sys.executable) -> Path | None:
    """Install a package in an environment of its own. Return the path of `program`, or None if that fails."""
    folder = _CACHE / requirement
    pip = [folder / "bin" / "python", "-m", "pip", "install", "--quiet", requirement]
    found = folder / "bin" / program
    if found.exists() or _succeed([python, "-m", "venv", "--clear", folder], pip):
        return found
    return None


def ccusage() -> Path | None:
    """Install ccusage with npm. Return the path of its native program, or None if that fails."""
    package = "ccusage@20.0.24"
    folder = _CACHE / package
    pattern = "node_modules/@ccusage/*/bin/ccusage"
    if not any(folder.glob(pattern)) and shutil.which("npm"):
        _succeed(["npm", "install", "--ignore-scripts", "--no-audit", "--prefix", folder, package])
    program = next(folder.glob(pattern), None)
    if program is not None:
        program.chmod(0o755)
    return program


def _succeed(*commands: list[str | Path]) -> bool:
    """Run the commands in order until one fails, and tell whether all succeeded."""
    return all(subprocess.run(command, capture_output=True).returncode == 0 for command in commands)
