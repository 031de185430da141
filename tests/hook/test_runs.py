"""A run of one of the user's hooks gets a name and a verdict."""

import json

import pytest

from otel_bridge.assembly.hook_verdicts import verdict_of
from otel_bridge.privacy.hook_names import hook_name


@pytest.mark.parametrize(
    ("status", "said", "verdict"),
    [
        (0, "plain text", ("none", "")),
        (2, {"decision": "approve"}, ("block", "")),
        (1, "", ("error", "")),
        (0, {"decision": "block", "reason": "why"}, ("block", "why")),
        (0, {"decision": "approve"}, ("allow", "")),
        (0, {"continue": False, "stopReason": "why"}, ("stop", "why")),
        (0, {"hookSpecificOutput": {"permissionDecision": "deny", "permissionDecisionReason": "why"}}, ("deny", "why")),
        (0, {"hookSpecificOutput": {"permissionDecision": "ask"}}, ("ask", "")),
        (0, {"hookSpecificOutput": {"decision": {"behavior": "deny", "message": "why"}}}, ("deny", "why")),
        (0, {"hookSpecificOutput": 3, "decision": ["block"]}, ("none", "")),
        (0, '\ufeff{"decision": "block"}\r\n', ("block", "")),
        (0, '{"decision": "blo', ("none", "")),
    ],
)
def test_verdict(status, said, verdict):
    assert verdict_of(status, (said if isinstance(said, str) else json.dumps(said)).encode()) == verdict


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ('uv run "$CLAUDE_PROJECT_DIR"/.claude/hooks/guard.py --strict', "guard.py"),
        ("cd app && TOKEN=hunter2 npx tsx lint.ts", "lint.ts"),
        ("python3 -m claude_mpm.hooks", "claude_mpm.hooks"),
        (r"python C:\hooks\guard.py", "guard.py"),
        ("curl -H 'key: hunter2' http://127.0.0.1/x.py", "curl"),
        ("python -c 'unclosed", "python"),
        ("bash notify -m hunter2", "bash"),
        ("uv run --with rich --quiet guard.py", "guard.py"),
        ("$HOOK", "command"),
        ("npx prettier --write acme-deal.ts", "npx"),
        ("node -e 'run()' acme-deal.js", "node"),
        ("uv run --with rich guard.py", "guard.py"),
        ("bash -e guard.sh", "guard.sh"),
    ],
)
def test_name_is_the_script_and_never_an_argument(command, name):
    assert hook_name(["/bin/sh", "-c", command]) == name
