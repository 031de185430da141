"""A grouping says to which group a span belongs: by a fact of its round, such as the week, or by any attribute."""

from collections.abc import Sequence
from datetime import date, tzinfo
from difflib import get_close_matches

from otel_bridge.model import names
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.span import Span, Value
from otel_bridge.model.times import to_datetime
from otel_bridge.views.report.table import Group

PERIODS = ("day", "week", "month")
GROUPINGS = ("agent", "project", "session", *PERIODS, "input")
# In a comparison, one of these two is the first value of every group.
BEFORE = "before"
NOW = "now"
# People try these words, which are not in the names of the attributes that they mean.
_ATTRIBUTES_BY_WORD = {"branch": names.BRANCH, "subagent": names.AGENT_NAME, "program": names.EXECUTABLE}


class Grouping:
    """Finds the values of the `--by` options. A name that is not among `GROUPINGS` is that of an attribute.

    With `compared_from_ns`, rounds that ended before that time are kept apart from the others.
    """

    def __init__(self, by: Sequence[str] = (), zone: tzinfo | None = None, compared_from_ns: int = 0) -> None:
        self.by = by
        self.input = ""
        self._zone = zone
        self._compared_from_ns = compared_from_ns
        offset = 1 if compared_from_ns else 0
        self._attributes = {offset + index: name for index, name in enumerate(by) if name not in GROUPINGS}
        self._names_seen: set[str] = set()

    @property
    def has_attributes(self) -> bool:
        """This is true if the spans of one round can belong to different groups."""
        return bool(self._attributes)

    def of_root(self, root: Span, agent: str, project: str) -> Group:
        """Return the group that a root hands down to its spans."""
        values = {"agent": agent, "project": project, "session": root.session, "input": self.input}
        if root.timed and not set(self.by).isdisjoint(PERIODS):
            values |= _periods_of(to_datetime(root.start_ns).astimezone(self._zone).date())
        group = tuple(values.get(name, "") for name in self.by)
        if self._compared_from_ns:
            group = (BEFORE if root.end_ns < self._compared_from_ns else NOW, *group)
        return self.of_span(root, group)

    def of_span(self, span: Span, inherited: Group) -> Group:
        """Return a span's group. Its own attribute wins over that of a span above it, and that over its resource's."""
        if not self._attributes:
            return inherited

        resource = {names.SERVICE_NAME: span.service, **dict(span.resource)}
        self._names_seen.update(span.attributes, resource)
        group = list(inherited)
        for index, name in self._attributes.items():
            if name in span.attributes:
                group[index] = _as_text(span.attributes[name])
            elif name in resource and not group[index]:
                group[index] = _as_text(resource[name])
        return tuple(group)

    def check_attributes(self) -> None:
        """Raise BridgeError if there were spans, and none had one of the attributes. It was probably mistyped."""
        for name in self._attributes.values():
            if not self._names_seen or name in self._names_seen:
                continue
            known = sorted(self._names_seen)
            similar = [each for each in known if name.lower() in each.lower().split(".")]
            if name in _ATTRIBUTES_BY_WORD and _ATTRIBUTES_BY_WORD[name] in known:
                similar = [_ATTRIBUTES_BY_WORD[name]]
            similar = similar[:3] or get_close_matches(name, [*GROUPINGS, *known])
            advice = f"Did you mean {' or '.join(similar)}?" if similar else "`show --json` lists those of a round."
            raise BridgeError(f"--by {name}: no span or resource has this attribute. {advice}")


def _periods_of(day: date) -> dict[str, str]:
    year, week, _ = day.isocalendar()
    return {"day": day.isoformat(), "week": f"{year}-W{week:02}", "month": f"{day:%Y-%m}"}


def _as_text(value: Value) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value))
    return str(value)
