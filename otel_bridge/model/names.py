"""This module spells every attribute name. docs/trace-model.md explains each, and a test keeps the two in step.

Names that begin with `otel_bridge.` or `agui.` are not in OpenTelemetry's semantic conventions. The standard names
stand here too, since the `gen_ai` constants of opentelemetry-semantic-conventions are frozen and lack the newer ones.
"""

# --- Any span ---

SERVICE_NAME = "service.name"
USER_NAME = "user.name"
HOST_NAME = "host.name"
SDK_NAME = "telemetry.sdk.name"
SDK_LANGUAGE = "telemetry.sdk.language"
KIND = "otel_bridge.kind"
OPERATION = "gen_ai.operation.name"
OUTCOME = "otel_bridge.outcome"
TIMING = "otel_bridge.timing"
MATCH = "otel_bridge.match"
SUMMARY = "otel_bridge.summary"
TRUNCATED = "otel_bridge.truncated"
LINK_REASON = "otel_bridge.link.reason"
SPANS_LEFT_OUT = "otel_bridge.spans_left_out"

# These are on the spans of other tracers.
TRACER = "otel_bridge.tracer"  # the name of the instrumentation scope
SPAN_KIND = "otel_bridge.span_kind"  # OpenTelemetry's SpanKind, unless that is INTERNAL
LAYERS = "otel_bridge.layers"  # only in the views: how many spans stood for this one call

# --- The resource of a job in CI, with REPOSITORY and BRANCH ---

PIPELINE_NAME = "cicd.pipeline.name"
PIPELINE_RUN_ID = "cicd.pipeline.run.id"
PIPELINE_RUN_URL = "cicd.pipeline.run.url.full"
TASK_NAME = "cicd.pipeline.task.name"
TASK_RUN_ID = "cicd.pipeline.task.run.id"
TASK_RUN_URL = "cicd.pipeline.task.run.url.full"
WORKER_NAME = "cicd.worker.name"
VCS_PROVIDER = "vcs.provider.name"
REPOSITORY_OWNER = "vcs.owner.name"
REPOSITORY_URL = "vcs.repository.url.full"
REF_TYPE = "vcs.ref.head.type"
REVISION = "vcs.ref.head.revision"
BASE_BRANCH = "vcs.ref.base.name"
CHANGE_ID = "vcs.change.id"

# --- Sessions, rounds and agents ---

SESSION_ID = "session.id"
CONVERSATION_ID = "gen_ai.conversation.id"
PROJECT = "otel_bridge.project"
REPOSITORY = "vcs.repository.name"
REPOSITORY_IS_GUESS = "otel_bridge.repository.is_guess"
BRANCH = "vcs.ref.head.name"
PROCESS_ID = "process.pid"
AGENT_NAME = "gen_ai.agent.name"
AGENT_VERSION = "otel_bridge.agent.version"
AGENT_ID = "otel_bridge.agent.id"
BACKGROUND = "otel_bridge.background"
TURN = "otel_bridge.turn"
TRIGGER = "otel_bridge.trigger"
COMMAND = "otel_bridge.command"
PROMPT_LENGTH = "otel_bridge.prompt.length"
RESPONSE_LENGTH = "otel_bridge.response.length"
CLAIMED_ROUND = "otel_bridge.round.claimed"  # the round that a round log states

# --- Model calls ---

PROVIDER = "gen_ai.provider.name"
REQUEST_MODEL = "gen_ai.request.model"
REQUEST_STREAM = "gen_ai.request.stream"
RESPONSE_MODEL = "gen_ai.response.model"
RESPONSE_ID = "gen_ai.response.id"
FINISH_REASONS = "gen_ai.response.finish_reasons"
INPUT_MESSAGES = "gen_ai.input.messages"
OUTPUT_MESSAGES = "gen_ai.output.messages"
HTTP_STATUS = "http.response.status_code"
PURPOSE = "otel_bridge.purpose"

