"""Describes this source to the rest of the program."""

from otel_bridge.assembly.assembler import Format
from otel_bridge.sources.ag_ui.assembly.events import is_event
from otel_bridge.sources.ag_ui.assembly.recordings import RecordingAssembler, file_order, request_files

FORMAT = Format(is_event, RecordingAssembler, order=file_order, companions=request_files)
