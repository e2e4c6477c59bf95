//! The results as Markdown tables, each judged against its target.

use std::fmt;

use anyhow::{Context, Result};

use crate::results::{Results, Sample};

/// The traced cases, and whether each is to take two switches and no other exit.
pub const CALLS: [(&str, &str, bool); 9] = [
    ("null_ioctl", "Null ioctl", false),
    ("ecall_enclu", "ECALL by ENCLU", true),
    ("ecall_ioctl", "ECALL by ioctl", true),
    ("ocall_enclu", "OCALL by ENCLU", true),
    ("ocall_ioctl", "OCALL by ioctl", true),
    ("aex_resume", "ERESUME and AEX", false),
    ("fill", "ECALL with a fill", false),
    ("ereport", "ECALL with EREPORT", false),
    ("egetkey", "ECALL with EGETKEY", false),
];

pub struct Table {
    /// The name in a page's marks.
    name: &'static str,
    pub title: &'static str,
    /// The columns' names, with `|` between them.
    heading: &'static str,
    rows: Vec<Vec<String>>,
}

/// Those tables that have a row.
pub fn all(results: &Results) -> Vec<Table> {
    let tables = [
        calls, costly, long, projection, pages, workloads, exitless, scaling,
    ];
    let tables = tables.into_iter().map(|table| table(results));
    tables.filter(|table| !table.rows.is_empty()).collect()
}

/// With commas between the thousands.
pub fn number(value: u64) -> String {
    match value {
        0..1000 => value.to_string(),
        _ => format!("{},{:03}", number(value / 1000), value % 1000),
    }
}

fn per_unit(sample: &Sample, count: u64) -> String {
    number(sample.per_unit(count).round() as u64)
}

fn verdict(met: bool) -> String {
    if met { "met" } else { "**missed**" }.into()
}

fn row<const N: usize>(label: &str, counts: [u64; N]) -> Vec<String> {
    [label.into()]
        .into_iter()
        .chain(counts.map(number))
        .collect()
}

