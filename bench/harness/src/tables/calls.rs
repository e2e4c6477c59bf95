//! What single calls cost.

use super::{judged, per_unit, verdict};
use crate::markdown::{Table, number};
use crate::results::Results;

#[derive(Clone, Copy)]
pub enum Target {
    None,
    /// Two switches and no other exit.
    TwoSwitches,
    /// At most so many instructions in the monitor.
    Monitor(u64),
}

const KEY_LEAF: Target = Target::Monitor(10_000);

/// The traced cases that the tables show. An OCALL would only repeat the row of an ECALL.
pub const CALLS: [(&str, &str, Target); 8] = [
    ("null_ioctl", "Null ioctl", Target::None),
    ("ecall_enclu", "ECALL by ENCLU", Target::TwoSwitches),
    ("ecall_ioctl", "ECALL by ioctl", Target::TwoSwitches),
    ("aex_resume", "ERESUME and AEX", Target::None),
    ("fill", "ECALL with a fill", Target::None),
    ("ereport", "ECALL with EREPORT", KEY_LEAF),
    (
        "ereport_without_avx",
        "ECALL with EREPORT, no AVX",
        KEY_LEAF,
    ),
    ("egetkey", "ECALL with EGETKEY", KEY_LEAF),
];

fn row<const N: usize>(label: &str, counts: [u64; N]) -> Vec<String> {
    [label.into()]
        .into_iter()
        .chain(counts.map(number))
        .collect()
}

pub fn calls(results: &Results) -> Table {
    let rows = CALLS.iter().filter_map(|&(name, label, target)| {
        let sample = results.count(name)?;
        let trace = sample.trace.as_ref()?;
        let other_exits = sample.host_exits.saturating_sub(sample.switches);
        let counts = [sample.switches, other_exits, trace.monitor, trace.kernel];
        let mut row = row(label, counts);
        row.push(match target {
            Target::None => String::new(),
            Target::TwoSwitches => verdict((sample.switches, other_exits) == (2, 0)),
            Target::Monitor(most) => judged(number(most), trace.monitor <= most),
        });
        Some(row)
    });
    Table {
        name: "calls",
        title: "Switches and instructions of one call",
        heading: "Call|Switches|Other exits|Monitor|Guest kernel|Target",
        rows: rows.collect(),
    }
}

pub fn costly(results: &Results) -> Table {
    let rows = CALLS.iter().filter_map(|&(name, label, _)| {
        let trace = results.count(name)?.trace.as_ref()?;
        let counts = [
            trace.cr3_writes,
            trace.xsaves,
            trace.xrstors,
            trace.xsetbvs,
            trace.msr_writes,
            trace.repetitions,
        ];
        Some(row(label, counts))
    });
    Table {
        name: "costly",
        title: "Among those instructions",
        heading: "Call|CR3 writes|XSAVEs|XRSTORs|XSETBVs|MSR writes|String repetitions",
        rows: rows.collect(),
    }
}

pub fn long(results: &Results) -> Table {
    let cases = [
        ("tick", "A tick in an enclave", None),
        ("first_key", "ECALL with a first EGETKEY", None),
        ("quote", "A quote", Some(4_000_000)),
    ];
    let rows = cases.into_iter().filter_map(|(name, label, target)| {
        let sample = results.count(name)?;
        let other_exits = sample.host_exits.saturating_sub(sample.switches);
        Some(vec![
            label.into(),
            format!("{:.1}", sample.per_unit(sample.switches)),
            format!("{:.1}", sample.per_unit(other_exits)),
            per_unit(sample, sample.vmpl0),
            per_unit(sample, sample.vmpl2),
            target.map_or_else(String::new, |most| {
                judged(number(most), sample.vmpl0 <= most * sample.units)
            }),
        ])
    });
    Table {
        name: "long",
        title: "Means, with ticks",
        heading: "Event|Switches|Other exits|VMPL0 instructions|VMPL2 instructions|Target",
        rows: rows.collect(),
    }
}

pub fn tpm(results: &Results) -> Table {
    let cases = [
        ("pcr_extend", "One of many"),
        ("lone_pcr_extend", "After a pause of 10 ms"),
    ];
    let rows = cases.into_iter().filter_map(|(name, label)| {
        let sample = results.count(name)?;
        let other_exits = sample.host_exits.saturating_sub(sample.switches);
        let mut row = row(
            label,
            [sample.switches, other_exits, sample.vmpl0, sample.vmpl2],
        );
        row.push(judged("2 switches", sample.switches == 2));
        Some(row)
    });
    Table {
        name: "tpm",
        title: "One extension of a PCR",
        heading: "Extension|Switches|Other exits|VMPL0 instructions|VMPL2 instructions|Target",
        rows: rows.collect(),
    }
}

/// The paper's figures are cycles of an EPYC 7543.
pub fn projection(results: &Results) -> Table {
    const ROUND_TRIP: u64 = 19_400;
    const SDK: u64 = 5_500;
    const PAPERS_MONITOR: u64 = 12_000;
    const PAPERS_ECALL: u64 = 37_829;
    const COSTLY_INSTRUCTION: u64 = 200;

    let calls = CALLS.iter().filter(|(name, ..)| name.starts_with("ecall"));
    let rows = calls.filter_map(|&(name, label, _)| {
        let trace = results.count(name)?.trace.as_ref()?;
        let costly =
            trace.cr3_writes + trace.xsaves + trace.xrstors + trace.xsetbvs + trace.msr_writes;
        let instructions = trace.monitor + trace.kernel;
        let sum = ROUND_TRIP + SDK + instructions + costly * COSTLY_INSTRUCTION;
        let mut row = row(&format!("{label}, projected"), [ROUND_TRIP, SDK, sum]);
        let ours = format!("{} + {costly} x {COSTLY_INSTRUCTION}", number(instructions));
        row.insert(3, ours);
        Some(row)
    });
    let mut rows: Vec<_> = rows.collect();
    if !rows.is_empty() {
        rows.push(vec![
            "The paper's ECALL, measured".into(),
            number(ROUND_TRIP),
            format!("up to {}", number(SDK)),
            format!("about {}", number(PAPERS_MONITOR)),
            number(PAPERS_ECALL),
        ]);
    }
    Table {
        name: "projection",
        title: "A projection for hardware, in cycles",
        heading: "Call|Round trip|SDK|Monitor and driver|Total",
        rows,
    }
}
