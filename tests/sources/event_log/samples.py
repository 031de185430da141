"""This log is the sample of the plain shape for the contract test."""

from tests.contract.samples import Sample, line_by_line
from tests.support.places import RECORDINGS

FOLDER = RECORDINGS / "event-log"

SAMPLES = [Sample("plain", line_by_line(FOLDER / "plain.jsonl"), ("Plan a trip", "trams in Porto", "Take the tram."))]
