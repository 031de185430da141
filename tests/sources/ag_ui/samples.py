"""These recordings are the samples of AG-UI for the contract test."""

from tests.contract.samples import Sample, line_by_line
from tests.support.places import RECORDINGS

FOLDER = RECORDINGS / "ag-ui"


def sample(case, *texts):
    requests = sorted((FOLDER / case).glob("*.request.json"))
    streams = sorted((FOLDER / case).glob("*.jsonl"))
    return Sample(case, line_by_line(*streams, beside=requests), texts)


SAMPLES = [sample("pydantic-multi-turn", "I am Sam", "It is noon."), sample("langgraph-subagent", "Find the time")]
