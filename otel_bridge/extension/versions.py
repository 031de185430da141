"""These records say which versions of an agent are installed, and which hook events each version knows.

An event that an agent does not know is not harmless. Some versions ignore the whole file that names one, with the
user's permission rules in it.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

_VERSION = re.compile(r"(\d+)\.(\d+)\.(\d+)")


class Version(NamedTuple):
    """Holds the number of a release. Versions compare in the order of their release."""

    major: int
    minor: int
    patch: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}.{self.patch}"


class AgentProgram(NamedTuple):
    """Describes one installed copy of an agent."""

    location: str  # its path, or its command if it was not found
    version: Version | None  # None if it could not be learned


@dataclass(frozen=True, slots=True)
class Compatibility:
    """Says which versions of an agent can load our hooks."""

    oldest: Version  # `install` refuses anything older
    assumed: Version  # stands in for a version that cannot be learned, such as a colleague's
    # This has the first version that knows each event. An event that `oldest` knows need not be listed.
    event_since: Mapping[str, Version] = field(default_factory=dict)

    def unknown_events(self, version: Version) -> list[str]:
        """Return those of our events that this version does not know."""
        return [event for event, since in self.event_since.items() if version < since]


def parse_version(text: str) -> Version | None:
    """Return the first version in a text such as `agent-cli 1.2.3-beta`, or None if it has none."""
    match = _VERSION.search(text)
    if match is None:
        return None
    return Version(*map(int, match.groups()))
