"""Connects the trackers that follow the streamed events of one run."""

from functools import partial

from otel_bridge.model.span import Outcome
from otel_bridge.sources.ag_ui.assembly.agno import AgnoTracker
from otel_bridge.sources.ag_ui.assembly.artifacts import ArtifactTracker
from otel_bridge.sources.ag_ui.assembly.calls import ToolCallTracker
from otel_bridge.sources.ag_ui.assembly.interrupts import InterruptTracker
from otel_bridge.sources.ag_ui.assembly.langgraph import LangGraphTracker
from otel_bridge.sources.ag_ui.assembly.messages import ASSISTANT, REASONING, MessageDraft, MessageTracker
from otel_bridge.sources.ag_ui.assembly.request import RunRequest
from otel_bridge.sources.ag_ui.assembly.state import SharedStateTracker
from otel_bridge.sources.ag_ui.assembly.steps import StepTracker
from otel_bridge.sources.ag_ui.assembly.threads import ConversationThread
from otel_bridge.sources.ag_ui.assembly.tokens import TokenTracker
from otel_bridge.sources.ag_ui.assembly.totals import RunTotals
from otel_bridge.sources.ag_ui.assembly.tree import EventTime, RunTree, SpanDraft


class RunTrackers:
    """Holds one tracker for each family of events. A tracker knows only those that are made before it."""

    def __init__(self, tree: RunTree, request: RunRequest, thread: ConversationThread) -> None:
        self.tree = tree
        self.totals = RunTotals(tree)
        self.tokens = TokenTracker(tree)
        self.artifacts = ArtifactTracker(tree)
        self.state = SharedStateTracker(request.state)
        self.steps = StepTracker(tree)
        self.calls = ToolCallTracker(tree, self.steps, self.totals)
        self.interrupts = InterruptTracker(tree, self.calls, thread.interrupts)
        self.graph = LangGraphTracker(tree, self.steps, self.calls, self.tokens)
        self.agno = AgnoTracker(tree, self.steps, self.calls, self.tokens)
        # A method of this class would make a circle of references, which keeps a run in memory.
        find_model_call = partial(_find_model_call, self.graph, self.agno)
        self.text = MessageTracker(tree, self.steps, self.totals, ASSISTANT, find_model_call)
        self.reasoning = MessageTracker(tree, self.steps, self.totals, REASONING, find_model_call)
        # Each agent sends chunk events for one message or call at a time.
        self.chunked_by_subagent: dict[str, SpanDraft] = {}

    def finish_message(self, message: MessageDraft, outcome: Outcome, end: EventTime | None = None) -> None:
        """End a message of text or reasoning, through the tracker that opened it."""
        tracker = self.reasoning if message.subject == REASONING else self.text
        tracker.finish(message, outcome, end)


def _find_model_call(graph: LangGraphTracker, agno: AgnoTracker, message_id: str, subagent_id: str) -> SpanDraft | None:
    return graph.find_model_call(message_id, subagent_id) or agno.find_model_call()
