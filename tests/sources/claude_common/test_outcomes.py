"""These tests cover how a call's outcome is told from its error text, whole or cut down for the journal."""

import pytest

from otel_bridge.sources.claude_common.outcomes import error_text, outcome_marker, status_from_error


@pytest.mark.parametrize(
    ("text", "outcome", "error_type"),
    [
        ("Exit code 1\nprivate", "error", "tool_error"),
        ("Error: Exit code 137\nprivate", "error", "killed"),
        ("Exit code 1\nPermission to use private", "error", "tool_error"),
        ("Interrupted by user: private", "interrupted", "interrupted"),
        ("The user doesn't want to proceed with private", "denied", "rejected"),
        ("Permission to use Bash with private has been denied", "denied", "permission_denied"),
        ("PreToolUse:Bash hook error: private", "denied", "blocked_by_hook"),
        ("<tool_use_error>InputValidationError: private</tool_use_error>", "error", "invalid_input"),
        ("<tool_use_error>Error: No such tool available: private</tool_use_error>", "error", "unknown_tool"),
        ("private " * 10 + "Interrupted by user", "error", "tool_error"),
    ],
)
def test_the_marker_tells_the_same_outcome_without_the_users_text(text, outcome, error_type):
    marker = outcome_marker(text)
    assert "private" not in marker
    for content in (text, [{"type": "text", "text": text}], marker):
        status = status_from_error(error_text(content))
        assert (status.outcome, status.error_type) == (outcome, error_type)
