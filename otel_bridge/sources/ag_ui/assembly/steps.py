"""Tracks steps and subagents, which are the parents of a run's other spans."""

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import identifier, label, mapping, text
from otel_bridge.model import names
from otel_bridge.model.findings import Rule
from otel_bridge.model.span import Kind, Outcome
from otel_bridge.sources.ag_ui.assembly.events import subagent_id_of
from otel_bridge.sources.ag_ui.assembly.payloads import error_text
from otel_bridge.sources.ag_ui.assembly.tree import RunTree, SpanDraft


class StepTracker:
    """Makes the spans of steps and subagents, and chooses the parent of every other span.

    In the protocol a step has no id and no parent, and steps may overlap. So they stand side by side under their agent.
    """

    def __init__(self, tree: RunTree) -> None:
        # Once LangGraph's RAW events give the steps, STEP events are only checked and make no spans.
        self.are_from_graph = False
        self._tree = tree
        self._announced: dict[tuple[str, str], SpanDraft | None] = {}  # The key is a subagent's id and a step's name.
        self._open_steps: dict[str, dict[SpanDraft, None]] = {}  # Each subagent has a set, with the oldest first.
        self._subagents: dict[str, SpanDraft] = {}

    def subagent(self, subagent_id: str) -> SpanDraft | None:
        """Return the draft of a subagent, and open one if it was never announced. The main agent has none."""
        if not subagent_id:
            return None
        subagent = self._subagents.get(subagent_id)
        if subagent is None:
            subagent = SpanDraft(Kind.AGENT, "", subagent_id, is_inferred=True)
            subagent.attributes[names.AGENT_ID] = subagent_id
            self._tree.open(subagent, self._subagents, subagent_id)
        return subagent

    def note_activity(self, subagent_id: str) -> None:
        """Extend an unannounced subagent to the current event, so that it lasts from its first event to its last."""
        subagent = self.subagent(subagent_id)
        if subagent is not None and subagent.is_inferred:
            if not subagent.is_open:
                self._tree.reopen(subagent)
            self._tree.finish(subagent)

    def current_step(self, subagent_id: str) -> SpanDraft | None:
        """Return the agent's step that began last and is still open."""
        steps = self._open_steps.get(subagent_id)
        while steps:
            step = next(reversed(steps))
            if step.is_open:
                return step
            del steps[step]  # The tree ended it, at the end of the run or at the limit of open spans.
        return None

    def current_parent(self, subagent_id: str) -> SpanDraft | None:
        """Return the parent for work that begins now: the agent's current step, or else the agent itself."""
        return self.current_step(subagent_id) or self.subagent(subagent_id)

    def assign_parent(self, draft: SpanDraft) -> None:
        """Put a draft under the current parent. That is a guess if another step could be its parent as well."""
        step = self.current_step(draft.subagent_id)
        draft.move_under(step or self.subagent(draft.subagent_id))
        draft.set_guessed(step is not None and self._overlaps_another(step))

    def open_step(self, name: str, subagent_id: str, parent: SpanDraft | None) -> SpanDraft:
        step = self._tree.open(SpanDraft(Kind.STEP, name, subagent_id, parent))
        step.set_attributes({names.STEP_NAME: name})
        self._open_steps.setdefault(subagent_id, {})[step] = None
        return step

    def finish_step(self, step: SpanDraft, outcome: Outcome = Outcome.OK) -> None:
        self._tree.finish(step, outcome)
        steps = self._open_steps.get(step.subagent_id, {})
        steps.pop(step, None)
        if not steps:
            self._open_steps.pop(step.subagent_id, None)

    def hand_over_to_graph(self) -> None:
        """End the steps that STEP events opened, since LangGraph's nodes take their place from now on."""
        self.are_from_graph = True
        for key, step in self._announced.items():
            if step is not None:
                self._announced[key] = None
                step.is_discarded = step.is_open and not step.has_children
                self.finish_step(step)

    def on_step_started(self, event: Record) -> None:
        subagent_id = subagent_id_of(event)
        name = identifier(event, "stepName", "name")
        if (subagent_id, name) in self._announced:
            self._tree.report(Rule.DUPLICATE, f"step {name} starts while it is open")
        elif self.are_from_graph:
            self._announced[subagent_id, name] = None
        else:
            self._announced[subagent_id, name] = self.open_step(name, subagent_id, self.subagent(subagent_id))

    def on_step_finished(self, event: Record) -> None:
        subagent_id = subagent_id_of(event)
        name = identifier(event, "stepName", "name")
        if (subagent_id, name) in self._announced:
            if step := self._announced.pop((subagent_id, name)):
                self.finish_step(step)
            return
        self._tree.report(Rule.END_WITHOUT_START, f"step {name} finishes but is not open")
        if not self.are_from_graph:
            step = self.open_step(name, subagent_id, self.subagent(subagent_id))
            step.start = step.start.as_unknown()
            self.finish_step(step)

    def on_subagent_started(self, event: Record, call: SpanDraft | None) -> None:
        """Open a subagent. `call` is the tool call that started it, if the event names one."""
        subagent_id = subagent_id_of(event)
        earlier = self._subagents.get(subagent_id)
        if earlier is not None and earlier.is_open:
            self._tree.report(Rule.DUPLICATE, f"subagent {subagent_id} starts while it is open")
            return
        name = text(event, "name")
        parent = call or self.current_parent(identifier(event, "parentSubagentRunId"))
        subagent = self._tree.open(SpanDraft(Kind.AGENT, name, subagent_id, parent), self._subagents, subagent_id)
        subagent.set_attributes({names.AGENT_ID: subagent_id, names.AGENT_NAME: name})
        if self._tree.keeps_text:
            subagent.summary = text(event, "description")

    def on_subagent_finished(self, event: Record) -> None:
        is_suspended = mapping(event, "outcome").get("type") == "suspended"
        self._end_subagent(event, Outcome.SUSPENDED if is_suspended else Outcome.OK)

    def on_subagent_error(self, event: Record) -> None:
        if subagent := self._end_subagent(event, Outcome.ERROR):
            subagent.error_type = label(event, "code")
            subagent.error = error_text(event)

    def _overlaps_another(self, step: SpanDraft) -> bool:
        """Tell whether the same agent has another step open, apart from this step's parent."""
        return any(other not in (step, step.parent) for other in self._open_steps[step.subagent_id])

    def _end_subagent(self, event: Record, outcome: Outcome) -> SpanDraft | None:
        """End a subagent and the steps that it left open."""
        subagent_id = subagent_id_of(event)
        subagent = self._subagents.get(subagent_id)
        if subagent is None or subagent.is_inferred:
            self._tree.report(Rule.END_WITHOUT_START, f"subagent {subagent_id} ends but never started")
        if subagent is not None:
            self._tree.finish(subagent)
            # It may have ended before. The later outcome wins, unless the earlier one was a failure.
            if subagent.outcome is not Outcome.ERROR:
                subagent.outcome = outcome
        if subagent_id:
            step_outcome = Outcome.INTERRUPTED if outcome is Outcome.ERROR else outcome
            for step in list(self._open_steps.get(subagent_id, ())):
                self.finish_step(step, step_outcome)
        return subagent
