"""This module reads a hook event, from the worker's journal or from a log of payloads."""

from typing import NamedTuple

import msgspec

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import count, int64, mapping, text
from otel_bridge.assembly.hook_envelopes import find_payload
from otel_bridge.assembly.input_digests import input_digest
from otel_bridge.assembly.lenient_json import fit
from otel_bridge.assembly.wrapped_hooks import HookInvocation, HookRun
from otel_bridge.model.times import parse_time

_RUN_DECODER = msgspec.json.Decoder(HookRun)


class CallKey(NamedTuple):
    """This is all by which a hook event names its call."""

    tool_name: str
    input_digest: str


class HookEvent(NamedTuple):
    """This is what we use of one event. All hooks of an event get the same time from the CLI."""

    name: str
    time_ns: int
    directory: str
    call: CallKey | None = None
    asks_for: str = ""  # A request for permission has the kind of its tool here, such as `exec` or `edit`.
    command_digest: str = ""  # A request to run a command has a digest of that.
    prompt: str = ""
    prompt_length: int = 0
    hook: HookInvocation | None = None  # This is set for a run of one of the user's own hooks.
    traceparent: str = ""


def digests_of(payload: Record) -> Record:
    """Return the digests that stand for a payload's input. The journal keeps them beside the payload."""
    digests = {}
    if "tool_input" in payload:
        digests["input_digest"] = input_digest(payload["tool_input"])
    if command := text(mapping(payload, "details"), "command"):
        digests["command_digest"] = input_digest(command)
    return digests


def read_hook_event(record: Record) -> HookEvent:
    """Read an event. Raise ValueError if it has no time."""
    payload = find_payload(record) or {}
    name = text(payload, "hook_event_name")
    received_ns = parse_time(int64(record, "received_ns"))
    time_ns = parse_time(payload.get("timestamp")) or received_ns
    if time_ns is None:
        raise ValueError("the hook event has no timestamp")

    digests = digests_of(payload) | record
    call = None
    if tool_name := text(payload, "original_request_name", "tool_name"):
        call = CallKey(tool_name, text(digests, "input_digest"))
    asks_for = ""
    if payload.get("notification_type") == "ToolPermission":
        asks_for = text(mapping(payload, "details"), "type") or "other"
    hook = None
    if mapping(record, "hook"):
        run, _ = fit(record["hook"], _RUN_DECODER)
        hook = HookInvocation(name, received_ns or time_ns, run)

    prompt = text(payload, "prompt")
    length = count(payload, "prompt_length") or len(prompt)
    directory = text(payload, "cwd")
    command = text(digests, "command_digest")
    traceparent = text(record, "traceparent")
    return HookEvent(name, time_ns, directory, call, asks_for, command, prompt, length, hook, traceparent)
