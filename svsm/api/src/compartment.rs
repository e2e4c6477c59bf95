//! A *compartment* is a measured program that runs in ring 3, on page tables of its own, on behalf
//! of one protocol. It holds code that is too large or too foreign to be trusted with enclaves.
//!
//! The program asks the monitor for something by executing SYSCALL with [`REPLY`] or [`RANDOM`] in
//! RAX. Any other exception ends it. The numbers are arbitrary, so that a crash at an undefined
//! instruction does not pass for a request.

use snp::Page;

/// The linear address of the page through which requests and replies pass.
pub const MESSAGE: u64 = 0x10_0000;
/// Replies with the first RDX bytes of the message page. The program continues when that page holds
/// the next request, whose length is then in RDX.
pub const REPLY: u64 = u64::from_le_bytes(*b"cm:reply");
/// Asks for eight random bytes in RDX.
pub const RANDOM: u64 = u64::from_le_bytes(*b"cm:rand8");

/// Why [`Compartment::run`] has no reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The tick came. Running the program again continues its work.
    Tick,
    /// The program has ended, and never runs again in this boot.
    Ended,
}

/// A protocol's compartment. The program starts without a request, so it speaks first.
pub trait Compartment<Cpu>: Send {
    /// Puts a request of at most one page into the message page. The program must have replied to
    /// the previous one.
    fn send(&mut self, request: &[u8]);
    /// Runs the program until it replies, and returns the length of the reply in `into`. A program
    /// that faults, or that uses up its ticks for one reply, is ended.
    fn run(&mut self, cpu: &mut Cpu, into: &mut Page) -> Result<usize, Stop>;
    /// Ends the program, and tells the host's log the reason unless it has ended already.
    fn end(&mut self, cpu: &mut Cpu, reason: core::fmt::Arguments);
}
