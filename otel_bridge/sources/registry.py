"""The registry lists the sources. It is the only module outside a source's folder that names one."""

import os
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from otel_bridge.extension.source import Source

if TYPE_CHECKING:
    from pathlib import Path

    from otel_bridge.extension.live import Live

DEFAULT_AGENT = "claude-code"  # A hook line or spool file that names no agent means this one.

# Each module has a `SOURCE`. A record is offered to the sources in this order.
MODULES = {
    "claude-code": "otel_bridge.sources.claude_code.source",
    "codex": "otel_bridge.sources.codex.source",
    "opencode": "otel_bridge.sources.opencode.source",
    "gemini-cli": "otel_bridge.sources.gemini_cli.source",
    "otlp-json": "otel_bridge.sources.otlp_json.source",
    "claude-mpm": "otel_bridge.sources.claude_mpm.source",
    "round-log": "otel_bridge.sources.round_log.source",
    "entity-events": "otel_bridge.sources.entity_events.source",
    "ag-ui": "otel_bridge.sources.ag_ui.source",
    "event-log": "otel_bridge.sources.event_log.source",
}


def load_source(name: str) -> Source:
    """Return the description of a registered source."""
    source: Source = import_module(MODULES[name]).SOURCE
    return source


def all_sources() -> list[Source]:
    """Return the description of every registered source."""
    return [load_source(name) for name in MODULES]


def mapped_source(mapping_file: str) -> Source:
    """Return the source that reads the logs which a mapping describes. Raise BridgeError if the mapping is wrong."""
    return next(mapped for source in all_sources() if (mapped := source.with_mapping(mapping_file)))


def format_names() -> list[str]:
    """Return the values that `--format` accepts."""
    return [name for source in all_sources() for name in source.formats]


def agent_names() -> list[str]:
    """Return the values that `--agent` accepts, apart from `all`."""
    return [source.name for source in all_sources() if source.is_agent]


def find_live(name: str) -> "Live | None":
    """Return the live support of an agent, or None if the name is unknown or the source has none."""
    if name not in MODULES:
        return None
    return load_source(name).live()


def folder_variables(folder: "Path") -> dict[str, str]:
    """Return the variables that any agent takes from files in a project's folder."""
    return _variables_of(all_sources(), folder)


def variables_reader(agent: str = "") -> "Callable[[Path], dict[str, str]]":
    """Return `folder_variables` for the agents that may have started this command, or a session of `agent`."""
    sources = []
    for source in all_sources():
        is_marked = any(name in os.environ for name in source.marker_variables)
        if is_marked or source.name == agent or not source.marker_variables:
            sources.append(source)
    return partial(_variables_of, sources)


def _variables_of(sources: list[Source], folder: "Path") -> dict[str, str]:
    variables: dict[str, str] = {}
    for source in sources:
        variables |= source.folder_variables(folder)
    return variables
