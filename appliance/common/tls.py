"""Whom a connection to the broker or the hub trusts."""

import ssl
from pathlib import Path


def client_tls(ca_file: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=ca_file)
    if ca_file:  # a site's own authority, as `openssl req -x509` makes it, states no key usage
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
