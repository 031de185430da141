"""Attribute names of claude-mpm events and round logs."""

# claude-mpm, as its hooks state them
OPERATION_TYPE = "otel_bridge.tool.operation_type"
SECURITY_RISK = "otel_bridge.tool.security_risk"
OUTPUT_SIZE = "otel_bridge.tool.output_size"
RESPONSE_LENGTH = "otel_bridge.response.length"

# Round logs
CLAIMED_ROUND = "otel_bridge.round.claimed"
FIRST_CHUNK_IS_LOWER_BOUND = "otel_bridge.time_to_first_chunk_is_lower_bound"
PROCESS_ID = "process.pid"
