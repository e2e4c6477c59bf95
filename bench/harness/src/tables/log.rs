//! What the protected log costs.

use super::{judged, per_unit};
use crate::markdown::Table;
use crate::results::Results;

/// Each case, its label, and the most switches that it should take for a record.
const CASES: [(&str, &str, Option<f64>); 9] = [
    ("call_without_log", "A null call, with the log off", None),
    ("call_not_chosen", "A null call that is not chosen", None),
    ("call_ahead", "A null call that is stored ahead", Some(2.0)),
    ("line_ahead", "A line of 100 bytes", Some(2.0)),
    (
        "audit_without_log",
        "An audit record under load, with the log off",
        None,
    ),
    ("audit_under_load", "An audit record under load", Some(0.05)),
    (
        "audit_every_millisecond",
        "An audit record, with pauses of 1 ms between calls",
        None,
    ),
    (
        "audit_alone",
        "An audit record, with pauses of 30 ms between calls",
        None,
    ),
    ("log_release", "A release", None),
];

pub fn log(results: &Results) -> Table {
    let rows = CASES.into_iter().filter_map(|(name, label, target)| {
        let sample = results.count(name)?;
        let switches = sample.per_unit(sample.switches);
        // The guest's instructions in a pause are not the record's.
        let has_pauses = label.contains("pauses");
        Some(vec![
            label.into(),
            format!("{switches:.3}"),
            per_unit(sample, sample.vmpl0),
            if has_pauses {
                String::new()
            } else {
                per_unit(sample, sample.vmpl2)
            },
            target.map_or_else(String::new, |most| {
                judged(format!("{most} switches"), switches <= most)
            }),
        ])
    });
    Table {
        name: "log",
        title: "The protected log",
        heading: "Event|Switches|VMPL0 instructions|VMPL2 instructions|Target",
        rows: rows.collect(),
    }
}
