"""These recordings are the samples of entity events for the contract test."""

from tests.contract.samples import Sample, line_by_line
from tests.support.places import RECORDINGS

FOLDER = RECORDINGS / "entity-events"
TWO_CALLS = (FOLDER / "p4_mixed.jsonl", FOLDER / "p9_tuple_output.jsonl")

SAMPLES = [Sample("two calls", line_by_line(*TWO_CALLS, time_key="timestamp"), ("@efb96db8",))]
