"""`otel-bridge proxy`: stands in front of one AG-UI server, passes everything on, and traces the runs."""
