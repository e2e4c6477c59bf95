"""The installed package, on the first release's evidence. System tests try a live enclave."""

import contextlib
import json
import pickle
import socket
import ssl
import subprocess
import threading
from datetime import datetime, timedelta, timezone
from pathlib import Path

import nestedsgx
import pytest

RELEASED = Path(__file__).parents[3] / "tests/released"
QUOTE = (RELEASED / "evidence/quote").read_bytes()
POLICY = (RELEASED / "evidence/policy.toml").read_text()
ROOTS = [(RELEASED / "state/ark.pem").read_bytes()]
NONCE = b"released"
OPEN_POLICY = "".join(
    line for line in POLICY.splitlines(keepends=True) if "report_data" not in line
)


def reason(function, *arguments, **options):
    with pytest.raises(nestedsgx.Refused) as caught:
        function(*arguments, **options)
    assert f"[{caught.value.reason}]" in str(caught.value)
    return caught.value.reason


def test_the_claims_are_those_that_the_command_prints():
    claims = nestedsgx.verify(QUOTE, POLICY, trust_roots=ROOTS)
    printed = json.loads((RELEASED / "printed/trusted.json").read_text())
    assert {key: claims[key] for key in printed} == printed
    for name in nestedsgx.Claims.__annotations__:
        assert getattr(claims, name) == claims[name]
    assert pickle.loads(pickle.dumps(claims)).mrenclave == printed["mrenclave"]


def test_the_caller_gives_the_report_data():
    assert nestedsgx.verify(QUOTE, OPEN_POLICY, report_data=NONCE, trust_roots=ROOTS).emulated
    for data, expected in [
        (None, "no_expected_report_data"),
        (b"another", "report_data_mismatch"),
        (b"", "malformed"),
        (bytes(65), "malformed"),
    ]:
        options = {"report_data": data, "trust_roots": ROOTS}
        assert reason(nestedsgx.verify, QUOTE, OPEN_POLICY, **options) == expected


def test_each_failure_has_its_reason():
    changed = bytearray(QUOTE)
    changed[112] ^= 1
    assert reason(nestedsgx.verify, QUOTE, POLICY) == "emulated_root"
    assert reason(nestedsgx.verify, changed, POLICY, trust_roots=ROOTS) == "quote_signature"
    assert reason(nestedsgx.verify, QUOTE[:100], POLICY) == "malformed"
    assert reason(nestedsgx.verify, QUOTE, "not TOML") == "invalid_policy"
    assert reason(nestedsgx.verify, QUOTE, POLICY, crls=[b"junk"]) == "malformed"


def test_a_refusal_survives_the_way_to_another_process():
    with pytest.raises(nestedsgx.Refused) as caught:
        nestedsgx.verify(QUOTE, POLICY)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_certificates_can_come_beside_the_quote():
    bare = (RELEASED / "evidence/bare-quote").read_bytes()
    chain = [path.read_bytes() for path in (RELEASED / "evidence/certificates").iterdir()]
    assert reason(nestedsgx.verify, bare, POLICY, trust_roots=ROOTS) == "certificate_missing"
    assert nestedsgx.verify(bare, POLICY, trust_roots=ROOTS, certificates=[b"", *chain]).emulated


def test_the_time_counts_with_its_zone():
    def at(time):
        return nestedsgx.verify(QUOTE, POLICY, trust_roots=ROOTS, at=time)

    start = datetime(2020, 1, 1, tzinfo=timezone.utc)
    assert at(start).emulated
    assert reason(at, start.replace(tzinfo=timezone(timedelta(hours=1)))) == (
        "certificate_not_yet_valid"
    )
    assert reason(at, start.replace(year=1900)) == "certificate_not_yet_valid"
    assert reason(at, start.replace(year=2101)) == "certificate_expired"
    with pytest.raises(ValueError, match="time zone"):
        at(start.replace(tzinfo=None))


def test_one_root_is_not_taken_for_a_list():
    with pytest.raises(TypeError, match="lists"):
        nestedsgx.verify(QUOTE, POLICY, trust_roots=ROOTS[0])


@contextlib.contextmanager
def server(folder, *, quote=None, protocols=(), greeting=b""):
    """A TLS server outside any enclave, for one client. Gives its address and what it has heard."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    command = ["openssl", "req", "-x509", "-nodes", "-subj", "/CN=test", "-newkey", "ec"]
    command += ["-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", key, "-out", certificate]
    if quote:
        command += ["-addext", f"1.2.840.113741.1337.6=DER:{quote.hex()}"]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    context.set_alpn_protocols(protocols)
    heard = bytearray()

    def serve():
        with contextlib.suppress(OSError), context.wrap_socket(listener.accept()[0], True) as peer:
            peer.sendall(greeting)
            while data := peer.recv():
                heard.extend(data)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        thread = threading.Thread(target=serve)
        thread.start()
        yield listener.getsockname(), heard
        thread.join()


@pytest.mark.parametrize(("quote", "expected"), [(None, "quote_missing"), (QUOTE, "key_not_bound")])
def test_a_server_that_is_no_enclave_is_refused(tmp_path, quote, expected):
    with (
        server(tmp_path, quote=quote) as (address, _),
        nestedsgx.tls_context().wrap_socket(socket.create_connection(address)) as connection,
    ):
        assert reason(nestedsgx.verify_peer, connection, OPEN_POLICY, trust_roots=ROOTS) == expected


def test_a_replayed_quote_gets_no_secret(tmp_path):
    replay = len(QUOTE).to_bytes(2, "big") + QUOTE
    with server(tmp_path, protocols=["nestedsgx-secret/1"], greeting=replay) as (address, heard):
        found = reason(nestedsgx.provision, address, POLICY, b"secret", trust_roots=ROOTS)
    assert (found, len(heard)) == ("report_data_mismatch", 2 + 32)


def test_another_kind_of_server_hears_nothing(tmp_path):
    with server(tmp_path) as (address, heard), pytest.raises(nestedsgx.Declined):
        nestedsgx.provision(address, POLICY, b"secret", trust_roots=ROOTS)
    assert heard == b""
