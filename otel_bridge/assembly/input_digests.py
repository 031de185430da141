"""Some hook events name their tool call only by its input. A digest stands for it, since a journal may keep no text."""

from hashlib import blake2b

from otel_bridge.assembly.lenient_json import to_json


def input_digest(tool_input: object) -> str:
    """Return a short digest by which the inputs of calls that are open at once can be told apart."""
    return blake2b(to_json(tool_input), digest_size=4).hexdigest()
