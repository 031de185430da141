"""Describes this source to the rest of the program."""

from otel_bridge.assembly.assembler import Format
from otel_bridge.sources.claude_mpm.assembly.envelopes import first_time, is_event
from otel_bridge.sources.claude_mpm.assembly.sessions import Sessions

FORMAT = Format(is_event, Sessions, order=lambda file: (first_time(file.first), file.path))
