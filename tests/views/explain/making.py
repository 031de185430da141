"""This writes a Claude Code session whose context grows and is cached as a real one is."""

import json

from tests.support import transcripts
from tests.support.running import cli
from tests.support.transcripts import Writer


class CachingSession(Writer):
    """Each request reads all earlier context from the cache, unless a test has emptied `cached`."""

    def __init__(self, folder, **options):
        super().__init__(folder, **options)
        self.context = 40_000
        self.cached = 0
        self.model = transcripts.MODEL
        self.one_hour_cache = False

    def respond(self, *blocks, stop="end_turn", **fields):
        self.context += 200
        written = self.context - self.cached
        usage = {"input_tokens": 1, "output_tokens": 50}
        usage |= {"cache_read_input_tokens": self.cached, "cache_creation_input_tokens": written}
        if self.one_hour_cache:
            usage["cache_creation"] = {"ephemeral_1h_input_tokens": written}
        self.cached = self.context
        message = {"id": self._id("msg"), "model": self.model, "content": blocks, "stop_reason": stop, "usage": usage}
        self.row("assistant", message=message, **fields)

    def run(self, command, result="ok", *, seconds=0, failed=False, **arguments):
        """Write a shell command that takes `seconds`."""
        call = self.start_call("Bash", command=command, **arguments)
        self.now += seconds
        self.end_call(call, result, failed)
        self.context += len(result) // 4

    def compact(self):
        self.row("system", subtype="compact_boundary", compactMetadata={"trigger": "auto", "preTokens": self.context})
        self.row("user", isCompactSummary=True, message={"role": "user", "content": "So far"})
        self.cached = 0


def findings(*arguments):
    result = cli("explain", "--json", *arguments)
    assert result.status == 0, result.err
    return json.loads(result.out)["findings"]


def rules(session):
    return [finding["rule"] for finding in findings(session.path)]
