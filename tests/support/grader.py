"""This module runs the outside grader, which knows what really happened in each recording."""

import os
import shlex
import subprocess
import sys

from tests.support.places import shared
from tests.support.running import COMMAND


def assert_all_right(kind, cases):
    """Assert that the grader finds no fault in the import of these cases."""
    done = subprocess.run(
        [sys.executable, shared("tools", "grade.py"), kind, *cases],
        env=os.environ | {"OTELBRIDGE": shlex.join(COMMAND)},
        capture_output=True,
        text=True,
    )
    assert cases
    assert done.stdout == f"{kind}: {len(cases)} of {len(cases)} cases right\n", done.stdout
