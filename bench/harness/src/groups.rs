//! The parts of the benchmark that can be run on their own.

use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Group {
    /// Loops of known length, which check the counters
    Counters,
    /// Empty ECALLs and OCALLs
    Calls,
    /// AEX, a miss, EREPORT, EGETKEY and a quote
    Events,
    /// Loading and touching 10 MiB
    #[value(name = "10m")]
    TenMib,
    /// Loading and touching 100 MiB
    #[value(name = "100m")]
    HundredMib,
    /// An enclave that is larger than the EPC
    Paging,
    /// Compute kernels
    Compute,
    /// Memory bandwidth
    Memory,
    /// A hash join
    HashJoin,
    /// SQLite under YCSB
    Sqlite,
    /// A TLS server
    Tls,
    /// Exitless calls and two vCPUs, in time; it needs two idle cores
    Timing,
}

impl Group {
    /// The cases of `bench/guest` that are counted and traced.
    pub fn traced_cases(self) -> &'static [&'static str] {
        match self {
            Self::Calls => &[
                "null_ioctl",
                "ecall_enclu",
                "ecall_ioctl",
                "ocall_enclu",
                "ocall_ioctl",
            ],
            Self::Events => &["aex_resume", "fill", "ereport", "egetkey"],
            _ => &[],
        }
    }

    /// Those that are only counted.
    pub fn other_cases(self) -> &'static [&'static str] {
        match self {
            Self::Counters => &["known_loop", "known_enclave_loop"],
            Self::Events => &["tick", "quote"],
            Self::TenMib => &["load_10", "resident_10", "untouched_10"],
            Self::HundredMib => &["load_100", "resident_100", "untouched_100"],
            Self::Paging => &["paging"],
            _ => &[],
        }
    }

    /// The program of `bench/workloads`.
    pub fn workload(self) -> Option<&'static str> {
        match self {
            Self::Compute => Some("compute"),
            Self::Memory => Some("memory"),
            Self::HashJoin => Some("hash-join"),
            Self::Sqlite => Some("sqlite"),
            Self::Tls => Some("tls"),
            _ => None,
        }
    }
}
