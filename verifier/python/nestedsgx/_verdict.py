"""The two outcomes of a verification."""

from typing import Any


class Claims(dict[str, Any]):
    """What trusted evidence says: the fields of `nestedsgx verify --json`, with bytes in hex.

    Each field is both a key and an attribute. The attributes below have types.
    """

    emulated: bool
    revocation_checked: bool
    minimum_tcb_checked: bool
    key_digest: str | None
    monitor_name: str | None
    enclave_name: str | None
    product: str
    chip_id: str
    reported_tcb: dict[str, int]
    measurement: str
    id_key_digest: str | None
    family_id: str | None
    guest_svn: int
    mrenclave: str
    mrsigner: str
    isv_prod_id: int
    isv_svn: int
    debug: bool
    resident: bool
    report_data: str

    def __init__(self, fields: dict[str, Any]) -> None:
        super().__init__(fields)
        vars(self).update(fields)


class Refused(Exception):
    """The evidence must not be trusted, or an input cannot be read.

    Match on `reason`, which is stable across releases. The other texts are for people. `verdict` is
    the whole JSON verdict, whose claims are unverified.
    """

    def __init__(self, verdict: dict[str, Any]) -> None:
        super().__init__(verdict)
        self.verdict = verdict
        self.reason: str = verdict["reason"]
        self.link: str = verdict["link"]
        self.message: str = verdict["message"]
        self.expected: str | None = verdict["expected"]
        self.found: str | None = verdict["found"]
        self.hint: str | None = verdict["hint"]

    def __str__(self) -> str:
        lines = [f"{self.link}: {self.message} [{self.reason}]"]
        if self.expected is not None:
            lines += [f"expected: {self.expected}", f"found:    {self.found}"]
        if self.hint is not None:
            lines.append(self.hint)
        return "\n  ".join(lines)
