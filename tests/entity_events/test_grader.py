"""The outside grader, against what really happened in each recording."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from tests.support.places import shared
from tests.support.running import COMMAND

pytestmark = pytest.mark.real


def test_every_case_is_right():
    folder = shared("corpus", "entity-events")
    cases = [folder / f"{name}.jsonl" for name in json.loads((folder / "truth.json").read_text())]
    done = subprocess.run(
        [sys.executable, shared("tools", "grade.py"), "entity-events", *cases],
        env=os.environ | {"OTELBRIDGE": shlex.join(COMMAND)},
        capture_output=True,
        text=True,
    )
    assert cases
    assert done.stdout == f"entity-events: {len(cases)} of {len(cases)} cases right\n"
