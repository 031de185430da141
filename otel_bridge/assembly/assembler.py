"""An assembler turns the records of one format into spans. This module says what it is given and gives back."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any, Protocol

from otel_bridge.assembly.projects import RepositoryFinder
from otel_bridge.model.findings import Finding, Location, Rule
from otel_bridge.model.limits import DEFAULT_STALL_MS
from otel_bridge.model.prices import PriceList
from otel_bridge.model.span import Span
from otel_bridge.model.times import parse_time
from otel_bridge.model.usage import Cost, Usage
from otel_bridge.privacy.level import Level

Record = dict[str, Any]

UNREADABLE_TIME = "the time is ambiguous or in an unknown form. Write it in ISO 8601, such as 2026-03-14T15:09:26Z"


@dataclass(frozen=True, slots=True)
class Options:
    """These are the settings that an assembler needs."""

    level: Level = Level.NONE  # lets a source skip text that the content policy would drop anyway
    summaries_since_ns: int = 0  # at the level `summary`, lets it skip those of older rounds, if no sink keeps them
    events_have_text: bool = True  # false if hook events were cut down to the level `none`, and give no summary
    zone: tzinfo | None = None  # for times that name no zone; None is this machine's
    stall_ms: float = DEFAULT_STALL_MS
    inherit_traceparent: bool = False
    find_repository: RepositoryFinder | None = None  # without it, projects are named from their paths alone
    checkpoints: bool = False  # whether a job that can go on from a checkpoint should give them
    checks: bool = False  # whether to look for faults that change no span, too
    for_views: bool = False  # whether a call that several tracers each recorded may be given out as one span
    prices: bool = True  # whether to price model calls; a model that is new to the price list takes 0.3 s
    price_list: PriceList = field(default_factory=PriceList)
    # This says whether the backend has had a span id, for work whose ids depend on which record came first.
    was_sent: Callable[[bytes], bool] | None = None

    def cost_of(self, usage: Usage, model: str, time_ns: int, provider: str = "") -> Cost | None:
        """Return what a call cost on its day, or None if its price is not known or not wanted."""
        if not (model and self.prices):
            return None
        return self.price_list.cost_of(usage, model, time_ns, provider)


@dataclass(slots=True)
class Output:
    """The output collects what assemblers produce, until whoever drives them takes it away."""

    spans: list[Span] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # records of unknown types, by type
    held: list[str] = field(default_factory=list)  # rounds that are still running, and were left out
    bytes_read: int = 0  # roughly, for a progress bar
    provisional: set[bytes] = field(default_factory=set)  # the ids of spans that only a preview has finished
    # Another reading of the same work would make spans with these ids, but it has gone out under others.
    superseded: list[bytes] = field(default_factory=list)
    # A job sets this and yields when it could go on from here. It returns what `Job.resumed` needs, or None.
    checkpoint: Callable[[], Record | None] | None = None

    def report(self, rule: Rule, location: Location, message: str) -> None:
        """Add a finding."""
        self.findings.append(Finding(rule, location, message))

    def report_if_unreadable_time(self, value: object, location: Location) -> None:
        """Report a time that a record spells out and that cannot be read. A missing time or a counter is no fault."""
        is_spelled_out = isinstance(value, str) and value != "" and not value.replace(".", "").isdecimal()
        if is_spelled_out and parse_time(value) is None:
            self.report(Rule.DAMAGED, location, UNREADABLE_TIME)

    def take(self) -> "Output":
        """Remove and return everything. The lists stay the same objects, so an assembler may hold on to them."""
        taken = Output(self.take_spans(), self.findings.copy(), self.skipped.copy(), self.held.copy(), self.bytes_read)
        taken.provisional = self.provisional
        self.provisional = set()
        taken.superseded = self.superseded
        self.superseded = []
        taken.checkpoint = self.checkpoint
        self.checkpoint = None
        self.findings.clear()
        self.skipped.clear()
        self.held.clear()
        self.bytes_read = 0
        return taken

    def take_spans(self) -> list[Span]:
        """Remove and return the spans alone."""
        spans = self.spans.copy()
        self.spans.clear()
        return spans


@dataclass(frozen=True, slots=True)
class FileInfo:
    """This is what an assembler, which opens no file itself, may know about the file that it is fed."""

    path: str
    modified_ns: int
    first: Record  # the record by which the file was recognised, without its lists
    companions: Mapping[str, Record] = field(default_factory=dict)  # those of `Source.companions` that exist, by name


class Assembler(Protocol):
    """An assembler gives out each span once, when nothing can change it any more, and every parent in the end."""

    def begin(self, file: FileInfo) -> None:
        """Note that the records that follow come from this file."""

    def feed(self, record: Record, location: Location) -> None:
        """Take the next record. Bad input becomes a finding, never an exception."""

    def advance(self, now_ns: int) -> Sequence[str]:
        """Finish what cannot go on any more at this time, and return a description of each round that still can."""

    def close(self) -> None:
        """Finish everything, since no more input will come."""
