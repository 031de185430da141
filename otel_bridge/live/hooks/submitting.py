"""Spools an event from a program that imports us, and may have no hooks installed."""

from otel_bridge.live.launcher import spooling
from otel_bridge.live.launcher_files import make_ready
from otel_bridge.settings.folders import config_file, state_folder


def submit(received_ns: int, payload: bytes, fields: dict[str, bytes]) -> None:
    state = state_folder()
    make_ready(state, config_file())
    spooling.submit(str(state), received_ns, payload, fields)
