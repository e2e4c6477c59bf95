//! What the monitor says of the guest's kernel lock. See `docs/design/lock.md`.

pub use lock_format::{Status, Violation};
use serde_json::{Value, json};
use zerocopy::FromBytes;

use crate::Claims;
use crate::services::LOCK;

/// The status that these bytes are, as a manifest or as the body of a record.
pub fn status_in(bytes: &[u8]) -> Option<Status> {
    (Status::read_from_bytes(bytes).ok()).filter(|status| status.tag == lock_format::STATUS_TAG)
}

/// The violation that the body of a record is.
pub fn violation_in(body: &[u8]) -> Option<Violation> {
    (Violation::read_from_bytes(body).ok()).filter(|it| it.tag == lock_format::VIOLATION_TAG)
}

/// The status of the lock, if the claims list the monitor's services and the kernel is locked.
pub fn status(claims: &Claims) -> Option<Status> {
    let service = claims
        .services
        .as_ref()?
        .iter()
        .find(|it| it.guid == LOCK)?;
    status_in(&service.manifest).filter(Status::is_locked)
}

/// The status of a kernel that is locked, as fields of JSON.
pub fn describe(status: &Status) -> Value {
    json!({
        "code_bytes": status.code_bytes.get(),
        "sites": status.sites.get(),
        "grace": status.grace.get(),
        "patches": status.patches.get(),
        "refused_patches": status.refused_patches.get(),
        "violations": status.violations.get(),
    })
}
