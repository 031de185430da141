"""Arguments and messages of the `otel-bridge` command."""
