"""The outside grader, against what really happened in each recording."""

import os
import shlex
import subprocess
import sys

import pytest

from tests.support.places import shared
from tests.support.running import COMMAND

pytestmark = pytest.mark.real


@pytest.mark.parametrize(
    ("kind", "pattern"),
    [
        ("claude-code", "claude-code/*/"),
        ("transcripts", "claude-code-real/project-*"),
    ],
)
def test_every_case_is_right(kind, pattern):
    cases = sorted(shared("corpus").glob(pattern))
    done = subprocess.run(
        [sys.executable, shared("tools", "grade.py"), kind, *cases],
        env=os.environ | {"OTELBRIDGE": shlex.join(COMMAND)},
        capture_output=True,
        text=True,
    )
    assert cases
    assert done.stdout == f"{kind}: {len(cases)} of {len(cases)} cases right\n"
