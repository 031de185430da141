"""A job reads one family of sessions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.extension.jobs import EndOfInput, Job, finish
from otel_bridge.files.discovery import InputFile
from otel_bridge.files.read_ahead import read_ahead
from otel_bridge.model.findings import Location, Rule
from otel_bridge.sources.opencode.assembly.family import Family
from otel_bridge.sources.opencode.files.store import Member, unsettled_messages


@dataclass(slots=True)
class FamilyJob(Job):
    """Reads each member from the best of its copies. `copies` has them all."""

    members: list[Member]
    copies: list[InputFile]

    @property
    def files(self) -> Sequence[InputFile]:
        return self.copies

    @property
    def working_directory(self) -> str:
        return self.members[0].session.directory

    def run(self, out: Output, options: Options, end_of_input: EndOfInput) -> Iterator[None]:
        head = self.members[0]
        family = Family(head.session.parent_id or head.session.id, out, options, has_plugin=False)
        try:
            with unsettled_messages(family, self.members, out) as messages:
                for conversation, message in read_ahead(messages):
                    family.feed(conversation, message)
                    yield
        except OSError as error:
            out.report(Rule.DAMAGED, Location(head.label, 0), f"cannot be read to its end: {error.strerror or error}")
            # The cause may pass, as a lock does, so the next import must try again.
            out.held.append(f"the rest of session {head.session.id}")
            if end_of_input.now_ns and not end_of_input.preview:
                return
        finish(family, out, end_of_input)
        family.discard()
