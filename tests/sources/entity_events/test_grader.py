"""An outside grader compares the spans with what really happened in each recording."""

import json

import pytest

from tests.support.grader import assert_all_right
from tests.support.places import shared

pytestmark = pytest.mark.third_party


def test_every_case_is_right():
    folder = shared("corpus", "entity-events")
    cases = [folder / f"{name}.jsonl" for name in json.loads((folder / "truth.json").read_text())]
    assert_all_right("entity-events", cases)
