"""Quotes and attested TLS."""

import json
import ssl
from collections.abc import Sequence
from datetime import datetime, timezone

from . import _native
from ._verdict import Claims, Refused


def verify(
    quote: bytes,
    policy: str,
    *,
    report_data: bytes | None = None,
    trust_roots: Sequence[bytes] = (),
    at: datetime | None = None,
    certificates: Sequence[bytes] = (),
    crls: Sequence[bytes] = (),
) -> Claims:
    """Verifies a quote under the text of a policy file.

    Args:
        quote: The quote, raw or in hex or base64.
        policy: The policy in TOML.
        report_data: The 1 to 64 bytes that the enclave must have reported, such as your nonce. It
            can be left out only if the policy gives or waives it.
        trust_roots: Roots to trust besides AMD's, such as the emulator's, in PEM or DER.
        at: When the certificates must be valid, with a time zone. The default is now.
        certificates: Files with the VCEK and its chain, for a quote that lacks its own.
        crls: Revocation lists, of which one must then be current.

    Raises:
        Refused: A check has failed, or an input cannot be read.
    """
    return _judge(False, quote, policy, report_data, (trust_roots, certificates, crls), at)


def verify_peer(
    connection: ssl.SSLSocket | ssl.SSLObject,
    policy: str,
    *,
    trust_roots: Sequence[bytes] = (),
    at: datetime | None = None,
    certificates: Sequence[bytes] = (),
    crls: Sequence[bytes] = (),
) -> Claims:
    """Verifies that the peer of a finished handshake is an enclave that meets the policy.

    Call it before you send anything. It proves who holds the connection's key, but not when the
    quote was made. The other arguments are those of `verify`.

    Raises:
        Refused: A check has failed, or an input cannot be read.
        ValueError: The handshake has not finished.
    """
    certificate = connection.getpeercert(binary_form=True) or b""
    return _judge(True, certificate, policy, None, (trust_roots, certificates, crls), at)


def tls_context() -> ssl.SSLContext:
    """Makes a context for TLS 1.3 that accepts any certificate, and leaves it to `verify_peer`."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context


def _judge(
    is_certificate: bool,
    evidence: bytes,
    policy: str,
    report_data: bytes | None,
    files: Sequence[Sequence[bytes]],
    at: datetime | None,
) -> Claims:
    at = at or datetime.now(timezone.utc)
    if at.utcoffset() is None:
        raise ValueError("`at` has no time zone; give it tzinfo=timezone.utc")
    if any(isinstance(each, bytes | str) for each in files):
        raise TypeError("trust_roots, certificates and crls are lists, with bytes for each file")
    seconds = max(0, int(at.timestamp()))
    text = _native.verify(is_certificate, evidence, policy, report_data, files, seconds)
    verdict = json.loads(text)
    if not verdict["trusted"]:
        raise Refused(verdict)
    return Claims(verdict)