# These describe the compaction of a conversation.
COMPACTED = "gen_ai.conversation.compacted"
TOKENS_BEFORE = "otel_bridge.compaction.tokens_before"
TOKENS_AFTER = "otel_bridge.compaction.tokens_after"

# --- Tokens and cost ---

# These are on the one span that made the call.
INPUT_TOKENS = "gen_ai.usage.input_tokens"
OUTPUT_TOKENS = "gen_ai.usage.output_tokens"
CACHE_READ_TOKENS = "gen_ai.usage.cache_read.input_tokens"
CACHE_CREATION_TOKENS = "gen_ai.usage.cache_creation.input_tokens"
CACHE_WRITE_TOKENS = "gen_ai.usage.cache_write.input_tokens"
REASONING_TOKENS = "gen_ai.usage.reasoning.output_tokens"
OUTPUT_IS_LOWER_BOUND = "otel_bridge.usage.output_is_lower_bound"
COST = "otel_bridge.cost_usd"
COST_SOURCE = "otel_bridge.cost_source"
COVERED_CALLS = "otel_bridge.remainder.covered_calls"  # calls without a price, whose cost a remainder includes

# These are on a model call that paid again for context which the call before it had cached.
CACHE_LOST_TOKENS = "otel_bridge.cache.lost_tokens"
CACHE_EXTRA_COST = "otel_bridge.cache.extra_cost_usd"
CACHE_BREAK_CAUSE = "otel_bridge.cache.break_cause"
CACHE_IDLE_MS = "otel_bridge.cache.idle_ms"

# These are the totals of a round or an agent.
TOTAL_INPUT_TOKENS = "otel_bridge.usage.input_tokens"
TOTAL_OUTPUT_TOKENS = "otel_bridge.usage.output_tokens"
TOTAL_CACHE_READ_TOKENS = "otel_bridge.usage.cache_read_tokens"
TOTAL_CACHE_WRITE_TOKENS = "otel_bridge.usage.cache_write_tokens"
TOTAL_COST = "otel_bridge.usage.cost_usd"
UNPRICED_CALLS = "otel_bridge.usage.unpriced_calls"
ESTIMATED_OUTPUT_TOKENS = "otel_bridge.estimate.output_tokens"  # characters / 4, only where no usage is stated

# --- Tool calls ---

TOOL_NAME = "gen_ai.tool.name"
TOOL_TYPE = "gen_ai.tool.type"
TOOL_CALL_ID = "gen_ai.tool.call.id"
TOOL_ARGUMENTS = "gen_ai.tool.call.arguments"
TOOL_RESULT = "gen_ai.tool.call.result"
SKILL_NAME = "gen_ai.skill.name"
MCP_METHOD = "mcp.method.name"
MCP_SERVER = "otel_bridge.mcp.server"
MCP_TOOL = "otel_bridge.mcp.tool"
EXECUTABLE = "process.executable.name"
EXIT_CODE = "process.exit.code"
EXECUTION_MS = "otel_bridge.tool.execution_ms"  # only where the execution itself was measured
ARGUMENTS_MS = "otel_bridge.tool.arguments_ms"  # the model writing the arguments, before the span starts
ATTEMPT = "otel_bridge.tool.attempt"  # 2 or more: the call before it, of the same tool, had failed
RESULT_BYTES = "otel_bridge.tool.result_bytes"
REPEAT_OF = "otel_bridge.tool.repeat_of"
SAME_RESULTS = "otel_bridge.tool.same_results"
FAILURES_IN_A_ROW = "otel_bridge.tool.failures_in_a_row"

# These repeat what claude-mpm's hooks state.
OPERATION_TYPE = "otel_bridge.tool.operation_type"
SECURITY_RISK = "otel_bridge.tool.security_risk"
OUTPUT_SIZE = "otel_bridge.tool.output_size"
CORRELATION_ID = "otel_bridge.correlation_id"

