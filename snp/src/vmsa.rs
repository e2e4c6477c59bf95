//! The VM save area (VMSA), an encrypted page that holds the registers of one VMPL of one vCPU. The
//! layout is the APM's state save area for SEV-ES.

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout};

use crate::vectors::VectorState;

/// EFER.SVME. A VMSA runs only while it is set.
pub const EFER_SVME: u64 = 1 << 12;

/// The guest physical address that KVM gives a VM's initial VMSA in the launch digest.
pub const LAUNCH_VMSA_ADDRESS: u64 = 0xFFFF_FFFF_F000;

/// The SEV_STATUS MSR. Bits 0 and 1 say that SEV and SEV-ES are active, and the [`SevFeatures`]
/// follow from bit 2.
pub const MSR_SEV_STATUS: u32 = 0xC001_0131;

bitflags::bitflags! {
    /// The flags in a VMSA's SEV_FEATURES field.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct SevFeatures: u64 {
        /// SNP is active.
        const SNP = 1 << 0;
        /// The host can inject only #HV.
        const RESTRICTED_INJECTION = 1 << 3;
        /// The debug registers are swapped with the rest of the state.
        const DEBUG_SWAP = 1 << 5;
    }
}

/// A segment or descriptor-table register.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Segment {
    pub selector: u16,
    /// Bits 47:40 and 55:52 of the descriptor, packed.
    pub attributes: u16,
    pub limit: u32,
    pub base: u64,
}

impl Segment {
    /// The L bit of [`Self::attributes`], which marks a 64-bit code segment.
    pub const LONG: u16 = 1 << 9;

    /// A segment at address zero.
    pub const fn new(selector: u16, attributes: u16, limit: u32) -> Self {
        Self {
            selector,
            attributes,
            limit,
            base: 0,
        }
    }
}

/// The used part of a VMSA page. Up to `last_exception`, the layout is also that of the save area
/// in an ordinary guest's virtual machine control block (VMCB).
#[derive(Clone, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Vmsa {
    pub es: Segment,
    pub cs: Segment,
    pub ss: Segment,
    pub ds: Segment,
    pub fs: Segment,
    pub gs: Segment,
    pub gdtr: Segment,
    pub ldtr: Segment,
    pub idtr: Segment,
    pub tr: Segment,
    _shadow_stacks: [u8; 42],
    pub vmpl: u8,
    pub cpl: u8,
    _reserved_0cc: u32,
    pub efer: u64,
    _reserved_0d8: [u64; 13],
    pub xss: u64,
    pub cr4: u64,
    pub cr3: u64,
    pub cr0: u64,
    pub dr7: u64,
    pub dr6: u64,
    pub rflags: u64,
    pub rip: u64,
    /// DR0 to DR3.
    pub dr: [u64; 4],
    _reserved_1a0: [u64; 7],
    pub rsp: u64,
    _cet: [u64; 3],
    pub rax: u64,
    /// STAR, LSTAR, CSTAR, SFMASK, KernelGsBase and the three SYSENTER MSRs.
    pub system_call: [u64; 8],
    pub cr2: u64,
    _reserved_248: [u64; 4],
    pub pat: u64,
    _last_branch: [u64; 3],
    pub last_exception: [u64; 2],
    _reserved_298: [u64; 10],
    pub pkru: u32,
    pub tsc_aux: u32,
    _reserved_2f0: [u64; 3],
    pub rcx: u64,
    pub rdx: u64,
    pub rbx: u64,
    _reserved_320: u64,
    pub rbp: u64,
    pub rsi: u64,
    pub rdi: u64,
    pub r8: u64,
    pub r9: u64,
    pub r10_to_r15: [u64; 6],
    _reserved_380: [u64; 2],
    /// For a nested page fault, its [cause](crate::rmp::NestedFault).
    pub exit_info1: u64,
    /// For a nested page fault, the guest physical address.
    pub exit_info2: u64,
    _interrupted_event_and_next_rip: [u64; 2],
    pub sev_features: u64,
    _virtual_interrupts: u64,
    /// The reason for this VMSA's last exit, such as [`VMGEXIT`](crate::ghcb::exit::VMGEXIT).
    pub exit_code: u64,
    _virtual_top_of_memory: u64,
    /// The processor uses this field and `pcpu_id` to decide whether it must flush the TLB before
    /// it runs this VMSA. Both must be zero in a new VMSA, and the processor maintains them from
    /// then on.
    pub tlb_id: u64,
    pub pcpu_id: u64,
    _event_injection: u64,
    pub xcr0: u64,
    _reserved_3f0: [u64; 2],
    pub vectors: VectorState,
}

crate::assert_layout!(
    Vmsa, 0x670, vmpl @ 0xCA, efer @ 0xD0, xss @ 0x140, rip @ 0x178, rsp @ 0x1D8, rax @ 0x1F8,
    cr2 @ 0x240, pat @ 0x268, pkru @ 0x2E8, rcx @ 0x308, rbp @ 0x328, r8 @ 0x340,
    exit_info1 @ 0x390, sev_features @ 0x3B0, exit_code @ 0x3C0, tlb_id @ 0x3D0, pcpu_id @ 0x3D8,
    xcr0 @ 0x3E8, vectors @ 0x400,
);

impl Vmsa {
    /// The state of a processor after reset: real mode, at 0xFFFFFFF0.
    pub fn reset(vmpl: u8, features: SevFeatures) -> Self {
        let data = Segment::new(0, 0x93, 0xFFFF);
        let table = Segment::new(0, 0, 0xFFFF);
        Self {
            cs: Segment {
                base: 0xFFFF_0000,
                ..Segment::new(0xF000, 0x9B, 0xFFFF)
            },
            gdtr: table,
            idtr: table,
            ldtr: Segment::new(0, 0x82, 0xFFFF),
            tr: Segment::new(0, 0x8B, 0xFFFF),
            vmpl,
            efer: EFER_SVME,
            cr0: 0x6000_0010,
            dr7: 0x400,
            dr6: 0xFFFF_0FF0,
            rflags: 2,
            rip: 0xFFF0,
            pat: 0x0007_0406_0007_0406,
            sev_features: features.bits(),
            xcr0: 1,
            vectors: VectorState::INITIAL,
            ..Self::new_zeroed()
        }
        .with_data_segments(data)
    }

    /// This state with `data` in ES, SS, DS, FS and GS.
    pub fn with_data_segments(self, data: Segment) -> Self {
        Self {
            es: data,
            ss: data,
            ds: data,
            fs: data,
            gs: data,
            ..self
        }
    }
}
