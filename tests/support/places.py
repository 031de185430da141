"""This module says where the recordings and the real programs are."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
RECORDINGS = ROOT / "tests" / "recordings"
# Recordings that may not be copied into this project.
SHARED = ROOT.parent / "shared"
PROGRAMS = Path(os.environ.get("OTELBRIDGE_TEST_PROGRAMS") or Path.home() / ".cache" / "otel-bridge-tests") / "bin"


def shared(*parts):
    """Return a path among the third-party recordings, or skip the test if it is absent."""
    path = SHARED.joinpath(*parts)
    if not path.exists():
        pytest.skip(f"{path} is absent")
    return path


def program(name):
    """Return the path of a real program, or skip the test if it is absent."""
    if not (PROGRAMS / name).exists():
        pytest.skip(f"{name} is absent; run `make programs`")
    return PROGRAMS / name
