"""This module tells quickly whether a backend on this machine is running at all."""

import socket
from urllib.parse import urlsplit

from otel_bridge.settings.endpoint import Endpoint

# The kernel accepts a connection on loopback at once, however busy the server is. Windows takes seconds to refuse one.
_TIMEOUT_SECONDS = 0.1


def is_listening(endpoint: Endpoint) -> bool:
    """Tell whether anything accepts a connection at a local endpoint, whose URL must have a port."""
    parts = urlsplit(endpoint.url)
    try:
        socket.create_connection((parts.hostname, parts.port or 0), _TIMEOUT_SECONDS).close()
    except OSError:
        return False
    return True
