//! The status in Prometheus's text format, version 0.0.4.

use std::collections::BTreeMap;

use nestedsgx_abi::call::FEATURE_RESIDENT;
use nestedsgx_abi::ioctl::{EnclaveInfo, GroupInfo};
use nestedsgx_client::{Enclave, Group, Status};
use nestedsgx_verifier::lock;
use nestedsgx_verifier::log::Head;

use super::PAGE_SIZE;

/// The text so far. A metric whose name ends in `_total` is a counter, and any other a gauge.
#[derive(Default)]
struct Page(String);

impl Page {
    /// Adds a metric with a sample for each of `values`, whose labels are written already.
    fn metric(&mut self, name: &str, help: &str, values: impl IntoIterator<Item = (String, u64)>) {
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        self.0 += &format!("# HELP nestedsgx_{name} {help}\n# TYPE nestedsgx_{name} {kind}\n");
        for (labels, value) in values {
            self.0 += &format!("nestedsgx_{name}{labels} {value}\n");
        }
    }

    fn single(&mut self, name: &str, help: &str, value: impl Into<u64>) {
        self.metric(name, help, [(String::new(), value.into())]);
    }

    fn by(&mut self, label: &str, name: &str, help: &str, values: &[(&str, u64)]) {
        let sample = |&(text, value): &(&str, u64)| (labels(&[(label, text)]), value);
        self.metric(name, help, values.iter().map(sample));
    }
}

fn labels(pairs: &[(&str, &str)]) -> String {
    let pair = |(name, text): &(&str, &str)| {
        let text = (text.replace('\\', r"\\").replace('"', "\\\"")).replace('\n', r"\n");
        format!("{name}=\"{text}\"")
    };
    format!("{{{}}}", Vec::from_iter(pairs.iter().map(pair)).join(","))
}

pub fn metrics(
    status: &Status,
    enclaves: &[Enclave],
    groups: &[Group],
    log: Option<&Head>,
    lock: Option<&lock::Status>,
) -> String {
    let mut page = Page::default();
    add_state(&mut page, status);
    add_counters(&mut page, status);
    add_users(&mut page, enclaves);
    add_limits(&mut page, groups);
    if let Some(head) = log {
        add_log(&mut page, head);
    }
    page.single(
        "kernel_locked",
        "Whether the kernel's code is locked.",
        lock.is_some(),
    );
    if let Some(status) = lock {
        add_lock(&mut page, status);
    }
    page.0
}

fn add_lock(page: &mut Page, status: &lock::Status) {
    page.by(
        "outcome",
        "lock_patches_total",
        "Writes to the locked code that the kernel has asked the monitor for.",
        &[
            ("written", status.patches.get()),
            ("refused", status.refused_patches.get()),
        ],
    );
    page.single(
        "lock_violations_total",
        "vCPUs that have run into the lock.",
        status.violations.get(),
    );
}

fn add_log(page: &mut Page, head: &Head) {
    page.single("log_bytes", "The size of the protected log.", head.capacity);
    page.single(
        "log_used_bytes",
        "What its records take until a collector releases them.",
        nestedsgx_verifier::log::used_bytes(head),
    );
    page.single(
        "log_records_total",
        "Records that it has stored.",
        head.end.records,
    );
    page.single(
        "log_refused_records_total",
        "Records that it has refused.",
        head.refused,
    );
}

fn add_state(page: &mut Page, Status { monitor, driver }: &Status) {
    let [major, minor, patch] = monitor.version;
    let is_resident = monitor.features & u64::from(FEATURE_RESIDENT) != 0;
    let info = labels(&[
        ("monitor_version", &format!("{major}.{minor}.{patch}")),
        ("resident", &is_resident.to_string()),
    ]);
    page.metric(
        "info",
        "The monitor's version and the mode of the launch.",
        [(info, 1)],
    );
    for (name, help, pages) in [
        (
            "epc_bytes",
            "The size of the EPC.",
            monitor.epc_pages.into(),
        ),
        (
            "epc_free_bytes",
            "EPC that is not in use.",
            monitor.free_epc_pages.into(),
        ),
        (
            "resident_bytes",
            "Enclave pages in the EPC.",
            driver.resident_pages,
        ),
        (
            "evicted_bytes",
            "Enclave pages in the guest's memory or swap.",
            driver.evicted_pages,
        ),
    ] {
        page.single(name, help, pages * PAGE_SIZE);
    }
    page.single("enclaves", "Enclaves that exist.", monitor.enclaves);
    page.single(
        "max_enclaves",
        "Enclaves that can exist at once.",
        monitor.max_enclaves,
    );
    page.single(
        "address_spaces",
        "Sets of shadow page tables.",
        monitor.spaces,
    );
    page.single(
        "max_address_spaces",
        "Sets that can exist at once.",
        monitor.max_spaces,
    );
}

