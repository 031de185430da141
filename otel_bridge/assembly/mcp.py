"""Agents put the name of an MCP server into the names of its tools. This module takes the two apart."""

from otel_bridge.model import names
from otel_bridge.model.span import Attributes


def mcp_attributes(name: str, separator: str = "__") -> Attributes:
    """Describe a tool with a name such as `mcp__calc__add`. The server's own spans call that tool `add`."""
    _prefix, _, rest = name.partition(separator)
    server, _, tool = rest.partition(separator)
    attributes: Attributes = {names.MCP_METHOD: "tools/call", names.MCP_SERVER: server}
    if tool:
        attributes[names.MCP_TOOL] = tool
    return attributes
