"""A span keeps the ids that a release gave it, or the next import would send a user's whole history again.

`released-ids.txt` has the trace id, span id and name of each span in some recordings. Never regenerate it.
"""

from pathlib import Path

import pytest

from tests.support.places import RECORDINGS
from tests.support.running import convert


def read_released_ids():
    by_recording = {}
    for line in Path(__file__).with_name("released-ids.txt").read_text().splitlines():
        if line.startswith("["):
            spans = by_recording.setdefault(line.strip("[]"), set())
        else:
            spans.add(line)
    return by_recording


RELEASED = read_released_ids()


@pytest.mark.parametrize("recording", RELEASED)
def test_spans_keep_their_released_ids(recording):
    exported = {f"{span.trace} {span.id} {span.name}" for span in convert(RECORDINGS / recording)}
    assert RELEASED[recording]
    assert RELEASED[recording] - exported == set()
