"""These recordings are the samples of claude-mpm for the contract test."""

from tests.contract.samples import Sample, line_by_line
from tests.support.places import RECORDINGS

FOLDER = RECORDINGS / "mpm-events"

SAMPLES = [
    Sample("with call ids", line_by_line(FOLDER / "v6.5.83-python.posts.jsonl"), ("echo hi", "a.txt")),
    Sample("without call ids", line_by_line(FOLDER / "v5.3.1-no-correlation.posts.jsonl"), ("echo hi", "a.txt")),
]
