"""A client that says nothing to the service until it has verified the enclave."""

import argparse
import hmac
import socket
import sys
from pathlib import Path

import nestedsgx

ADDRESS = ("127.0.0.1", 8443)
MAX_LINE = 64 << 10


class ServiceError(Exception):
    """The service has answered a request with an error."""


def ask(request: str, policy: str, secret: bytes, roots: list[bytes]) -> str:
    """Sends one request to the enclave, and returns the value in its answer."""
    # Give other clients only this token, and keep the secret to yourself.
    token = hmac.digest(hmac.digest(b"NSGXDERIVE", secret, "sha256"), b"client token", "sha256")
    with nestedsgx.tls_context().wrap_socket(socket.create_connection(ADDRESS, 120)) as connection:
        nestedsgx.verify_peer(connection, policy, trust_roots=roots)
        with connection.makefile("rb") as answers:
            # The request is sent only once the token has shown that the enclave has our secret.
            for line in [f"AUTH {token.hex()}", request]:
                connection.sendall(f"{line}\n".encode())
                answer = answers.readline(MAX_LINE)
                # Anyone on the way can cut the connection, so only a whole line counts.
                if not answer.endswith(b"\n"):
                    raise ServiceError("the answer is cut short")
                status, _, value = answer[:-1].decode().partition(" ")
                if status != "OK":
                    raise ServiceError(value)
    return value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--policy", type=Path, default="policy.toml")
    parser.add_argument("--secret", type=Path, default="secret")
    parser.add_argument("--trust-root", type=Path, action="append", default=[])
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("provision")
    actions.add_parser("get").add_argument("key")
    put = actions.add_parser("put")
    put.add_argument("key")
    put.add_argument("value")
    args = parser.parse_args()

    policy, secret = args.policy.read_text("utf-8"), args.secret.read_bytes()
    roots = [path.read_bytes() for path in args.trust_root]
    if args.action == "provision":
        claims = nestedsgx.provision(ADDRESS, policy, secret, trust_roots=roots)
        print("provisioned", claims.enclave_name or claims.mrenclave)
    elif args.key.split() != [args.key] or {"\r", "\n"} & set(getattr(args, "value", "")):
        parser.error("a key is one word, and a value is one line")
    elif args.action == "put":
        ask(f"PUT {args.key} {args.value}", policy, secret, roots)
    else:
        print(ask(f"GET {args.key}", policy, secret, roots))


if __name__ == "__main__":
    try:
        main()
    except (nestedsgx.Refused, nestedsgx.Declined, ServiceError, OSError) as error:
        sys.exit(f"{type(error).__name__}: {error}")
