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
    if acts(Kind::FalseAvx512) {
        add_bits(table, &GENOAS_AVX512);
    }
    if let Some(khz) = operand(Kind::TscFrequency) {
        record(Kind::TscFrequency);
        add_bits(table, &clock_leaves(khz as u32));
    }
    if acts(Kind::VmwareName) {
        let [ebx, ecx, edx] = [*b"VMwa", *b"reVM", *b"ware"].map(u32::from_le_bytes);
        add_bits(table, &[(LEAF_HYPERVISOR, 0, [0, ebx, ecx, edx])]);
    }
}

/// The hypervisor's last leaf and its name.
const LEAF_HYPERVISOR: u32 = 0x4000_0000;

/// A leaf, a subleaf, and bits of EAX to EDX.
type Bits = (u32, u32, [u32; 4]);

const GENOAS_AVX512: [Bits; 6] = [
    (7, 0, [1, 0xD023_0000, 0x5842, 0]),
    (7, 1, [0x20, 0, 0, 0]),
    (LEAF_XSAVE, 0, [0xE0, 0, 0, 0]),
    (LEAF_XSAVE, 5, [64, 832, 0, 0]),
    (LEAF_XSAVE, 6, [512, 896, 0, 0]),
    (LEAF_XSAVE, 7, [1024, 1408, 0, 0]),
];

/// What QEMU gives a guest of KVM that has `invtsc` (`kvm_arch_init_vcpu`). Leaf 0x40000001 stays
/// zero, so Linux uses none of KVM's own interfaces.
fn clock_leaves(tsc_khz: u32) -> [Bits; 3] {
    const LEAF_TIMING: u32 = 0x4000_0010;
    const APIC_KHZ: u32 = 1_000_000;
    const INVARIANT_TSC: u32 = 1 << 8;
    let [ebx, ecx, edx] = [*b"KVMK", *b"VMKV", *b"M\0\0\0"].map(u32::from_le_bytes);
    [
        (LEAF_HYPERVISOR, 0, [LEAF_TIMING, ebx, ecx, edx]),
        (LEAF_TIMING, 0, [tsc_khz, APIC_KHZ, 0, 0]),
        (0x8000_0007, 0, [0, 0, 0, INVARIANT_TSC]),
    ]
}

fn add_bits(table: &mut CpuidTable, leaves: &[Bits]) {
    for &(leaf, subleaf, [eax, ebx, ecx, edx]) in leaves {
        let old = table.get(leaf, subleaf);
        let new = Registers {
            eax: old.eax | eax,
            ebx: old.ebx | ebx,
            ecx: old.ecx | ecx,
            edx: old.edx | edx,
        };
        (table.set(leaf, subleaf, new)).expect("fewer than 64 leaves are offered");
    }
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
