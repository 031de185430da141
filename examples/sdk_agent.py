"""The rounds of this Claude Agent SDK program become traces.

Run it with: python examples/sdk_agent.py "What is in this folder?"
"""

import asyncio
import os
import sys
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, HookMatcher, ResultMessage

from otel_bridge.claude_code import traced_sdk_hooks


async def announce(payload: Any, tool_use_id: str | None, context: Any) -> Any:
    """Print each tool's name. This hook of the program's own goes on working beside the tracing."""
    print("calling", payload["tool_name"])
    return {}


async def main(prompt: str) -> None:
    own_hooks = {"PreToolUse": [HookMatcher(hooks=[announce])]}
    options = ClaudeAgentOptions(hooks=traced_sdk_hooks(own_hooks), cli_path=os.environ.get("CLAUDE_CLI"))
    async with ClaudeSDKClient(options) as client:
        await client.query(prompt)
        async for message in client.receive_response():
            if isinstance(message, ResultMessage):
                print(message.result)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    asyncio.run(main(sys.argv[1]))
