"""This cuts the parts that all agents' hook events have down to a content level, before the journal keeps them."""

from typing import Any

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import text
from otel_bridge.assembly.lenient_json import load
from otel_bridge.model import names
from otel_bridge.privacy.commands import executable_of
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.content_names import content_among
from otel_bridge.privacy.level import Level

_EXCEPTION_TEXT = (names.EXCEPTION_MESSAGE, names.EXCEPTION_STACKTRACE)


def redact_text(words: str, policy: ContentPolicy) -> str:
    """Return nothing, one masked line or the masked text, by the policy's level."""
    if policy.level is Level.NONE:
        return ""
    if policy.level is Level.SUMMARY:
        return policy.line(words)
    return str(mask_value(words, policy))


def redact_command(command: str, policy: ContentPolicy, *, is_powershell: bool = False) -> str:
    """Redact a shell command. At the level `none` its executable stays, since a span names that at every level."""
    if policy.level is not Level.NONE:
        return redact_text(command, policy)
    executable = executable_of(command, is_powershell=is_powershell)
    if not executable:
        return ""
    # The name is read again when the span is made, and some names are certain only as a path.
    is_certain_alone = executable_of(executable, is_powershell=is_powershell) == executable
    return policy.label(executable if is_certain_alone else f"./{executable}")


def mask_value(value: Any, policy: ContentPolicy) -> Any:
    """Mask a JSON value and cut it to the size that content may have. This is for the level `full`."""
    masked = str(policy.content({"value": value}).get("value", "null"))
    if isinstance(value, str):
        return masked
    return load(masked.encode())


def redact_run(run: Record, policy: ContentPolicy) -> Record:
    """Redact the run of one of the user's hooks, with the spans that were made inside it."""
    return run | {
        "name": policy.label(run["name"]),
        "reason": redact_text(run["reason"], policy),
        "spans": [_redact_inner_span(span, policy) for span in run["spans"]],
    }


def _redact_inner_span(span: Record, policy: ContentPolicy) -> Record:
    events = []
    for name, time_ns, attributes in span["events"]:
        events.append([policy.label(name), time_ns, _redact_attributes(attributes, policy, name)])
    return span | {
        "name": policy.label(span["name"]),
        "error": redact_text(span["error"], policy),
        "attributes": _redact_attributes(span["attributes"], policy),
        "events": events,
    }


def _redact_attributes(attributes: Record, policy: ContentPolicy, event_name: str = "") -> Any:
    """Apply our content level, since the hook's process may have another, and other tracers in it know of none."""
    withheld = set() if policy.level is Level.FULL else content_among(attributes, event_name)
    if policy.level is Level.NONE:
        withheld.add(names.SUMMARY)
    kept = {name: value for name, value in attributes.items() if name not in withheld}
    for name in _EXCEPTION_TEXT:
        if name in attributes:
            kept[name] = redact_text(text(attributes, name), policy)
    return policy.masked_tree(kept)
