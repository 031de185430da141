"""The builder of a session opens its runs, and holds what they share."""

from collections.abc import Callable

from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.assembly.builder.cache_breaks import CacheWatch
from otel_bridge.assembly.builder.operations import (
    Compaction,
    EndStatus,
    ModelCall,
)
from otel_bridge.assembly.builder.runs import AgentRun, Anchor
from otel_bridge.assembly.projects import ProjectNamer
from otel_bridge.assembly.turns import previous_round
from otel_bridge.model import names
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import (
    Attributes,
    Kind,
    Link,
    Outcome,
    Span,
    Timing,
    base_attributes,
)
from otel_bridge.privacy.level import Level

# This many come from about 300 MB of transcript. Beyond that, repeated spans are dropped on their way out.
_SPAN_IDS_REMEMBERED = 50_000


def new_owners() -> Recent[bytes, str]:
    """Return an empty table of span ids and the sessions that own them, for builders to share."""
    return Recent(_SPAN_IDS_REMEMBERED)


class SpanBuilder:
    """A span builder makes the spans of one session, and appends them to `out`.

    `service` is the agent's name. Sessions that can hold copies of each other's history share `owners`, so that each
    piece of work becomes a span once. A source that resumes from saved state sets `turn` and `last_round`,
    and restores `cache`.
    """

    def __init__(
        self, service: str, session_id: str, out: Output, options: Options, owners: Recent[bytes, str] | None = None
    ) -> None:
        self.service = service
        self.session_id = session_id
        self.out = out
        self.options = options
        self.owners = new_owners() if owners is None else owners
        self.projects = ProjectNamer(options.find_repository)
        self.keeps_summaries = options.level is not Level.NONE
        self.keeps_content = options.level is Level.FULL
        self.turn: int | None = 0  # This is the number of the last round, or None if earlier rounds were skipped.
        self.last_round: AgentRun | None = None  # It may be open or closed.
        self.times_are_unknown = False  # While a source sets this, every span has the timing `unknown`.
        self.on_model_call: Callable[[AgentRun, ModelCall], None] | None = None  # It gets each call, with its cost.
        self.has_whole_results = True  # A source clears this while its results are cut or redacted.
        self.cache = CacheWatch()  # It watches the main conversation, which goes on from round to round.
        self._latest_round_ns = 0
        self._templates: dict[tuple[Kind, Outcome, Timing, str], Attributes] = {}

    def claim(self, span_id: bytes) -> bool:
        """Take a span id for this session. Return False if it was taken before, so that the work is a repeat."""
        return self.owners.claim(span_id, self.session_id) is None

    def has_claimed(self, span_id: bytes) -> bool:
        """Say whether this very session took the id, rather than one that shares history with it."""
        return self.owners.get(span_id) == self.session_id

    def open_round(
        self, trace_id: bytes, span_id: bytes, start_ns: int, trigger: str = "prompt", *, is_turn: bool = True
    ) -> AgentRun:
        """Open the next round, with its turn number and a link to the round before.

        A round that never reached the model, such as a blocked prompt, is no turn: it has no number and no links.
        """
        # The latest round decides, so that an old one which is read late takes no summaries from a recent one.
        if self.options.summaries_since_ns and start_ns > self._latest_round_ns:
            self._latest_round_ns = start_ns
            self.keeps_summaries = start_ns >= self.options.summaries_since_ns

        run = AgentRun(self, Kind.ROUND, span_id, start_ns, trace_id, end_ns=start_ns, agent_name=self.service)
        run.attributes[names.TRIGGER] = trigger
        if is_turn:
            run.links = self._links_to_last_round()
            self.last_round = run
            if self.turn is not None:
                self.turn += 1
                run.attributes[names.TURN] = self.turn
        return run

    def open_warmup(self, trace_id: bytes, span_id: bytes, start_ns: int) -> AgentRun:
        """Open a trace for the work that an agent does before its first prompt."""
        return AgentRun(self, Kind.WARMUP, span_id, start_ns, trace_id, end_ns=start_ns)

    def open_subagent(self, span_id: bytes, start_ns: int, agent_name: str = "") -> AgentRun:
        """Open a run of a subagent. It holds its spans back until `place_under` or `place_alone` is called."""
        return AgentRun(self, Kind.AGENT, span_id, start_ns, end_ns=start_ns, agent_name=agent_name)

    def add_compaction_between_rounds(self, trace_id: bytes, compaction: Compaction) -> Span:
        """Make a trace of a compaction that belongs neither to the last round nor to the next."""
        root = AgentRun(self, Kind.COMPACTION, b"", compaction.start_ns, trace_id)
        span = root.add_compaction(compaction)
        root.totals.describe(span.attributes)
        span.links = self._links_to_last_round()
        return span

    def closed_run(self, trace_id: bytes, span_id: bytes, kind: Kind = Kind.ROUND) -> AgentRun:
        """Return a stand-in for a run whose span has gone out, so that late work can join it."""
        return AgentRun(self, kind, span_id, 0, trace_id, closed=True)

    def restore_anchor(self, saved: str) -> Anchor:
        """Return the anchor that `Anchor.save` wrote. Its run is closed."""
        trace_id, span_id = saved.split("-")
        return self.closed_run(bytes.fromhex(trace_id), bytes.fromhex(span_id)).anchor

    def attributes(self, kind: Kind, status: EndStatus, timing: Timing) -> Attributes:
        """Return a new dict of the attributes that every span of this session carries."""
        if self.times_are_unknown:
            timing = Timing.UNKNOWN
        key = (kind, status.outcome, timing, status.error_type)
        template = self._templates.get(key)
        if template is None:
            template = base_attributes(kind, status.outcome, timing, status.error_type)
            if self.session_id:
                template[names.CONVERSATION_ID] = self.session_id
                template[names.SESSION_ID] = self.session_id
            self._templates[key] = template
        return template.copy()

    def _links_to_last_round(self) -> list[Link]:
        if self.last_round is None:
            return []
        return [previous_round(self.last_round.trace_id, self.last_round.span_id)]
