"""This module finds the call or the round that set off each run of one of the user's own hooks."""

from itertools import groupby

from otel_bridge.assembly.builder import AgentRun, Anchor
from otel_bridge.assembly.wrapped_hooks import HookInvocation, add_hook_span, finish_blocked_round
from otel_bridge.model.times import SECOND
from otel_bridge.sources.gemini_cli.assembly.hook_events import CallKey, HookEvent
from otel_bridge.sources.gemini_cli.assembly.scope import SETTLE_TIME, SessionScope

# A compaction can come between a prompt's hook and the prompt's record, and takes two long requests.
_PROMPT_TIMEOUT = 600 * SECOND

_Run = tuple[HookEvent, HookInvocation]


class HookRuns:
    """Holds the runs of the user's hooks until the records of their parents have been read."""

    def __init__(self, scope: SessionScope) -> None:
        self._scope = scope
        self._of_calls: list[_Run] = []
        self._others: list[_Run] = []
        self._placed_prompt_ns = 0

    @property
    def deadline_ns(self) -> int | None:
        """Return when `place_all` is due. The runs of one event can end apart, so they wait for each other."""
        if not self._others:
            return None
        last_end_ns = max(hook.run.end_ns for _, hook in self._others)
        prompt_runs = [hook.run for event, hook in self._others if self._is_of_next_prompt(event)]
        awaits_prompt = bool(prompt_runs) and not any(run.refuses for run in prompt_runs)
        return last_end_ns + (_PROMPT_TIMEOUT if awaits_prompt else SETTLE_TIME)

    @property
    def has_runs_of_calls(self) -> bool:
        return bool(self._of_calls)

    def add(self, event: HookEvent, hook: HookInvocation) -> None:
        runs = self._others if event.call is None else self._of_calls
        runs.append((event, hook))

    def place_under_call(self, call: Anchor, key: CallKey, earliest_ns: int, latest_ns: int) -> None:
        """Make the spans of a call's hooks. Of several calls with the same input, each gets one run of each hook."""
        placed = set()
        for event, hook in list(self._of_calls):
            identity = (event.name, hook.run.name)
            if event.call == key and earliest_ns <= event.time_ns <= latest_ns and identity not in placed:
                placed.add(identity)
                self._of_calls.remove((event, hook))
                add_hook_span(call, hook)

    def begin_round(self, start_ns: int, last_round: AgentRun | None) -> bool:
        """Place the runs from before a new round. Return whether a hook has refused the round's prompt."""
        earlier = [run for run in self._others if run[0].time_ns < start_ns]
        self._others = [run for run in self._others if run[0].time_ns >= start_ns]
        self._place(earlier, last_round)
        self.give_up_calls(last_round, start_ns)
        self._placed_prompt_ns = start_ns
        return any(event.name == "BeforeAgent" and hook.run.refuses for event, hook in self._others)

    def place_all(self, last_round: AgentRun | None) -> None:
        """Make the spans of the runs that are about no call."""
        runs = self._others
        self._others = []
        self._place(runs, last_round)

    def give_up_calls(self, last_round: AgentRun | None, before_ns: int) -> None:
        """Put the runs whose call was never recorded under the round, as a guess."""
        runs = [run for run in self._of_calls if run[0].time_ns < before_ns]
        self._of_calls = [run for run in self._of_calls if run[0].time_ns >= before_ns]
        self._place(runs, last_round)

    def _is_of_next_prompt(self, event: HookEvent) -> bool:
        return event.name == "BeforeAgent" and event.time_ns != self._placed_prompt_ns

    def _place(self, runs: list[_Run], last_round: AgentRun | None) -> None:
        in_order = sorted(runs, key=lambda run: run[0].time_ns)
        for _, group in groupby(in_order, lambda run: (run[0].time_ns, run[0].name)):
            events, hooks = zip(*group, strict=True)
            event = events[0]
            if self._is_of_next_prompt(event) and any(hook.run.refuses for hook in hooks):
                self._add_blocked_round(event, hooks)
            elif last_round is None or event.name == "SessionStart":
                self._add_warmup(event, hooks)
            else:
                is_guess = event.call is not None or self._is_of_next_prompt(event)
                for hook in hooks:
                    add_hook_span(last_round.anchor, hook, is_guess=is_guess)

    def _add_blocked_round(self, event: HookEvent, hooks: tuple[HookInvocation, ...]) -> None:
        """Make the round of a blocked prompt. It leaves no record, so it is known only from the hook."""
        keys = ("blocked", str(event.time_ns))
        builder = self._scope.builder
        run = builder.open_round(self._scope.trace_id(*keys), self._scope.span_id(*keys), event.time_ns, is_turn=False)
        run.attributes.update(builder.projects.attributes(event.directory, None))
        *earlier, last = sorted(hooks, key=lambda hook: hook.run.end_ns)
        for hook in earlier:
            add_hook_span(run.anchor, hook)
        finish_blocked_round(run, event.prompt, last, event.prompt_length)

    def _add_warmup(self, event: HookEvent, hooks: tuple[HookInvocation, ...]) -> None:
        keys = ("warmup", event.name, str(event.time_ns))
        builder = self._scope.builder
        run = builder.open_warmup(self._scope.trace_id(*keys), self._scope.span_id(*keys), event.time_ns)
        run.attributes.update(builder.projects.attributes(event.directory, None))
        for hook in hooks:
            add_hook_span(run.anchor, hook)
        run.finish(run.end_ns)
