"""These recordings are the samples of entity events for the contract test."""

from tests.contract.samples import Sample, line_by_line
from tests.support.places import RECORDINGS

FOLDER = RECORDINGS / "entity-events"

SAMPLES = [Sample("failure", line_by_line(FOLDER / "extra_registry_only_raises_objects.jsonl"), ("scale offline",))]
