"""Claude Code starts some subagents on its own account. No call asks for them, and their ids say what they are."""

COMPACTOR_PREFIX = "acompact"  # Versions 2.1.0 to 2.1.49 compact through a subagent whose id begins like this.
_NAMES_BY_PREFIX = {"aside_question": "side-question", "aprompt_suggestion": "prompt-suggestion"}

# The files of these may begin with a copy of the main conversation.
REPLAYING_HELPERS = (COMPACTOR_PREFIX, *_NAMES_BY_PREFIX)


def helper_name(agent_id: str) -> str | None:
    """Return the name of a helper that works beside the main agent, or None for any other subagent."""
    return _NAMES_BY_PREFIX.get(agent_id.partition("-")[0])
