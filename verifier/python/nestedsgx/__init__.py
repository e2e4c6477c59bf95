"""Verifies NestedSGX quotes and attested TLS servers, and provisions secrets.

The checks are those of `nestedsgx verify`, by the same code. Each function returns the enclave's
`Claims`, or raises `Refused`. `docs/reference/bindings.md` in the manual has an example.
"""

from ._provision import Declined, provision
from ._verdict import Claims, Refused
from ._verify import tls_context, verify, verify_peer

__all__ = ["Claims", "Declined", "Refused", "provision", "tls_context", "verify", "verify_peer"]
