"""This module finds a hook's payload and its time in the envelopes in which we and other people log them."""

import re
from datetime import tzinfo
from itertools import chain
from typing import Any

from otel_bridge.assembly.fields import text
from otel_bridge.model.times import parse_time

_PAYLOAD_KEYS = ("payload", "event_data", "raw_input")
TIME_KEYS = ("received_ns", "timestamp", "logged_at", "ts", "time", "t", "@timestamp", "datetime")
# Other keys are tried if none of those has a time. They are such as `_ts`, `timestamp_ms` and `receivedAt`.
_OTHER_TIME_KEY = re.compile(r"(?:^|_)(?:ts|time|timestamp|epoch|at)(?:_(?:[mun]?s|iso|utc))?$|[a-z](?:At|Time)$")


def find_payload(record: dict[str, Any]) -> dict[str, Any] | None:
    """Return the hook payload that a record is or holds."""
    candidates = [record.get(key) for key in _PAYLOAD_KEYS]
    for candidate in (*candidates, record):
        if isinstance(candidate, dict) and text(candidate, "hook_event_name") and text(candidate, "session_id"):
            return candidate
    return None


def find_time(fields: dict[str, Any], zone: tzinfo | None) -> int:
    """Return the time that an envelope or a payload states, or 0."""
    for key in chain(TIME_KEYS, filter(_OTHER_TIME_KEY.search, fields)):
        if time_ns := parse_time(fields.get(key), zone):
            return time_ns
    return 0
