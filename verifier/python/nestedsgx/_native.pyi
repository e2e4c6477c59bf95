from collections.abc import Sequence

def verify(
    is_certificate: bool,
    evidence: bytes,
    policy: str,
    report_data: bytes | None,
    files: Sequence[Sequence[bytes]],
    at: int,
) -> str: ...
