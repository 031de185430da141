"""The span builder makes the spans of a coding agent, so that every agent gets the same trace model.

A source decides what only its format knows: where a round ends, which result belongs to which call, and which call
started a subagent. It also derives the ids. The builder does the rest: span names, session attributes, turn numbers,
links, cost, totals and content. It reads no file and no clock.

    builder = SpanBuilder("my-agent", session_id, out, options)
    run = builder.open_round(trace_id, span_id, start_ns)
    run.attributes.update(builder.projects.attributes(cwd, branch))
    run.add_prompt("Fix the tests", start_ns)
    run.add_model_call(ModelCall(chat_id, start_ns, answered_ns, provider="openai", request_model="gpt-5", usage=usage))
    run.add_tool_call(ToolExecution(call_id, answered_ns, end_ns, name="shell", arguments={"command": "pytest"}))
    run.finish(end_ns)

Theory of operation
-------------------

There is one `SpanBuilder` for each session, and it makes two sorts of span.

An **operation** is over by the time the builder hears of it: a `ModelCall`, a `ToolExecution` with its
`PermissionWait`, a `Compaction`, or a plain `Operation`. The source fills in the record and adds it to a run, which
makes the span at once.

An **`AgentRun`** stays open and gathers operations: a round, a warm-up, or one run of a subagent. Its own span is made
last, by `finish`, since it carries the totals. A run has two states that change independently, and only forwards:

    open ------ finish ------------------> closed
    unplaced -- place_under, place_alone -> placed

* A closed run makes no second span. It still takes late operations, which become its children but are missing from
  its totals. `SpanBuilder.closed_run` brings one back from its ids, after a restart.
* Rounds and warm-ups are placed from the start. A subagent is not, because its work can be read before the call that
  started it. It holds its spans back until it, and every subagent above it, is placed. So a source must place each
  subagent, before or after `finish`: under its call, under a round as a guess, or alone in a trace of its own.

`open_round` numbers the round and links it to the one before. It does not finish that one, since rounds can overlap.

A model call is priced from `Options.price_list`. A source whose agent states a cost passes it as `stated_cost`, which
serves where no table knows the model.

A model call gets the project of its round, so a source names that before it adds the first call.

A model call counts towards the totals of the run to which it is added. A source calls `include_totals_of` for a
subagent that its caller waited for. One in the background can outlive the round, and so keeps its totals to itself.

Times and outcomes are the source's claims. Each operation says how its times are known (`Timing`), and whether its
parent or its pairing is a guess. The builder only makes sure that no span ends before it starts.

Most agents do not record how long a call waited for a person. A source then fills in `WaitClues`, and calls
`add_inferred_wait`. waits.py has the rules.

The builder also derives why work was slow or expensive. cache_breaks.py compares each model call with the one before,
and repeats.py does so for tool calls. For that, a source states each tool call's `Effect`.

Text is kept only as far as the content level needs it. `keeps_summaries` and `keeps_content` let a source skip the work
of extracting it. Masking comes later, in the pipeline.

Every method that makes a span returns it. The source may add to that span until it returns to its own caller, which is
when the output is taken.
"""

from otel_bridge.assembly.builder.effects import Effect, effect_of_command
from otel_bridge.assembly.builder.operations import (
    INTERRUPTED,
    SUCCESS,
    UNFINISHED,
    Compaction,
    EndStatus,
    ModelCall,
    Operation,
    PermissionWait,
    ToolExecution,
    reasoning_part,
    text_part,
    tool_call_part,
)
from otel_bridge.assembly.builder.runs import AgentRun, Anchor
from otel_bridge.assembly.builder.span_builder import SpanBuilder, new_owners
from otel_bridge.assembly.builder.waits import ToolNature, WaitClues, add_inferred_wait

__all__ = [
    "INTERRUPTED",
    "SUCCESS",
    "UNFINISHED",
    "AgentRun",
    "Anchor",
    "Compaction",
    "Effect",
    "EndStatus",
    "ModelCall",
    "Operation",
    "PermissionWait",
    "SpanBuilder",
    "ToolExecution",
    "ToolNature",
    "WaitClues",
    "add_inferred_wait",
    "effect_of_command",
    "new_owners",
    "reasoning_part",
    "text_part",
    "tool_call_part",
]