# These are the totals of a round.
TOOL_CALLS = "otel_bridge.tool.calls"
TOOL_TOTAL_MS = "otel_bridge.tool.total_ms"  # the sum over calls, so parallel calls count twice

# --- Hooks ---

HOOK_EVENT = "otel_bridge.hook.event"
HOOK_VERDICT = "otel_bridge.hook.verdict"

# --- Errors and retries ---

ERROR_TYPE = "error.type"
RETRIES = "otel_bridge.retries"  # of a model call; on an AG-UI run, how many tool calls were retried
RETRY_EVENT = "retry"  # a span event on a model call, for each request that failed
ERRORS = "otel_bridge.errors"  # failed tool calls, model calls and subagents, and the run's own failure
RECOVERY_MS = "otel_bridge.recovery_ms"  # first failure of a tool to its next success; on that call, summed on the run
EXCEPTION = "exception"  # a span event, with the next three
EXCEPTION_TYPE = "exception.type"
EXCEPTION_MESSAGE = "exception.message"
EXCEPTION_STACKTRACE = "exception.stacktrace"

# --- Function calls ---

CODE_FUNCTION = "code.function.name"
SIGNATURE = "otel_bridge.function.signature"
STRATEGY = "otel_bridge.function.strategy"
INPUT_PATTERN = "otel_bridge.function.input_pattern"
OUTPUT_PATTERN = "otel_bridge.function.output_pattern"
EXECUTION_ID = "otel_bridge.function.execution_id"
RESOLUTION_MS = "otel_bridge.function.resolution_ms"
FUNCTION_EXECUTION_MS = "otel_bridge.function.execution_ms"
UNPACKING_MS = "otel_bridge.function.unpacking_ms"

# These are content.
ARGUMENTS = "otel_bridge.function.arguments"
RESULT = "otel_bridge.function.result"
INPUTS = "otel_bridge.function.inputs"

# --- Entities ---

EVENT_ID = "otel_bridge.event.id"
ENTITY_ID = "otel_bridge.entity.id"
ENTITY_TYPE = "otel_bridge.entity.type"
INPUT_IDS = "otel_bridge.entity.input_ids"
INPUT_TYPES = "otel_bridge.entity.input_types"
OUTPUT_IDS = "otel_bridge.entity.output_ids"
OUTPUT_TYPES = "otel_bridge.entity.output_types"
CREATED_IDS = "otel_bridge.entity.created_ids"
MODIFIED_IDS = "otel_bridge.entity.modified_ids"
DETACHED_IDS = "otel_bridge.entity.detached_ids"
SIBLING_IDS = "otel_bridge.entity.sibling_ids"
CONFIG_IDS = "otel_bridge.entity.config_ids"

# --- Latency ---

# A time or a rate is absent, never zero, where the input has no real times.
TIME_TO_FIRST_CHUNK = "gen_ai.response.time_to_first_chunk"
FIRST_CHUNK_IS_LOWER_BOUND = "otel_bridge.time_to_first_chunk_is_lower_bound"

# These count from the start of a round.
TIME_TO_FIRST_EVENT_MS = "otel_bridge.time_to_first_event_ms"  # only where the time of the request is known
TIME_TO_FIRST_CONTENT_MS = "otel_bridge.time_to_first_content_ms"  # first text of the answer; on model calls too
TIME_TO_FIRST_TOOL_CALL_MS = "otel_bridge.time_to_first_tool_call_ms"
TIME_TO_COMPLETION_MS = "otel_bridge.time_to_completion_ms"  # absent from a run that never ended

# These say where the time of a round went. Overlaps count once, so they add up to its duration.
WAITING_MS = "otel_bridge.pipeline.waiting_ms"  # a person had been asked; absent if there was no such time
EXECUTING_MS = "otel_bridge.pipeline.executing_ms"  # a tool was running
STREAMING_MS = "otel_bridge.pipeline.streaming_ms"  # no tool was running, and the answer's text was arriving
DECIDING_MS = "otel_bridge.pipeline.deciding_ms"  # the rest: waiting for the model, reasoning, writing arguments

