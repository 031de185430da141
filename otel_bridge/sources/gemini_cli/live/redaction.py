"""This cuts a hook event down to what spans need. The session's file has the inputs and the results."""

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import label, mapping, text
from otel_bridge.hook.redaction import redact_text
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.sources.gemini_cli.assembly.hook_events import digests_of

# These fields hold no text of the user's.
_PLAIN_FIELDS = (
    "hook_event_name",
    "session_id",
    "transcript_path",
    "cwd",
    "timestamp",
    "tool_name",
    "original_request_name",
    "notification_type",
)


def redact(event: Record, policy: ContentPolicy) -> Record:
    """Return the event with a payload that has only the fields which are known to be needed."""
    payload = event["payload"]
    kept: Record = {key: value for key in _PLAIN_FIELDS if (value := text(payload, key))}
    if kind := label(mapping(payload, "details"), "type"):
        kept["details"] = {"type": kind}
    # A prompt that one of the user's hooks blocks is recorded nowhere else.
    if "hook" in event and kept.get("hook_event_name") == "BeforeAgent":
        prompt = text(payload, "prompt")
        kept |= {"prompt": redact_text(prompt, policy), "prompt_length": len(prompt)}
    return event | digests_of(payload) | {"payload": kept}
