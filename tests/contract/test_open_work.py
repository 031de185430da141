"""For every agent that is traced live, the views can tell from its journal what a session is doing."""

import json

import pytest

from otel_bridge.archive.chunks import decode_chunk
from otel_bridge.model import names
from otel_bridge.settings.load import load_settings
from otel_bridge.sources import registry
from otel_bridge.views.sessions.activity import activity_of
from otel_bridge.views.traces import Trace
from otel_bridge.worker.preview import open_work
from tests.contract.samples import samples_of
from tests.support.live import Installed, Stepped
from tests.support.running import cli

DAY = 86_400


def rounds_in(folder):
    """Return the turn of each round in the agent's own files, by its trace id."""
    rounds = json.loads(cli("show", folder, "--all", "--json").out)["rounds"]
    return {each["trace_id"]: each["spans"][0]["attributes"].get(names.TURN) for each in rounds}


@pytest.mark.parametrize("agent", [name for name in registry.agent_names() if registry.find_live(name)])
def test_a_session_is_seen_at_its_model_and_at_a_tool(home, tmp_path, sink, agent):
    states = set()
    last_checked = {}
    now_ns = 0
    (tmp_path / "history").mkdir()
    with Stepped(Installed(home, "--endpoint", sink.url, agent=agent)) as worker:
        settings = load_settings()
        for step in samples_of(agent)[0].play(tmp_path / "history"):
            now_ns = max(now_ns, step.time_ns)
            if step.payload is not None:
                worker.hook(step.payload, step.time_ns)
            worker.step()

            chunks = list(open_work(settings, now_ns))
            traces = [Trace.of(decode_chunk(chunk.trace_id, chunk.spans, chunk.texts)) for chunk in chunks]
            if activity := activity_of(traces, now_ns):
                states.add(activity.state)

            in_journal = {trace.root.trace_id.hex(): trace.root.attributes.get(names.TURN) for trace in traces}
            if in_journal != last_checked:
                last_checked = in_journal
                in_files = rounds_in(tmp_path / "history")
                # A round that only a hook has told of has an id of its own, so the files must not have it yet.
                unknown = [turn for trace_id, turn in in_journal.items() if trace_id not in in_files]
                assert set(unknown).isdisjoint(in_files.values())
        worker.deliver(2 * DAY)

    assert states >= {"model", "tool"}
    assert list(open_work(settings, now_ns)) == []
