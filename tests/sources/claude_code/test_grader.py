"""The outside grader compares our spans with what really happened in each recording."""

import pytest

from tests.support.grader import assert_all_right
from tests.support.places import shared

pytestmark = pytest.mark.third_party


@pytest.mark.parametrize(
    ("kind", "pattern"),
    [
        ("claude-code", "claude-code/*/"),
        ("transcripts", "claude-code-real/project-*"),
    ],
)
def test_every_case_is_right(kind, pattern):
    cases = sorted(shared("corpus").glob(pattern))
    assert_all_right(kind, cases)