# --- Streams ---

# These are on a round, a message or a model call. A gap lies between two chunks of one message.
CHARACTERS = "otel_bridge.stream.characters"
CHUNKS = "otel_bridge.stream.chunks"
STREAM_MS = "otel_bridge.stream.duration_ms"  # the sum of the gaps
CHARACTERS_PER_SECOND = "otel_bridge.stream.characters_per_second"
TOKENS_PER_SECOND = "otel_bridge.stream.tokens_per_second"
TOKENS_ARE_ESTIMATED = "otel_bridge.stream.tokens_are_estimated"  # true: that rate rests on characters / 4
GAPS = "otel_bridge.stream.gaps"  # how many; the weight of the mean
GAP_MEAN_MS = "otel_bridge.stream.gap_mean_ms"
GAP_P50_MS = "otel_bridge.stream.gap_p50_ms"
GAP_P95_MS = "otel_bridge.stream.gap_p95_ms"
GAP_P99_MS = "otel_bridge.stream.gap_p99_ms"
STALLS = "otel_bridge.stream.stalls"  # gaps above the threshold
STALL_TOTAL_MS = "otel_bridge.stream.stall_total_ms"
STALL_EVENT = "stall"  # an event on the message or model call, at the start of each stall
STALL_MS = "otel_bridge.stream.stall_ms"  # on that event

# --- Interrupts and approvals ---

# The wait for a person is a span in the run that answers. It starts where the run that asked ended.
INTERRUPTS = "otel_bridge.interrupts"  # on a run: how often it asked a person
INTERRUPT_EVENT = "interrupt"  # a span event on that run, for each
APPROVAL_GRANTED = "otel_bridge.approval.granted"  # on a wait: true or false; absent if the answer says neither

# --- Artifacts ---

ARTIFACTS = "otel_bridge.artifact.count"
ARTIFACT_TYPES = "otel_bridge.artifact.types"  # a list, without repeats
ARTIFACT_BYTES = "otel_bridge.artifact.bytes"  # the sum of the sizes that are known; on the event, one size
ARTIFACT_EVENT = "artifact"  # a span event on the run, for each
ARTIFACT_TYPE = "otel_bridge.artifact.type"  # on that event

# --- The AG-UI protocol ---

# These are on a run. The first five are the names that the protocol's .NET SDK uses.
THREAD_ID = "agui.thread_id"
RUN_ID = "agui.run_id"
PARENT_RUN_ID = "agui.parent_run_id"
RUN_OUTCOME = "agui.run.outcome"  # success, interrupt, cancelled or error; absent from a run that never ended
EVENTS = "agui.events.count"
EVENTS_OF_TYPE = "agui.events.count."  # followed by the type in lower case: agui.events.count.tool_call_start
PROTOCOL_VERSION = "agui.protocol_version"
STATE_BYTES = "agui.state.bytes"  # the last snapshot, as compact JSON
STATE_CHANGES = "agui.state.changes"  # patch operations, and snapshots that differ from the one before; on steps too
HISTORY_MESSAGES = "agui.history.messages"  # in the thread when the run ended
HISTORY_GROWTH = "agui.history.growth"  # how many of them the run added

# These are on other spans.
MESSAGE_ID = "agui.message.id"
MESSAGE_ROLE = "agui.message.role"
STEP_NAME = "agui.step.name"
INTERRUPT_ID = "agui.interrupt.id"  # on a wait, and on the event
INTERRUPT_REASON = "agui.interrupt.reason"
INTERRUPT_FORM = "agui.interrupt.form"  # outcome, frontend_tool, on_interrupt or hitl_prompt
