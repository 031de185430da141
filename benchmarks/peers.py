"""Installs other tools into a cache outside the checkout, so that they can be measured beside ours."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

_CACHE = Path(os.environ.get("OTELBRIDGE_TEST_PROGRAMS") or Path.home() / ".cache" / "otel-bridge-tests") / "peers"


def from_pypi(requirement: str, program: str, python: str = sys.executable) -> Path | None:
    """The path of `program`, or None where it does not install."""
    folder = _CACHE / requirement
    pip = [folder / "bin" / "python", "-m", "pip", "install", "--quiet", requirement]
    found = folder / "bin" / program
    return found if found.exists() or _succeed([python, "-m", "venv", "--clear", folder], pip) else None


def ccusage() -> Path | None:
    package = "ccusage@20.0.24"
    folder = _CACHE / package
    pattern = "node_modules/@ccusage/*/bin/ccusage"
    if not any(folder.glob(pattern)) and shutil.which("npm"):
        _succeed(["npm", "install", "--ignore-scripts", "--no-audit", "--prefix", folder, package])
    for program in folder.glob(pattern):
        program.chmod(0o755)
        return program
    return None


def _succeed(*commands: list[str | Path]) -> bool:
    return all(subprocess.run(command, capture_output=True).returncode == 0 for command in commands)