fn calls(results: &Results) -> Table {
    let rows = CALLS.iter().filter_map(|&(name, label, has_target)| {
        let sample = results.count(name)?;
        let trace = sample.trace.as_ref()?;
        let other_exits = sample.host_exits.saturating_sub(sample.switches);
        let counts = [sample.switches, other_exits, trace.monitor, trace.kernel];
        let mut row = row(label, counts);
        let is_met = (sample.switches, other_exits) == (2, 0);
        row.push(if has_target {
            verdict(is_met)
        } else {
            String::new()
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

fn costly(results: &Results) -> Table {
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

fn long(results: &Results) -> Table {
    let cases = [("tick", "A tick in an enclave"), ("quote", "A quote")];
    let rows = cases.into_iter().filter_map(|(name, label)| {
        let sample = results.count(name)?;
        let other_exits = sample.host_exits.saturating_sub(sample.switches);
        Some(vec![
            label.into(),
            format!("{:.1}", sample.per_unit(sample.switches)),
            format!("{:.1}", sample.per_unit(other_exits)),
            per_unit(sample, sample.vmpl0),
            per_unit(sample, sample.vmpl2),
        ])
    });
    Table {
        name: "long",
        title: "Means, with ticks",
        heading: "Event|Switches|Other exits|VMPL0 instructions|VMPL2 instructions",
        rows: rows.collect(),
    }
}

/// The paper's figures are cycles of an EPYC 7543.
fn projection(results: &Results) -> Table {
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

fn pages(results: &Results) -> Table {
    let cases = [
        ("load_10", "Load and measure 10 MiB", Some(256)),
        ("load_100", "Load and measure 100 MiB", Some(256)),
        ("resident_10", "Touch 10 MiB, resident", Some(64)),
        ("resident_100", "Touch 100 MiB, resident", Some(64)),
        ("untouched_10", "Touch 10 MiB, never touched", Some(64)),
        ("untouched_100", "Touch 100 MiB, never touched", Some(64)),
        ("paging", "Touch 8 MiB, evicted", None),
    ];
    let rows = cases.into_iter().filter_map(|(name, label, target)| {
        let sample = results.count(name)?;
        let trips = sample.round_trips();
        Some(vec![
            label.into(),
            number(trips),
            format!("{:.1}", sample.units as f64 / trips as f64),
            per_unit(sample, sample.vmpl0),
            per_unit(sample, sample.vmpl2),
            target.map_or_else(String::new, |pages| {
                format!("{pages}: {}", verdict(trips * pages <= sample.units))
            }),
        ])
    });
    Table {
        name: "pages",
        title: "Round trips without ticks, and instructions with them",
        heading: "Operation|Round trips|Pages per trip|VMPL0 per page|VMPL2 per page|Target",
        rows: rows.collect(),
    }
}

fn workloads(results: &Results) -> Table {
    let rows = results.comparisons().into_iter().map(|comparison| {
        let target = match comparison.program {
            "compute" | "memory" | "hash-join" => Some(2.0),
            "sqlite" => Some(5.0),
            _ => None,
        };
        vec![
            format!("{}: {}", comparison.program, comparison.region),
            number(comparison.native),
            number(comparison.enclave),
            format!("{:+.2}%", comparison.overhead()),
            number(comparison.switches),
            target.map_or_else(String::new, |most| {
                format!("{most}%: {}", verdict(comparison.overhead() <= most))
            }),
        ]
    });
    Table {
        name: "workloads",
        title: "Instructions of all levels",
        heading: "Workload|Native|Enclave|Overhead|Switches|Target",
        rows: rows.collect(),
    }
}

/// How many times as long `sample` has taken as `baseline`.
fn time_ratio(sample: &Sample, baseline: &Sample) -> Option<f64> {
    Some(sample.time? as f64 / baseline.time? as f64)
}

fn exitless(results: &Results) -> Table {
    let mut rows = Vec::new();
    for (entry, label) in [("enclu", "ENCLU"), ("ioctl", "ioctl")] {
        let baseline = results.timed(&format!("switching_{entry}"));
        rows.extend(["switching", "exitless"].into_iter().filter_map(|path| {
            let sample = results.timed(&format!("{path}_{entry}"))?;
            let ratio = time_ratio(sample, baseline?)?;
            let switches = sample.per_unit(sample.switches);
            let judged = (path == "exitless").then(|| verdict(switches < 0.05 && ratio <= 0.5));
            Some(vec![
                format!("By {label}, {path}"),
                format!("{:.3}", sample.per_unit(sample.ticks)),
                format!("{:.3}", sample.per_unit(sample.fallbacks.unwrap_or(0))),
                format!("{switches:.3}"),
                format!("{ratio:.2}"),
                judged.unwrap_or_default(),
            ])
        }));
    }
    Table {
        name: "exitless",
        title: "Timed calls, against the switching path",
        heading: "Empty ECALL|Ticks per call|Fallbacks per call|Switches per call|Median latency|Target",
        rows,
    }
}

fn scaling(results: &Results) -> Table {
    let cases = [("one_thread", "1"), ("two_threads", "2")];
    let rows = cases.into_iter().filter_map(|(name, label)| {
        let speed = time_ratio(results.timed("one_thread")?, results.timed(name)?)?;
        Some(vec![label.into(), format!("{speed:.2}")])
    });
    Table {
        name: "scaling",
        title: "Timed calls of one enclave, against one thread",
        heading: "Threads and vCPUs|Empty ECALLs in the same time",
        rows: rows.collect(),
    }
}

impl Table {
    /// Puts the table between its marks in a page.
    pub fn replace_in(&self, page: &str) -> Result<String> {
        const END: &str = "<!-- end -->";
        let begin = format!("<!-- table: {} -->", self.name);
        let (before, after) = (page.split_once(&begin))
            .and_then(|(before, rest)| Some((before, rest.split_once(END)?.1)))
            .with_context(|| format!("the page lacks {begin} or its {END}"))?;
        Ok(format!("{before}{begin}\n{self}{END}{after}"))
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let heading: Vec<_> = self.heading.split('|').map(String::from).collect();
        let width = |column: usize| {
            let cells = self.rows.iter().map(|row| row[column].len());
            cells.fold(heading[column].len(), usize::max)
        };
        let rule = (0..heading.len()).map(|column| match column {
            0 => "-".repeat(width(0)),
            _ => "-".repeat(width(column) - 1) + ":",
        });
        for row in [&heading, &rule.collect()].into_iter().chain(&self.rows) {
            for (column, cell) in row.iter().enumerate() {
                match column {
                    0 => write!(out, "| {cell:<0$} |", width(0))?,
                    _ => write!(out, " {cell:>0$} |", width(column))?,
                }
            }
            writeln!(out)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn loading(round_trips: u64) -> Table {
        let sample = Sample {
            name: "load_10".into(),
            units: 2560,
            switches: 2 * (round_trips + 7),
            ticks: 7,
            ..Sample::default()
        };
        pages(&Results {
            counts: vec![sample],
            ..Results::default()
        })
    }

    #[test]
    fn a_target_is_met_up_to_its_limit() {
        assert_eq!(loading(10).rows[0][5], "256: met");
        assert_eq!(loading(11).rows[0][5], "256: **missed**");
    }

    #[test]
    fn a_table_replaces_only_its_own_part_of_a_page() {
        let other = "<!-- table: calls -->\nkept\n<!-- end -->\n";
        let page =
            |table: &str| format!("{other}<!-- table: pages -->\n{table}<!-- end -->\n{other}");
        let table = loading(5);
        assert_eq!(
            table.replace_in(&page("old\n")).unwrap(),
            page(&table.to_string())
        );
        assert!(table.replace_in(other).is_err());
    }

    #[test]
    fn thousands_have_commas() {
        assert_eq!(
            [999, 1000, 12_003_004].map(number),
            ["999", "1,000", "12,003,004"]
        );
    }
}
