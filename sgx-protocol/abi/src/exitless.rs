//! Entries with no switch of level: one vCPU waits in the monitor, and enters for the others.
//!
//! This came with version 2 of the protocol, and follows the rules of [`crate::call`].

use crate::call::{Enter, Head};

declare! {
    /// Serves the entries that are posted in a mailbox, until a tick. The calling vCPU's own
    /// vector registers are lost, and its XCR0 stands for that of those who post.
    struct Serve {
        /// The common head.
        head: Head,
        /// The guest physical address of a page that starts with the mailbox.
        mailbox: u64,
        /// Out: how many entries it served.
        served: u32,
        /// How many ticks it may let pass, up to `SERVE_MAX_EXTRA_TICKS`. It lets one pass only if
        /// it has served an entry since the last. Every tick still interrupts a running entry.
        extra_ticks: u32,
        /// Zero.
        reserved: [u32; 2],
    }

    /// The most ticks that SERVE lets pass.
    constant SERVE_MAX_EXTRA_TICKS(7)

    /// Where in a mailbox's page the vector registers are.
    constant MAILBOX_VECTORS(1024)

    /// Their size: a standard-format XSAVE area for x87, SSE and AVX.
    constant MAILBOX_VECTORS_SIZE(832)

    /// One entry at a time, on its way to a serving vCPU and back.
    ///
    /// Fill in `enter` and the vector registers, write a new ticket to `posted`, and wait for it
    /// in `answered`. To withdraw it, clear `posted`, fence, and read `taken`: if the ticket is
    /// there, wait for `answered` after all. An entry that was withdrawn in time is left as it is.
    /// So is a block of the wrong size, but its ticket is answered, which shows that a vCPU is there.
    ///
    /// EENTER reads the vector registers, and raises #GP where XRSTOR would. EEXIT writes them.
    /// After an asynchronous exit, it is for the caller to reset its own.
    struct Mailbox {
        /// By the guest: the ticket of the entry that is waiting, or zero.
        posted: u64,
        /// Keeps each side's words in a cache line of their own.
        padding: [u64; 7],
        /// By the monitor: the last ticket that it saw.
        taken: u64,
        /// By the monitor: the last ticket that it has finished with.
        answered: u64,
        /// By the monitor, at an EEXIT: the components of the vector registers that it wrote.
        components: u64,
        /// More such padding.
        more_padding: [u64; 5],
        /// In and out: the block of ENTER.
        enter: Enter,
    }
}
