//! What the host tells VMPL0: the memory map, the CPUID page and the firmware's replies.

use core::ops::Range;

use snp::PAGE_SIZE;
use snp::cpuid::{CpuidTable, LEAF_SEV, LEAF_XSAVE, Registers};
use snp::message::Message;
use snp_misbehaviour::Kind;
use spin::mutex::SpinMutex;
use zerocopy::IntoBytes;

use super::{acts, operand, record};

/// What the memory map lists after the real RAM.
pub fn extra_memory() -> Option<Range<u64>> {
    let start = operand(Kind::ExtraMemory)?;
    record(Kind::ExtraMemory);
    Some(start..start.saturating_add(PAGE_SIZE))
}

/// Falsifies the CPUID page. Real firmware checks parts of it, and might refuse the launch.
pub fn cpuid_page(table: &mut CpuidTable) {
    const AVX: u32 = 2;
    let mut change = |kind, leaf, subleaf, change: fn(&mut Registers)| {
        if acts(kind) {
            let mut registers = table.get(leaf, subleaf);
            change(&mut registers);
            (table.set(leaf, subleaf, registers)).expect("the leaf is in the table");
        }
    };
    change(Kind::FalseCBit, LEAF_SEV, 0, |sev| sev.ebx -= 1);
    change(Kind::ShortXsave, LEAF_XSAVE, AVX, |avx| avx.eax /= 2);
}

/// Changes a reply of the firmware on its way to VMPL0.
pub fn firmware_reply(reply: &mut Message) {
    /// A byte of the key in a key reply, and of the report in a report reply.
    const IN_THE_PAYLOAD: usize = 0x60 + 0x30;
    static PREVIOUS: SpinMutex<Option<Message>> = SpinMutex::new(None);

    let previous = PREVIOUS.lock().replace(reply.clone());
    if let Some(previous) = previous.filter(|_| acts(Kind::ReplayedReplies)) {
        *reply = previous;
    }
    if acts(Kind::ChangedReplies) {
        reply.as_mut_bytes()[IN_THE_PAYLOAD] ^= 1;
    }
}
