//! The ioctls of `/dev/nestedsgx-log`, and the bodies of the records that its module writes.
//!
//! The module only passes the monitor's own formats on. The crate `log-format` defines those.

use crate::ioctl::{IOC_WRITE, request};

declare! {
    /// What a record of the protected log is about, and so what follows its `LogEvent`.
    codes LogKind {
        /// The log has started.
        /// The `LogRules` follow.
        START = 1,
        /// A system call is about to run.
        /// A `LogCall` follows.
        CALL = 2,
        /// A program is about to run its first instruction.
        /// A `LogProgram` follows.
        PROGRAM = 3,
        /// A module is about to run its first instruction.
        /// Its name follows.
        MODULE = 4,
        /// A program has written a line.
        /// The line follows, without its newline.
        LINE = 5,
        /// Linux's audit system has made a record.
        /// Its 32-bit type and its text follow.
        AUDIT = 6,
    }

    /// The start of each body. It describes the task that was running. IDs are those of the first
    /// namespaces.
    struct LogEvent {
        /// The guest's clock, in nanoseconds since 1970.
        time: u64,
        kind: LogKind,
        pid: u32,
        ppid: u32,
        uid: u32,
        euid: u32,
        /// The user who logged in, or all ones if Linux knows none.
        auid: u32,
        /// The name that the task gives itself, padded with zeros.
        comm: [u8; 16],
    }

    /// With this flag, a system call or a module fails if the log refuses its record.
    constant LOG_DENY(1)

    /// The largest log, in MiB.
    constant LOG_MAX_MEBIBYTES(1024)

    /// What the log stores ahead, and how.
    struct LogRules {
        /// Bit N chooses the x86-64 system call N. Any bit also chooses `io_uring_setup`, the two
        /// calls that load a module, and all calls of 32-bit and x32 programs, which have no bit.
        calls: [u64; 8],
        /// Zero or `LOG_DENY`.
        flags: u32,
        /// The log's size in MiB, which is even.
        mebibytes: u32,
    }

    /// A system call. For each bit of `texts`, from the lowest, a string and a zero byte follow.
    struct LogCall {
        number: u32,
        /// 64, or 32 for a call through the i386 interface.
        bits: u32,
        arguments: [u64; 6],
        /// Bit N is set if the string at argument N has been copied. It is only a hint, since the
        /// program can change it before Linux reads it.
        texts: u32,
        reserved: u32,
    }

    /// A program. Three things follow: the name that was passed to `execve` and the path of the file
    /// that runs, each with a zero byte, and the start of the arguments, separated by zero bytes.
    struct LogProgram {
        /// The size of all the arguments, with their zero bytes.
        argument_bytes: u32,
    }

    /// The argument of `IOC_LOG_START`.
    struct IocLogStart {
        rules: LogRules,
        /// The address of the collector's key, which has 97 bytes.
        key: u64,
    }

    /// The argument of `IOC_LOG_HEAD`.
    struct IocLogHead {
        /// The address of 257 bytes for the head.
        head: u64,
        /// The address of a nonce of 64 bytes, or zero for a head without a report.
        nonce: u64,
        /// The address of 1,184 bytes for the SNP report on the nonce and the head.
        report: u64,
    }

    /// The argument of `IOC_LOG_READ`.
    struct IocLogRead {
        /// How many bytes of the log come before the first one to copy.
        offset: u64,
        /// The address to copy them to.
        buffer: u64,
        length: u64,
    }

    /// The argument of `IOC_LOG_RELEASE`.
    struct IocLogRelease {
        /// The address of the collector's release, which has 144 bytes.
        release: u64,
    }

    /// Starts the log, for the rest of the boot. The ioctl needs CAP_SYS_ADMIN. It fails with EEXIST
    /// if the log has been opened before, EKEYREJECTED for a key that is not on the curve, and
    /// ENOMEM if the guest cannot spare the memory. All the log's ioctls need a file that is open
    /// for reading.
    constant IOC_LOG_START(request::<IocLogStart>(IOC_WRITE, 0xd0))

    /// Stores the records that wait in a batch, and gets the head. The ioctl fails with EAGAIN if the
    /// SNP firmware gives no report, as when the host throttles requests.
    constant IOC_LOG_HEAD(request::<IocLogHead>(IOC_WRITE, 0xd1))

    /// Copies bytes of the log. Only those between the head's two marks are records.
    constant IOC_LOG_READ(request::<IocLogRead>(IOC_WRITE, 0xd2))

    /// Frees the space of records. The ioctl fails with EKEYREJECTED unless the log's collector has
    /// signed the release for this boot.
    constant IOC_LOG_RELEASE(request::<IocLogRelease>(IOC_WRITE, 0xd3))
}
