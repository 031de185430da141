"""This Stop hook sends the agent back if it has changed files in this round without running the tests.

In Claude Code's settings, it is: "command": "python examples/require_tests.py"
"""

import json
import sys

import otel_bridge
from otel_bridge.claude_code import Round, current_round, traced_hook


@otel_bridge.step
def needs_tests(work: Round) -> bool:
    changed = any(call.name in ("Edit", "Write") and call.outcome == "ok" for call in work.tool_calls)
    tested = any("pytest" in call.arguments.get("command", "") for call in work.tool_calls)
    return changed and not tested


@traced_hook
def main() -> None:
    payload = json.load(sys.stdin)
    if not payload.get("stop_hook_active") and needs_tests(current_round(payload)):
        print(json.dumps({"decision": "block", "reason": "You changed files. Run pytest before you stop."}))


if __name__ == "__main__":
    main()
