"""Writes a round log, in the shape that the notes of its author describe."""

import json
from datetime import UTC, datetime, timedelta

from otel_bridge.privacy.level import Level
from tests.support.event_logs import Feeder
from tests.support.places import RECORDINGS

MISALIGNED = RECORDINGS / "round-log" / "misaligned.jsonl"
START = datetime(2025, 11, 21, 9, 0, tzinfo=UTC)
MODEL = "claude-sonnet-4-5"
LOCAL_OFFSET = timedelta(hours=7)


class Logger:
    """Writes the lines of one process. Each line is `after` seconds later than the last."""

    def __init__(self, session="session-1", pid=100, start=START, claims="right"):
        self.session = session
        self.pid = pid
        self.now = start
        self.records = []
        self.turn = 0
        self.claims = claims  # "right", "late" as in version 2.0.42, or None as before there was such a field
        self._flow = "unknown"
        self._count = 0

    def log(self, kind, after=1, **payload):
        self.now += timedelta(seconds=after)
        inner = {"timestamp": f"{_spelled(self.now)}Z", "type": "event_msg", "payload": {"type": kind} | payload}
        record = {
            "event": f"claude.{kind}",
            "t": _spelled(self.now + LOCAL_OFFSET),
            "line": f"data: {json.dumps(inner)}",
        }
        record["metadata"] = json.dumps({"ver": "claude-code-2.0.42", "pid": self.pid, "cwd": "/srv/shop"})
        record |= {"flow_id": self._flow, "data_count": len(self.records), "sid": self.session}
        if self.claims:
            is_filed_early = self.claims == "late" and kind == "user_prompt"
            turn = self.turn - 1 if is_filed_early else self.turn
            record["round"] = f"round-{self.pid}-{turn}"
        self.records.append(record)
        return self

    def prompt(self, text="Do it.", **fields):
        self.turn += 1
        return self.log("user_prompt", prompt=text, **fields)

    def stop(self, **fields):
        return self.log("stop", **{"agent_id": self.session, "is_subagent": False} | fields)

    def begin(self, model=MODEL, after=1, **usage):
        self._flow = self.new_id("msg")
        stream = Stream(self, self._flow)
        message = {"id": stream.id, "model": model, "usage": {"input_tokens": 100, "output_tokens": 1} | usage}
        return stream.log("message_start", after, message=message)

    def answer(self, text="Done.", **options):
        self.begin(**options).text(text).end()
        return self

    def ask(self, name="Bash", **arguments):
        stream = self.begin()
        call_id = stream.call(name, **arguments)
        stream.end("tool_use")
        return call_id

    def result(self, call_id, content="ok", is_error=False, parent=None, **fields):
        block = {"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": is_error}
        message = {"role": "user", "content": [block]}
        return self.log("tool_result", message=message, tool_use_ids=[call_id], parent_tool_use_id=parent, **fields)

    def round(self, text="Do it."):
        return self.prompt(text).result(self.ask(command="ls")).answer().stop()

    def new_id(self, prefix):
        self._count += 1
        return f"{prefix}_{self.session}_{self.pid}_{self._count}"

    def assembled(self, level=Level.SUMMARY, **options):
        return Feeder("round-log", level, **{"prices": False} | options).feed(self.records).close()


class Stream:
    """Writes the events of one response. Only its deltas take time."""

    def __init__(self, logger, message_id):
        self.id = message_id
        self._logger = logger
        self._index = -1

    def log(self, kind, after=0, **payload):
        self._logger.log(kind, after, request_id=f"req{self.id[3:]}", **payload)
        return self

    def open(self, kind="text", **block):
        self._index += 1
        return self.log("content_block_start", index=self._index, content_block={"type": kind} | block)

    def delta(self, piece, after=1, field="text"):
        kind = "input_json_delta" if field == "partial_json" else f"{field}_delta"
        return self.log("content_block_delta", after, index=self._index, delta_type=kind, delta={field: piece})

    def close(self):
        return self.log("content_block_stop", index=self._index)

    def text(self, text):
        return self.open().delta(text).close()

    def call(self, name, **arguments):
        call_id = self._logger.new_id("toolu")
        written = json.dumps(arguments)
        self.open("tool_use", id=call_id, name=name, input={})
        for piece in (written[: len(written) // 2], written[len(written) // 2 :]):
            self.delta(piece, 0.5, "partial_json")
        self.close()
        return call_id

    def end(self, reason="end_turn", tokens=20):
        self.log("message_delta", delta={"stop_reason": reason}, usage={"output_tokens": tokens})
        return self.log("message_stop")


def unpacked(record):
    """Return the record with objects in place of the JSON in its strings."""
    return record | {"line": json.loads(record["line"][5:]), "metadata": json.loads(record["metadata"])}


def packed(record):
    return record | {
        key: prefix + json.dumps(record[key])
        for key, prefix in (("line", "data: "), ("metadata", ""))
        if isinstance(record.get(key), dict)
    }


def interleaved(sequences, random):
    """Mix the sequences at random, each in its own order."""
    turns = []
    for sequence in sequences:
        items = iter(sequence)
        turns += [items for _ in sequence]
    random.shuffle(turns)
    return [next(each) for each in turns]


def busy_process(logger, random):
    """Log prompts amid streams and tool calls, and return the turn in which each response and call began."""
    turns = {}

    def response():
        stream = logger.begin(random.choice((MODEL, "claude-haiku-4-5")))
        turn = logger.turn
        turns[stream.id] = turn
        yield stream.open().delta("Let me ")
        yield stream.delta("see.").close()
        calls = []
        for name in random.choices(("Bash", "Read", "Task"), k=random.randrange(3)):
            calls.append(stream.call(name))
            turns[calls[-1]] = turn
            yield
        yield stream.end("tool_use" if calls else "end_turn")
        for call_id in random.sample(calls, len(calls)):
            yield logger.result(call_id)

    logger.log("session_start", source="startup")
    running = []
    is_stopped = False
    for _ in range(random.randrange(10, 50)):
        step = random.choices(("prompt", "respond", "go on", "stop"), (1, 2, 8, 1))[0]
        if step == "prompt":
            logger.prompt(f"{logger.session} {logger.pid} {logger.turn + 1}")
            is_stopped = False
        elif step == "respond" and not is_stopped:
            running.append(response())
            next(running[-1])
        elif step == "stop" and logger.turn and not (running or is_stopped):
            logger.stop()
            is_stopped = True
        elif running:
            work = random.choice(running)
            try:
                next(work)
            except StopIteration:
                running.remove(work)
    for work in running:
        list(work)
    if logger.turn and not is_stopped:
        logger.stop()
    return turns


def busy_log(random):
    """Return the records, and for each response and call the prompt of its round, or None in a warm-up."""
    writers = random.sample([(session, pid) for session in "abc" for pid in (1, 2)], random.randint(1, 4))
    loggers = [Logger(*writer, claims=random.choice(("right", "late", None))) for writer in writers]
    prompts = {}
    for logger in loggers:
        for work, turn in busy_process(logger, random).items():
            prompts[work] = f"{logger.session} {logger.pid} {turn}" if turn else None
    return interleaved([logger.records for logger in loggers], random), prompts


def _spelled(moment):
    return moment.replace(tzinfo=None).isoformat(timespec="milliseconds")
