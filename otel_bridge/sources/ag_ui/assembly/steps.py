"""Steps and subagents: what the other spans of a run go under."""

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import identifier, mapping, text
from otel_bridge.model import names
from otel_bridge.model.findings import Rule
from otel_bridge.model.limits import MAX_OPEN_CALLS
from otel_bridge.model.span import GUESS, Kind, Outcome
from otel_bridge.sources.ag_ui.assembly.events import label
from otel_bridge.sources.ag_ui.assembly.payloads import error_text
from otel_bridge.sources.ag_ui.assembly.tree import Item, Moment, Tree


def subagent_id_of(event: Record) -> str:
    return identifier(event, "subagentRunId") if "subagentRunId" in event else ""


class Steps:
    """A step has no id and no parent, and steps may overlap. So they stand side by side under their agent."""

    def __init__(self, tree: Tree) -> None:
        self.are_from_graph = False  # LangGraph's RAW events give the steps, and STEP events are only checked
        self._tree = tree
        self._announced: dict[tuple[str, str], Item | None] = {}  # by lane and name
        self._open: dict[str, dict[Item, None]] = {}  # by lane, oldest first
        self._agents: dict[str, Item] = {}

    def agent(self, lane: str) -> Item | None:
        """A subagent may appear unannounced. It then lasts from its first event to its last."""
        if not lane:
            return None
        if (agent := self._agents.get(lane)) is None:
            agent = self._tree.open(Item(Kind.AGENT, "", lane, is_inferred=True), self._agents, lane)
            agent.attributes[names.AGENT_ID] = lane
        return agent

    def note_activity(self, lane: str) -> None:
        agent = self.agent(lane)
        if agent is not None and agent.is_inferred:
            if agent.end is not None:
                self._tree.reopen(agent)
            self._tree.finish(agent)

    def current(self, lane: str) -> Item | None:
        """The step that began last and is still open."""
        steps = self._open.get(lane)
        while steps:
            if (step := next(reversed(steps))).end is None:
                return step
            del steps[step]
        return None

    def location(self, item: Item) -> None:
        step = self.current(item.lane)
        item.move(step or self.agent(item.lane))
        item.attributes.pop(names.MATCH, None)
        if step is not None and any(other not in (step, step.parent) for other in self._open[item.lane]):
            item.attributes[names.MATCH] = GUESS

    def open(self, name: str, lane: str, parent: Item | None) -> Item:
        step = self._tree.open(Item(Kind.STEP, name, lane, parent))
        step.set({names.STEP_NAME: name})
        steps = self._open.setdefault(lane, {})
        steps[step] = None
        if len(steps) > MAX_OPEN_CALLS:
            del steps[next(iter(steps))]
        return step

    def finish(self, step: Item, outcome: Outcome = Outcome.OK) -> None:
        self._tree.finish(step, outcome)
        steps = self._open.get(step.lane, {})
        steps.pop(step, None)
        if not steps:
            self._open.pop(step.lane, None)

    def hand_over_to_graph(self) -> None:
        self.are_from_graph = True
        for key, step in self._announced.items():
            if step is not None:
                self._announced[key] = None
                step.is_silent = step.end is None and not step.is_parent
                self.finish(step)

    def on_step_started(self, event: Record) -> None:
        key = lane, name = subagent_id_of(event), identifier(event, "stepName", "name")
        if key in self._announced:
            self._tree.report(Rule.DUPLICATE, f"step {name} starts while it is open")
            return
        if len(self._announced) > MAX_OPEN_CALLS:
            del self._announced[next(iter(self._announced))]
        self._announced[key] = None if self.are_from_graph else self.open(name, lane, self.agent(lane))

    def on_step_finished(self, event: Record) -> None:
        key = lane, name = subagent_id_of(event), identifier(event, "stepName", "name")
        if key in self._announced:
            step = self._announced.pop(key)
        else:
            self._tree.report(Rule.END_WITHOUT_START, f"step {name} finishes but is not open")
            step = None if self.are_from_graph else self.open(name, lane, self.agent(lane))
            if step is not None:
                step.start = Moment(step.start.ns, False)
        if step is not None:
            self.finish(step)

    def on_subagent_started(self, event: Record, call: Item | None) -> None:
        lane = subagent_id_of(event)
        known = self._agents.get(lane)
        if known is not None and known.end is None:
            self._tree.report(Rule.DUPLICATE, f"subagent {lane} starts while it is open")
            return
        name = text(event, "name")
        outer = identifier(event, "parentSubagentRunId")
        agent = Item(Kind.AGENT, name, lane, call or self.current(outer) or self.agent(outer))
        self._tree.open(agent, self._agents, lane).set({names.AGENT_ID: lane, names.AGENT_NAME: name})
        if self._tree.keeps_text:
            agent.summary = text(event, "description")

    def on_subagent_finished(self, event: Record) -> None:
        is_suspended = mapping(event, "outcome").get("type") == "suspended"
        self._end_agent(event, Outcome.SUSPENDED if is_suspended else Outcome.OK)

    def on_subagent_error(self, event: Record) -> None:
        if agent := self._end_agent(event, Outcome.ERROR):
            agent.error_type = label(event, "code")
            agent.error = error_text(event)

    def _end_agent(self, event: Record, outcome: Outcome) -> Item | None:
        agent = self._agents.get(lane := subagent_id_of(event))
        if agent is None or agent.is_inferred:
            self._tree.report(Rule.END_WITHOUT_START, f"subagent {lane} ends but never started")
        if agent is not None:
            self._tree.finish(agent)
            if agent.outcome is not Outcome.ERROR:
                agent.outcome = outcome
        for step in list(self._open.get(lane, ())) if lane else ():
            self.finish(step, Outcome.INTERRUPTED if outcome is Outcome.ERROR else outcome)
        return agent
