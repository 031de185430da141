"""Describes this source to the rest of the program."""

from otel_bridge.assembly.assembler import Format
from otel_bridge.sources.round_log.assembly.lines import first_time, is_line
from otel_bridge.sources.round_log.assembly.log import Log

FORMAT = Format(is_line, Log, order=lambda file: (first_time(file.first), file.path))
