"""An endpoint's certificates are loaded here, for both transports."""

import ssl

from otel_bridge.settings.endpoint import Endpoint


def tls_context(endpoint: Endpoint) -> ssl.SSLContext:
    """Return the TLS context of an endpoint, or raise OSError if a file is not what it should be.

    The client's key may stand in the file of its certificate.
    """
    context = ssl.create_default_context(cafile=endpoint.certificate or None)
    if endpoint.client_certificate:
        # Without a password, OpenSSL would ask for one on the terminal.
        context.load_cert_chain(endpoint.client_certificate, endpoint.client_key or None, password="")
    elif endpoint.client_key:
        raise OSError("client_key is set without client_certificate")
    return context
