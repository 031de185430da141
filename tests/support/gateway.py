"""This module writes a Claude Code session behind a gateway that repeats its ids."""

import json

from tests.support.transcripts import Writer


class GatewayWriter(Writer):
    """Every tool call has `call_id`, and every response `message_id`. The hook events are also kept in `events`."""

    def __init__(self, folder, call_id="Bash:0", message_id="relay", **options):
        super().__init__(folder, **options)
        self.events = []
        self._fixed_ids = {"toolu": call_id, "msg": message_id}

    def hook(self, event, **fields):
        super().hook(event, **fields)
        if self.now:
            self.now += 0.25
            self.events.append({"received_ns": int(self.now * 1e9), "payload": self.payload(event, **fields)})

    def write_hook_log(self, path, events=None):
        path.write_text("".join(f"{json.dumps(event)}\n" for event in events or self.events))
        return path

    def _id(self, kind):
        return self._fixed_ids[kind] if kind in self._fixed_ids else super()._id(kind)
