"""An endpoint's certificates are loaded here, for both transports."""

import ssl
from contextlib import suppress
from pathlib import Path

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


def system_authorities() -> bytes:
    """Return as PEM the authorities that `tls_context` trusts by default, under `SSL_CERT_FILE` and `SSL_CERT_DIR`."""
    # A context lists those of Windows' store. It lists neither a folder's nor a server's own self-signed certificate.
    listed = ssl.create_default_context().get_ca_certs(binary_form=True)
    certificates = [ssl.DER_cert_to_PEM_cert(certificate).encode() for certificate in listed]

    defaults = ssl.get_default_verify_paths()
    files = [Path(defaults.cafile)] if defaults.cafile else []
    if defaults.capath:
        files += Path(defaults.capath).glob("*.[0-9]")  # OpenSSL reads only the files that are named by a hash.
    for file in files:
        with suppress(OSError):  # OpenSSL passes over a broken link too.
            certificates.append(file.read_bytes())
    return b"\n".join(certificates)
