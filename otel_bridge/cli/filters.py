"""The views and `import` take the same flags for choosing rounds."""

import re
import time
from argparse import ArgumentParser, Namespace
from datetime import datetime, timedelta, tzinfo

from otel_bridge.cli.arguments import ALL_AGENTS
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.filters import Filters
from otel_bridge.model.times import SECOND, parse_time

_AGO = re.compile(r"(\d{1,6}(?:\.\d+)?) ?(s|m|min|h|d|w)")
_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DAYS_AGO = {"today": 0, "yesterday": 1}
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def add_filter_arguments(parser: ArgumentParser) -> None:
    """Add the filters. `--agent` comes with the flags for input, since it also chooses the histories."""
    group = parser.add_argument_group("filters")
    group.add_argument("--session", metavar="ID", default="", help="the rounds of this session; a prefix will do")
    group.add_argument("--trace", metavar="ID", default="", help="this trace; a prefix will do")
    group.add_argument("--project", metavar="NAME", default="", help="the rounds of this project")
    group.add_argument(
        "--since", metavar="WHEN", help="rounds that ended after this: 36h, 7d, today, yesterday, 2026-01-31"
    )
    group.add_argument("--until", metavar="WHEN", help="rounds that began before this; a day counts to its end")


def named_agents(arguments: Namespace) -> tuple[str, ...]:
    """Return the agents that `--agent` narrows the command to, which are none for `all`."""
    names = arguments.agent or ()
    return () if ALL_AGENTS in names else tuple(dict.fromkeys(names))


def filters_of(arguments: Namespace, zone: tzinfo | None) -> Filters:
    """Read the filters. Raise BridgeError if a time cannot be read."""
    filters = Filters(
        session=arguments.session,
        trace=arguments.trace.lower(),
        project=arguments.project,
        agents=named_agents(arguments),
        since_ns=_time_of("--since", arguments.since, zone, days_later=0),
        until_ns=_time_of("--until", arguments.until, zone, days_later=1),
    )
    if filters.until_ns and filters.until_ns <= filters.since_ns:
        raise BridgeError(f"--until {arguments.until} is not after --since {arguments.since}.")
    return filters


def _time_of(flag: str, text: str | None, zone: tzinfo | None, *, days_later: int) -> int:
    """Read a time, or return 0 if there is none. A whole day stands for the midnight `days_later` after its start."""
    if text is None:
        return 0

    word = text.strip().lower()
    if ago := _AGO.fullmatch(word):
        seconds = float(ago[1]) * _SECONDS[ago[2]]
        return max(time.time_ns() - int(seconds * SECOND), 1)
    if word in _DAYS_AGO:
        day = datetime.now(zone).date() - timedelta(days=_DAYS_AGO[word])
        word = day.isoformat()

    time_ns = parse_time(word.upper(), zone)
    if time_ns is None:
        examples = "36h, 7d, today, yesterday, 2026-01-31 or 2026-01-31T09:00"
        raise BridgeError(f"{flag} {text} is not a time, or could mean two. Try {examples}.")
    if days_later and _DATE.fullmatch(word):
        midnight = datetime.fromisoformat(word).replace(tzinfo=zone) + timedelta(days=days_later)
        return int(midnight.timestamp()) * SECOND
    return time_ns
