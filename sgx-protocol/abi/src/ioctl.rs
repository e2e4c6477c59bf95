//! The ioctls of `/dev/nestedsgx`.

use crate::call::{MonitorStatus, Outcome, Registers};

/// Linux's `_IOC`, with the type of its own SGX ioctls. Those have low numbers.
const fn request<T>(direction: u32, number: u32) -> u32 {
    direction << 30 | (size_of::<T>() as u32) << 16 | 0xa4 << 8 | number
}

const IOC_NONE: u32 = 0;
const IOC_WRITE: u32 = 1;
const IOC_READ: u32 = 2;

declare! {
    /// The version of the ioctls. Later ones add requests and use reserved fields.
    /// Version 2 adds `ENTER_FOLLOW_STACK`, and the counters from `reclaims` on.
    constant IOCTL_VERSION(2)

    /// The driver's state. Counters run from the loading of the module.
    struct DriverStatus {
        /// The driver's `IOCTL_VERSION`.
        ioctl_version: u32,
        /// The VMPL at which Linux runs.
        vmpl: u32,
        /// Entries that applications asked for by ioctl.
        ioctl_entries: u64,
        /// Entries that applications asked for by ENCLU, which traps.
        trap_entries: u64,
        /// Calls to the monitor.
        monitor_calls: u64,
        /// Misses in the shadow tables resolved with an EPC page.
        epc_faults: u64,
        /// Misses in the shadow tables resolved with a page of the application.
        host_faults: u64,
        /// Ranges taken out of the shadow tables.
        invalidations: u64,
        /// Exceptions passed on to applications.
        exceptions: u64,
        /// Times that pages were evicted because a call found the EPC full.
        reclaims: u64,
        /// Times that an address space's shadow tables were taken back for that reason.
        tables_reclaimed: u64,
        /// Enclave pages that are in the EPC now, without SECSs and version arrays.
        resident_pages: u64,
        /// Enclave pages that are in guest memory or swap now.
        evicted_pages: u64,
        /// Entries that a serving vCPU made.
        exitless_entries: u64,
        /// Entries that switched level although exitless calls were on.
        exitless_fallbacks: u64,
        /// Zero.
        reserved: [u64; 18],
    }

    /// The argument of `IOC_STATUS`, all of it output.
    struct IocStatus {
        /// The monitor's state.
        monitor: MonitorStatus,
        /// The driver's state.
        driver: DriverStatus,
    }

    /// A flag of `IOC_ENTER`. On success the caller's real RSP becomes `registers.rsp`,
    /// as after an ENCLU, so a signal's frame goes below what the enclave has put
    /// on the stack.
    constant ENTER_FOLLOW_STACK(2)

    /// The argument of `IOC_ENTER`.
    struct IocEnter {
        /// In and out: the registers, as around an ENCLU. The enclave is the one
        /// mapped at RBX. The caller's real general registers do not change; its
        /// vector registers do, as with ENCLU.
        registers: Registers,
        /// Out: how the entry ended. An exception raises no signal.
        outcome: Outcome,
        /// Zero, or `ENTER_FOLLOW_STACK`.
        flags: u64,
        /// Zero.
        reserved: [u64; 8],
    }

    /// The argument of `IOC_TARGET_INFO`.
    struct IocTargetInfo {
        /// The address of `TARGET_INFO_SIZE` bytes that receive it.
        target_info: u64,
        /// Zero.
        reserved: [u64; 3],
    }

    /// The argument of `IOC_QUOTE`.
    struct IocQuote {
        /// The address of a report of `REPORT_SIZE` bytes.
        report: u64,
        /// The address of a buffer for the quote, written only on success.
        quote: u64,
        /// In: the size of that buffer. Out, also with ERANGE: the size of the quote.
        quote_size: u64,
        /// Zero.
        reserved: [u64; 5],
    }

    /// Reads the state of the monitor and of the driver.
    constant IOC_STATUS(request::<IocStatus>(IOC_READ, 0xc0))

    /// EENTER or ERESUME without the trap. It returns 0 for every kind of exit.
    /// The driver handles ticks and misses in the shadow tables itself, so an
    /// interrupt means that a signal or other work of the kernel's was waiting for
    /// the thread: repeat the ioctl as it is to resume.
    constant IOC_ENTER(request::<IocEnter>(IOC_READ | IOC_WRITE, 0xc1))

    /// Reads the TARGETINFO at which an enclave aims a report to have it quoted.
    constant IOC_TARGET_INFO(request::<IocTargetInfo>(IOC_WRITE, 0xc2))

    /// Turns such a report into a quote without certificates. It fails with EBADMSG
    /// for any other report, ERANGE for a short buffer, ETIMEDOUT after a minute of
    /// throttling, and EIO if the firmware fails.
    constant IOC_QUOTE(request::<IocQuote>(IOC_READ | IOC_WRITE, 0xc3))

    /// Replaces the SNP report in later quotes with a fresh one. It takes no
    /// argument, needs CAP_SYS_ADMIN, and waits and fails as `IOC_QUOTE` does.
    constant IOC_REFRESH(request::<()>(IOC_NONE, 0xc4))
}
