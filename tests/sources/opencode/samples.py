"""Recordings are played from their table `event`, in which OpenCode has logged every change of a row."""

import json
from contextlib import closing

from tests.contract.samples import Sample, Step
from tests.sources.opencode.stores import Database, Storage, query

MILLISECOND = 1_000_000


def replay(case, make_store):
    """Return a `play` that changes a store as the real OpenCode did, with an event of the plugin for each prompt."""

    def play(folder):
        now_ms = 0
        main_ids = {}
        with closing(make_store(folder)) as store:
            for kind, data in query(case, "SELECT type, data FROM event ORDER BY id"):
                change = json.loads(data)
                record = change.get("info") or change["part"]
                times = record.get("state", record).get("time", {})
                now_ms = max([now_ms, *times.values()])
                if kind.startswith("session."):
                    main_ids[record["id"]] = main_ids.get(record.get("parentID"), record["id"])
                    store.put_session(record)
                    continue
                if "part" in change:
                    store.put_part(record, now_ms)
                else:
                    store.put_message(record, now_ms)
                yield Step(now_ms * MILLISECOND)
                if record.get("role") == "assistant" and "finish" not in record and "completed" not in times:
                    yield _busy(folder, main_ids[record["sessionID"]], record["sessionID"], now_ms)

    return play


def _busy(folder, main_id, own_id, time_ms):
    payload = {"hook_event_name": "session.busy", "session_id": main_id, "own_session_id": own_id}
    return Step(time_ms * MILLISECOND, payload | {"time_ms": time_ms, "data_folder": str(folder)})


SAMPLES = [
    Sample("subagents", replay("parallel_subagents", Database), ("Delegate both.", "sleep 2.5", "Third job done.")),
    Sample("compaction", replay("auto_compaction", Database), ("Second.", "Work so far.", "This is b.")),
    Sample("interrupts in files", replay("interrupt", Storage), ("Talk long.", "sleep 40", "Briefly done.")),
]
