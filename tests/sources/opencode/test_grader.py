"""The outside grader knows what really happened in each recording of the real OpenCode."""

import pytest

from tests.support.grader import assert_all_right
from tests.support.places import shared

pytestmark = pytest.mark.third_party


def test_every_case_is_right():
    assert_all_right("agent", sorted(shared("corpus", "opencode").iterdir()))
