"""A view sums up in one line what it left out of its input, so that the same warnings do not bury every answer."""

from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from otel_bridge.cli.input_files import warn_of_skipped_files
from otel_bridge.cli.messages import say, warn
from otel_bridge.files.discovery import InputFile
from otel_bridge.model.findings import Finding
from otel_bridge.settings.load import Settings
from otel_bridge.views.text import counted

if TYPE_CHECKING:
    from otel_bridge.assembly.assembler import Output
    from otel_bridge.extension.jobs import Job

_MOST_LOSSES_LISTED = 3
_MOST_TYPES_NAMED = 3
_LONGEST_TYPE = 40


class ViewWarnings:
    """Plans a view's jobs, and keeps count of what they leave out."""

    def __init__(self, arguments: Namespace, settings: Settings) -> None:
        self._arguments = arguments
        self._settings = settings
        self._losses: list[Finding] = []
        self._loss_count = 0
        self._skipped: Counter[str] = Counter()
        self._foreign: dict[str, None] = {}  # These two are ordered sets of labels.
        self._empty: dict[str, None] = {}

    def plan(self, files: Sequence[InputFile]) -> list["Job"]:
        """Return the jobs for these files."""
        from otel_bridge.reading.planning import plan

        planned = plan(files, self._arguments.format, self._settings.zone, self._arguments.mapping)
        self.note(planned.out)
        if self._arguments.paths and not planned.jobs:
            warn_of_skipped_files(planned)  # This is why the view is empty, so it is not routine.
        else:
            self._foreign |= dict.fromkeys(other.file.label for other in planned.foreign)
            self._empty |= dict.fromkeys(file.label for file in planned.empty)
        return planned.jobs

    def note(self, batch: "Output") -> None:
        """Count the findings that cost data, and the records of unknown types."""
        self._skipped.update(batch.skipped)
        losses = [finding for finding in batch.findings if finding.costs_data]
        self._loss_count += len(losses)
        self._losses += losses[: _MOST_LOSSES_LISTED - len(self._losses)]

    def sum_up(self) -> None:
        """Name the first damage in paths that the user gave, and put everything else into one line."""
        listed = self._losses if self._arguments.paths else []
        for finding in listed:
            warn(f"{finding.location}: {finding.message}")

        parts = []
        if unlisted := self._loss_count - len(listed):
            places = counted(unlisted, "more damaged place" if listed else "damaged place")
            parts.append(places if listed else f"{places} (such as {self._losses[0].location})")
        if self._foreign:
            parts.append(f"{counted(len(self._foreign), 'file')} in no known format")
        if self._empty:
            parts.append(counted(len(self._empty), "empty file"))
        if self._skipped:
            parts.append(f"{counted(self._skipped.total(), 'record')} of unknown type ({self._commonest_types()})")
        if parts:
            say(f"Skipped {', '.join(parts)}; `otel-bridge check` lists them.")

    def _commonest_types(self) -> str:
        names = [kind[:_LONGEST_TYPE] for kind, _ in self._skipped.most_common(_MOST_TYPES_NAMED)]
        return ", ".join(names) + (" and others" if len(self._skipped) > len(names) else "")
