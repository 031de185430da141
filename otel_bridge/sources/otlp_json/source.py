"""Describes this source to the rest of the program."""

from otel_bridge.assembly.assembler import Format
from otel_bridge.sources.otlp_json.assembly.assembler import OtlpAssembler
from otel_bridge.sources.otlp_json.assembly.decoding import request_in

FORMAT = Format(lambda record: request_in(record) is not None, OtlpAssembler)
