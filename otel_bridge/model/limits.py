"""These are the bounds on input, each far above real use. docs/troubleshooting.md says what happens past each."""

from otel_bridge.model.times import HOUR

MAX_RECORD_BYTES = 32 * 1024 * 1024  # real lines reach 1 MB
MAX_NESTING = 200  # real records nest about 20 deep
MAX_OPEN_CALLS = 10_000  # a real response makes tens of calls at most
MAX_SPANS_PER_TRACE = 100_000  # real rounds reach 468
MAX_BODY_BYTES = 16 * 1024 * 1024  # for a request to one of our servers; real events reach 1 MB
MAX_VALUE_BYTES = 59_000  # Jaeger's Badger store rejects a span with a value above about 65,000
MAX_SUMMARY_CHARS = 200  # about two lines of a terminal

# This is not a bound, but the default of the setting `stall_ms`: a pause that a reader of streamed text notices.
DEFAULT_STALL_MS = 500
# A session with a tool call open may be waiting for a person. Real approvals have taken 22 hours.
LONGEST_OPEN_CALL_NS = 24 * HOUR
