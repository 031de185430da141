"""Where recordings and real programs are."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
RECORDINGS = ROOT / "tests" / "recordings"
# Recordings that may not be copied into this project.
SHARED = ROOT.parent / "shared"
PROGRAMS = Path(os.environ.get("OTELBRIDGE_TEST_PROGRAMS") or Path.home() / ".cache" / "otel-bridge-tests") / "bin"


def shared(*parts):
    path = SHARED.joinpath(*parts)
    if not path.exists():
        pytest.skip(f"{path} is absent")
    return path


def program(name):
    if not (PROGRAMS / name).exists():
        pytest.skip(f"{name} is absent; run `make programs`")
    return PROGRAMS / name
