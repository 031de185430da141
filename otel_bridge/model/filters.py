"""The views and `import` share these filters. Each keeps or leaves out whole rounds."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Filters:
    """A round must pass every filter that is set. The beginning of an id is enough."""

    session: str = ""
    trace: str = ""  # in lower case
    project: str = ""
    agents: tuple[str, ...] = ()
    since_ns: int = 0  # Some of the round's work ended at this time or later.
    until_ns: int = 0  # The round began before this time.

    def __bool__(self) -> bool:
        return self != NO_FILTERS


NO_FILTERS = Filters()
