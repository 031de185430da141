"""This source reads files of spans that are already in the OTLP/JSON format."""

from typing import TYPE_CHECKING, Any

from otel_bridge.extension.log_source import LogSource

if TYPE_CHECKING:
    from otel_bridge.assembly.assembler import Assembler, Options, Output


class OtlpJsonSource(LogSource):
    """Describes OTLP/JSON to the rest of the program."""

    name = "otlp-json"
    title = "OTLP/JSON"

    def recognises(self, record: dict[str, Any]) -> bool:
        from otel_bridge.sources.otlp_json.assembly.decoding import OTHER_SIGNALS, request_in

        return request_in(record) is not None or any(signal in record for signal in OTHER_SIGNALS)

    def assembler(self, out: "Output", options: "Options") -> "Assembler":
        from otel_bridge.sources.otlp_json.assembly.assembler import OtlpAssembler

        return OtlpAssembler(out, options)


SOURCE = OtlpJsonSource()
