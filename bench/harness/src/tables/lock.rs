//! What the kernel lock costs.

use super::{judged, per_unit};
use crate::markdown::Table;
use crate::results::Results;

/// Each case and its label.
const CASES: [(&str, &str); 5] = [
    ("call_before_lock", "A null call, before the lock"),
    ("call_under_lock", "A null call, under the lock"),
    ("patched_site", "A patched site"),
    ("idle_second", "A second of one idle vCPU"),
    ("locking", "Locking a guest of 1 GiB"),
];

pub fn lock(results: &Results) -> Table {
    let rows = CASES.into_iter().filter_map(|(name, label)| {
        let sample = results.count(name)?;
        let target = (name == "call_under_lock").then(|| judged("no switch", sample.switches == 0));
        Some(vec![
            label.into(),
            per_unit(sample, sample.switches),
            per_unit(sample, sample.vmpl0),
            per_unit(sample, sample.vmpl2),
            target.unwrap_or_default(),
        ])
    });
    Table {
        name: "lock",
        title: "The kernel lock",
        heading: "Event|Switches|VMPL0 instructions|VMPL2 instructions|Target",
        rows: rows.collect(),
    }
}
