"""Toy's records become spans here. A round runs from a `prompt` to the next `done`."""

import msgspec

from otel_bridge.assembly.builder import SUCCESS, UNFINISHED, ModelCall, SpanBuilder, ToolExecution
from otel_bridge.model import ids
from otel_bridge.model.times import HOUR
from otel_bridge.model.usage import Usage


class ToyRecord(msgspec.Struct):
    """This is one line of a session's file."""

    toy: str  # prompt, model, tool or done
    session: str
    id: str
    start_ns: int
    end_ns: int = 0
    name: str = ""
    text: str = ""
    tokens: int = 0


DECODER = msgspec.json.Decoder(ToyRecord)


class ToyAssembler:
    """Assembles one session, for an import and for the worker alike."""

    def __init__(self, session_id, out, options):
        self.builder = SpanBuilder("toy", session_id, out, options)
        self.round = None
        self.clock_ns = 0

    @property
    def deadline_ns(self):
        return None if self.round is None else self.clock_ns + HOUR

    def feed(self, record):
        span_id = ids.span_id("toy", record.session, record.id)
        if not self.builder.claim(span_id):
            return
        self.clock_ns = max(self.clock_ns, record.start_ns, record.end_ns)

        if record.toy == "prompt":
            self.close()
            self.round = self.builder.open_round(ids.trace_id(span_id.hex()), span_id, record.start_ns)
            self.round.add_prompt(record.text, record.start_ns)
        elif self.round is None:
            self.builder.out.skipped["work outside a round"] += 1
        elif record.toy == "model":
            call = ModelCall(span_id, record.start_ns, record.end_ns, provider="toy", request_model=record.name)
            call.usage = Usage(output=record.tokens)
            self.round.add_model_call(call)
        elif record.toy == "tool":
            call = ToolExecution(span_id, record.start_ns, record.end_ns, name=record.name, arguments=record.text)
            self.round.add_tool_call(call)
        else:
            self._finish(SUCCESS)

    def advance(self, now_ns):
        if self.round is None:
            return []
        if now_ns < self.deadline_ns:
            return [f"a round of session {self.builder.session_id}"]
        self.close()
        return []

    def close(self):
        if self.round is not None:
            self._finish(UNFINISHED)

    def _finish(self, status):
        self.round.finish(self.clock_ns, status)
        self.round = None
