"""These recordings are the samples of entity events for the contract test."""

from tests.contract.samples import Sample, line_by_line
from tests.support.places import RECORDINGS

FOLDER = RECORDINGS / "entity-events"

SAMPLES = [
    Sample("two calls", line_by_line(FOLDER / "p4_mixed.jsonl", FOLDER / "p9_tuple_output.jsonl"), ("@efb96db8",))
]
