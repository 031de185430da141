"""This module tells what a person asked from the text that the CLI gives to the model in the user's name."""

import re

from otel_bridge.sources.gemini_cli.assembly.records import ChatRecord, text_of

# The CLI adds these to the conversation without asking the model for an answer.
_CONTEXT = (
    "<session_context>",
    "This is the Gemini CLI. We are setting up the context",
    "Here is the user's editor context",
    "Here is a summary of changes in the user's editor context",
    "I ran the following shell command:",
    "User has manually exited Plan Mode.",
    "- **Workspace Directories:**",
)
# With these, the CLI has the model go on with the same prompt.
_NUDGES = ("System: Please continue.", "System: Potential loop detected", "[System: You previously")
PLEASE_CONTINUE = "Please continue."  # The CLI says this too, and so do people.

_HOOK_CONTEXT_TAG = "<hook_context>"
_HOOK_CONTEXT = re.compile(r"<hook_context>.*?(?:</hook_context>\s*|\Z)", re.DOTALL)
_ATTACHED_FILES = "\n--- Content from referenced files ---"


def prompt_of(message: ChatRecord) -> str | None:
    """Return the text of a prompt without what was attached to it, or None if the message is only context."""
    text = text_of(message.content)
    if text.startswith(_CONTEXT):
        return None
    if text.startswith(_NUDGES):
        return text  # Its `display_content` is the prompt with which the round began.
    if text != PLEASE_CONTINUE:
        text = text_of(message.display_content) or text
    if _HOOK_CONTEXT_TAG in text:
        text = _HOOK_CONTEXT.sub("", text)
        if not text:
            return None
    return text.partition(_ATTACHED_FILES)[0]


def is_nudge(prompt: str) -> bool:
    """Say whether the text is certainly the CLI's own."""
    return prompt.startswith(_NUDGES)
