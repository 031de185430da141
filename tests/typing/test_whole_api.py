"""A program that uses the whole public API passes both type checkers at their strictest."""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from tests.project.test_public_api import MODULES
from tests.support.places import ROOT

PROGRAM = Path(__file__).parent / "whole_api.py"


def check(*arguments, **variables):
    done = subprocess.run(
        [sys.executable, "-m", *arguments], env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_program_uses_every_public_name():
    used = set(re.findall(r"\w+", PROGRAM.read_text()))
    assert {name for module in MODULES for name in import_module(module).__all__} - used == set()


@pytest.mark.real
def test_mypy(project):
    shutil.copy(PROGRAM, project)
    assert "Success" in check("mypy", "--strict", "--follow-imports=silent", PROGRAM.name, MYPYPATH=str(ROOT))


@pytest.mark.real
def test_pyright(project):
    shutil.copy(PROGRAM, project)
    settings = {"typeCheckingMode": "strict", "extraPaths": [str(ROOT)], "reportUnnecessaryTypeIgnoreComment": "error"}
    (project / "pyrightconfig.json").write_text(json.dumps(settings))
    # With `--outputjson`, the launcher does not ask the internet for a newer version.
    summary = json.loads(check("pyright", "--outputjson", "--pythonpath", sys.executable))["summary"]
    assert (summary["filesAnalyzed"], summary["errorCount"]) == (1, 0)
