"""A report that has had some of its spans is saved here, so that a later command can go on with the rest.

The form is a pickle, since the statistics are many small classes that change with every new table. It is only ever a
cache. Loading makes nothing but this package's classes and plain containers, so it can run no other code.
"""

import io
import pickle
from datetime import tzinfo
from typing import Any

from otel_bridge.views.report.report import Report

_OWN_PACKAGE = f"{__package__}."
_PLAIN_DATA = {
    "array": ("array", "_array_reconstructor"),
    "builtins": ("dict", "float", "int", "list", "set"),
    "collections": ("Counter", "defaultdict"),
    "otel_bridge.model.span": ("Kind", "Outcome", "Timing"),
}


def save_report(report: Report) -> bytes:
    """Count what the report has had, and return its state. It must have had whole traces only."""
    report.seal()
    file = io.BytesIO()
    _Pickler(file, pickle.HIGHEST_PROTOCOL).dump(report)
    return file.getvalue()


def load_report(state: bytes, zone: tzinfo | None) -> Report | None:
    """Return the report that `save_report` was given, or None if the state is damaged. `zone` is that report's."""
    try:
        report = _Unpickler(state, zone).load()
    except Exception:  # The errors of unpickling are not a closed list.
        return None
    return report if isinstance(report, Report) else None


class _Pickler(pickle.Pickler):
    """Leaves the time zone out, since restoring one would call a function."""

    def reducer_override(self, value: Any) -> Any:
        return (tzinfo, ()) if isinstance(value, tzinfo) else NotImplemented


class _Unpickler(pickle.Unpickler):
    """Refuses every function, and every class that is neither ours nor plain data."""

    def __init__(self, state: bytes, zone: tzinfo | None) -> None:
        super().__init__(io.BytesIO(state))
        self._zone = zone

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("datetime", "tzinfo"):
            return lambda: self._zone
        if name in _PLAIN_DATA.get(module, ()):
            return super().find_class(module, name)
        if module.startswith(_OWN_PACKAGE) and module != __name__ and "." not in name:
            found = super().find_class(module, name)
            if isinstance(found, type) and found.__module__ == module:
                return found
        raise pickle.UnpicklingError(f"{module}.{name} has no place in a report")
