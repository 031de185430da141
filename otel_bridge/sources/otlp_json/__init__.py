"""This source reads OTLP/JSON files, such as those that `otel-bridge import --output` writes."""
