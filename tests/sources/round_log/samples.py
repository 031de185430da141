"""These recordings are the samples of round logs for the contract test."""

from tests.contract.samples import Sample, line_by_line
from tests.support.places import RECORDINGS

FOLDER = RECORDINGS / "round-log"

SAMPLES = [Sample("misaligned", line_by_line(FOLDER / "misaligned.jsonl"), ("Task 1.", "Task 2."))]
