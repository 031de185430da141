"""This is all that the rest of the program knows of Toy."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from otel_bridge.extension.jobs import Job, finish
from otel_bridge.extension.source import Source
from otel_bridge.files.records import RecordReader
from tests.toy_agent.assembly import DECODER, ToyAssembler
from tests.toy_agent.live import ToyLive


@dataclass
class ToyJob(Job):
    """Reads the copies of one session's file."""

    session_id: str
    copies: list

    @property
    def files(self):
        return self.copies

    def run(self, out, options, end_of_input):
        assembler = ToyAssembler(self.session_id, out, options)
        for file in self.copies:
            for record, _ in RecordReader(file.path, DECODER, out, file.label).records():
                assembler.feed(record)
                yield
        finish(assembler, out, end_of_input)


class ToySource(Source):
    """Describes Toy."""

    name = "toy"
    title = "Toy"
    formats = ("toy",)
    is_agent = True

    def format_of_record(self, record):
        return "toy" if "toy" in record else None

    def plan(self, files, out, zone):
        by_session = defaultdict(list)
        for found in files:
            by_session[found.first["session"]].append(found.file)
        return [ToyJob(session_id, copies) for session_id, copies in by_session.items()]

    def history(self):
        return [Path.home() / ".toy" / "sessions"]

    def live(self):
        return ToyLive()


SOURCE = ToySource()
