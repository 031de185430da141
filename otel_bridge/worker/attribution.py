"""This decides which agent a spooled event belongs to, so that none is labelled as another's."""

import re

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.hook_senders import sender_of
from otel_bridge.extension.live import Live, UnusableEvent
from otel_bridge.sources.registry import DEFAULT_AGENT, find_live

_AGENT_NAME = re.compile(r"[a-z0-9-]{1,40}")


def live_of(agent: str) -> Live:
    """Return the live support of an agent. Raise UnusableEvent if this version has none."""
    live = find_live(agent)
    if live is None:
        name = agent if _AGENT_NAME.fullmatch(agent) else "an unknown agent"
        raise UnusableEvent(f"from {name}, which this version of otel-bridge cannot trace")
    return live


def attribute_event(event: Record) -> Live:
    """Return the agent of an event, and correct the event if it names another. Raise UnusableEvent if it is foreign."""
    named = live_of(event["agent"])
    sender = sender_of(event["payload"])
    if sender is None or sender.name == named.name:
        return named

    # A hook that the user has wrapped by hand need not name its agent.
    if "hook" in event and named.name == DEFAULT_AGENT and (live := find_live(sender.name)):
        event["agent"] = live.name
        event.pop("pid", None)  # It is that of the default agent, which has started this one.
        return live
    raise UnusableEvent(f"from {sender.title}, through a hook that is meant for {named.title}")
