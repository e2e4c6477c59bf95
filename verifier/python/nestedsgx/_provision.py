"""The owner's side of provisioning, as `docs/reference/enclave.md` describes it."""

import hashlib
import secrets
import socket
import ssl
from collections.abc import Sequence
from datetime import datetime

from ._verdict import Claims
from ._verify import tls_context, verify

_PROTOCOL = "nestedsgx-secret/1"
_MAX_MESSAGE = 0xFFFF


class Declined(Exception):
    """The server takes no secret, or the enclave has met the policy but has not kept this one."""


def provision(
    address: tuple[str, int],
    policy: str,
    secret: bytes,
    *,
    trust_roots: Sequence[bytes] = (),
    at: datetime | None = None,
    certificates: Sequence[bytes] = (),
    crls: Sequence[bytes] = (),
    timeout: float = 120,
) -> Claims:
    """Gives `secret` to the enclave at `address`, once it has proved that it meets the policy.

    The proof is a new quote for this connection, so a replayed or relayed one is refused. `timeout`
    limits each wait, in seconds. The other arguments are those of `verify`.

    Raises:
        Refused: A check has failed, and the secret has not been sent.
        Declined: The secret has not been kept.
        OSError: The connection has failed.
    """
    if not 1 <= len(secret) <= _MAX_MESSAGE:
        raise ValueError(f"a secret has 1 to {_MAX_MESSAGE} bytes, not {len(secret)}")
    context = tls_context()
    context.set_alpn_protocols([_PROTOCOL])
    with socket.create_connection(address, timeout) as tcp, context.wrap_socket(tcp) as connection:
        certificate = connection.getpeercert(binary_form=True)
        if connection.selected_alpn_protocol() != _PROTOCOL or certificate is None:
            raise Declined("the server takes no secret")
        nonce = secrets.token_bytes(32)
        _send(connection, nonce)
        claims = verify(
            _receive(connection),
            policy,
            report_data=hashlib.sha512(_PROTOCOL.encode() + nonce + certificate).digest(),
            trust_roots=trust_roots,
            at=at,
            certificates=certificates,
            crls=crls,
        )
        _send(connection, secret)
        answer = _receive(connection)
    if answer != b"\0":
        reason = answer[1:300].decode(errors="replace")
        raise Declined("".join(each if each.isprintable() else " " for each in reason))
    return claims


def _send(connection: ssl.SSLSocket, message: bytes) -> None:
    connection.sendall(len(message).to_bytes(2, "big") + message)


def _receive(connection: ssl.SSLSocket) -> bytes:
    return _read(connection, int.from_bytes(_read(connection, 2), "big"))


def _read(connection: ssl.SSLSocket, size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        more = connection.recv(size - len(data))
        if not more:
            raise ConnectionError("the server has closed the connection")
        data += more
    return bytes(data)