fn add_counters(page: &mut Page, Status { monitor, driver }: &Status) {
    let entries = [("EENTER", monitor.eenters), ("ERESUME", monitor.eresumes)];
    page.by("leaf", "entries_total", "Entries into enclaves.", &entries);
    let exits = [
        ("EEXIT", monitor.eexits),
        ("tick", monitor.tick_exits),
        ("exception", monitor.exception_exits),
    ];
    page.by(
        "cause",
        "exits_total",
        "Exits from enclaves. Misses count as exceptions.",
        &exits,
    );
    let added = [
        ("EADD", monitor.pages_added),
        ("EAUG", monitor.pages_augmented),
    ];
    page.by(
        "leaf",
        "pages_added_total",
        "Pages added to enclaves.",
        &added,
    );
    let misses = [
        ("enclave", driver.epc_faults),
        ("application", driver.host_faults),
    ];
    page.by(
        "memory",
        "misses_total",
        "Misses in shadow page tables.",
        &misses,
    );
    for (name, help, value) in [
        (
            "pages_evicted_total",
            "Pages evicted from the EPC.",
            monitor.pages_evicted,
        ),
        (
            "pages_loaded_total",
            "Evicted pages loaded again.",
            monitor.pages_loaded,
        ),
        (
            "tables_reclaimed_total",
            "Sets of shadow page tables taken back.",
            driver.tables_reclaimed,
        ),
        (
            "reports_total",
            "Reports that enclaves have made.",
            monitor.ereports,
        ),
        (
            "exceptions_total",
            "Exceptions passed on to applications.",
            driver.exceptions,
        ),
        (
            "monitor_calls_total",
            "Calls from the driver to the monitor.",
            driver.monitor_calls,
        ),
        (
            "exitless_entries_total",
            "Entries that an exitless server made.",
            driver.exitless_entries,
        ),
        (
            "exitless_fallbacks_total",
            "Entries that no exitless server took.",
            driver.exitless_fallbacks,
        ),
    ] {
        page.single(name, help, value);
    }
}

/// Sums up by control group and user. A series for each enclave would be new at every start.
fn add_users(page: &mut Page, enclaves: &[Enclave]) {
    let mut users = BTreeMap::<String, Vec<&EnclaveInfo>>::new();
    for Enclave { info, group } in enclaves {
        let user = labels(&[
            ("cgroup", &group.to_string_lossy()),
            ("uid", &info.uid.to_string()),
        ]);
        users.entry(user).or_default().push(info);
    }
    let mut add = |name, help, value: fn(&EnclaveInfo) -> u64| {
        let sum = |enclaves: &[&EnclaveInfo]| enclaves.iter().copied().map(value).sum();
        page.metric(
            name,
            help,
            users.iter().map(|(user, all)| (user.clone(), sum(all))),
        );
    };
    add(
        "user_enclaves",
        "The enclaves of one user in one control group.",
        |_| 1,
    );
    add(
        "user_epc_bytes",
        "All EPC that those enclaves take.",
        |it| it.epc_pages * PAGE_SIZE,
    );
    add("user_evicted_bytes", "Their evicted pages.", |it| {
        it.evicted_pages * PAGE_SIZE
    });
}

fn add_limits(page: &mut Page, groups: &[Group]) {
    let label = |group: &Group| labels(&[("cgroup", &group.path.to_string_lossy())]);
    // Two paths that are not UTF-8 can read the same, and a series must not come twice.
    let groups = BTreeMap::from_iter(groups.iter().map(|group| (label(group), &group.info)));
    let mut add = |name, help, pages: fn(&GroupInfo) -> Option<u64>| {
        let sample =
            |(label, info): (&String, &&GroupInfo)| Some((label.clone(), pages(info)? * PAGE_SIZE));
        page.metric(name, help, groups.iter().filter_map(sample));
    };
    add(
        "cgroup_epc_bytes",
        "The EPC of a control group that has limits.",
        |it| Some(it.epc_pages),
    );
    add("cgroup_cap_bytes", "Its cap.", |it| {
        Some(it.cap_pages).filter(|&cap| cap != 0)
    });
    add("cgroup_reserve_bytes", "Its reserve.", |it| {
        Some(it.reserve_pages)
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_used_bytes_of_the_log_leave_out_what_is_released() {
        let mut head: Head = zerocopy::FromZeros::new_zeroed();
        (head.capacity, head.refused) = (4096.into(), 3.into());
        (head.end.records, head.end.bytes) = (50.into(), 9000.into());
        (head.released.records, head.released.bytes) = (40.into(), 8000.into());
        let text = metrics(&Status::default(), &[], &[], Some(&head), None);
        let samples = text
            .lines()
            .filter(|line| line.starts_with("nestedsgx_log_"));
        assert_eq!(
            Vec::from_iter(samples),
            [
                "nestedsgx_log_bytes 4096",
                "nestedsgx_log_used_bytes 1000",
                "nestedsgx_log_records_total 50",
                "nestedsgx_log_refused_records_total 3",
            ]
        );
    }

    #[test]
    fn a_users_enclaves_are_summed_and_the_name_of_a_group_stays_text() {
        let enclave = |uid, epc_pages| Enclave {
            info: EnclaveInfo {
                uid,
                epc_pages,
                ..EnclaveInfo::default()
            },
            group: "/a\\x2d\"} 9\nb".into(),
        };
        let text = metrics(
            &Status::default(),
            &[enclave(7, 1), enclave(8, 5), enclave(7, 2)],
            &[],
            None,
            None,
        );
        let samples = text
            .lines()
            .filter(|line| line.starts_with("nestedsgx_user_epc_bytes"));
        assert_eq!(
            Vec::from_iter(samples),
            [
                r#"nestedsgx_user_epc_bytes{cgroup="/a\\x2d\"} 9\nb",uid="7"} 12288"#,
                r#"nestedsgx_user_epc_bytes{cgroup="/a\\x2d\"} 9\nb",uid="8"} 20480"#,
            ]
        );
    }
}
