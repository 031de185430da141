"""The certificates of an endpoint."""

import ssl

from otel_bridge.settings.endpoint import Endpoint


def tls_context(endpoint: Endpoint) -> ssl.SSLContext:
    """Raises OSError if a file is not what it should be. The client's key may stand in its certificate's file."""
    context = ssl.create_default_context(cafile=endpoint.certificate or None)
    if endpoint.client_certificate:
        context.load_cert_chain(endpoint.client_certificate, endpoint.client_key or None, password="")
    elif endpoint.client_key:
        raise OSError("client_key is set without client_certificate")
    return context
