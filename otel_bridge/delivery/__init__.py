"""OTLP encoding, the outbox, and the transports that empty it."""
