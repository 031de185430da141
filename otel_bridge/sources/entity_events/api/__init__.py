"""This package runs inside a program that uses the framework. `otel_bridge.entities` makes it public.

`subscriber` takes events from the bus and sends their spans, and `notes` adds to an event what the registries know.
"""
