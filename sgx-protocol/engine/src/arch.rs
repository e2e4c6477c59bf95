//! Intel's constants, and the structures that `sgx-isa` lacks or holds only as
//! whole pages.

use core::mem::offset_of;

use sgx_isa::AttributesFlags;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::platform::{EpcPage, Platform};

pub const PAGE_SIZE: usize = 4096;
pub const PAGE_BYTES: u64 = PAGE_SIZE as u64;

/// The end of the lower half of the linear address space.
pub const LOWER_HALF_END: u64 = 1 << 47;

/// Indices of general registers, in the order of an SSA frame.
pub mod reg {
    pub const RAX: usize = 0;
    pub const RCX: usize = 1;
    pub const RDX: usize = 2;
    pub const RBX: usize = 3;
    pub const RSP: usize = 4;
    pub const RBP: usize = 5;
}

/// Bits of RFLAGS.
pub mod rflags {
    /// CF, PF, AF, ZF, SF and OF.
    pub const STATUS: u64 = 0x8d5;
    pub const ZF: u64 = 1 << 6;
    pub const TF: u64 = 1 << 8;
    pub const IF: u64 = 1 << 9;
    pub const RF: u64 = 1 << 16;
    const ALWAYS_SET: u64 = 1 << 1;
    const DF: u64 = 1 << 10;
    const NT: u64 = 1 << 14;
    const AC: u64 = 1 << 18;
    const ID: u64 = 1 << 21;
    /// The flags that pass into and out of an enclave.
    const PASSED: u64 = STATUS | DF | NT | RF | AC | ID;

    /// RFLAGS as an enclave has it, given flags from the caller or an SSA frame.
    pub fn inside(flags: u64) -> u64 {
        flags & PASSED | IF | ALWAYS_SET
    }

    /// RFLAGS as the caller gets it back.
    pub fn outside(caller: u64, enclave: u64) -> u64 {
        caller & !PASSED | enclave & PASSED
    }
}

pub fn is_canonical(address: u64) -> bool {
    address.wrapping_add(LOWER_HALF_END) >> 48 == 0
}

pub fn is_page_aligned(address: u64) -> bool {
    address.is_multiple_of(PAGE_BYTES)
}

pub fn page_start(address: u64) -> u64 {
    address - address % PAGE_BYTES
}

pub fn page_offset(address: u64) -> usize {
    (address % PAGE_BYTES) as usize
}

pub fn is_zero(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte == 0)
}

/// Copies a structure out of the EPC.
#[inline(always)]
pub fn load<T: FromBytes + IntoBytes>(platform: &impl Platform, page: EpcPage, offset: usize) -> T {
    let mut value = FromZeros::new_zeroed();
    platform.read_epc(page, offset, T::as_mut_bytes(&mut value));
    value
}

/// The start of a SECS page. The rest is reserved.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Secs {
    pub size: u64,
    pub baseaddr: u64,
    pub ssaframesize: u32,
    pub miscselect: u32,
    pub reserved1: [u8; 24],
    pub attributes: u64,
    pub xfrm: u64,
    pub mrenclave: [u8; 32],
    pub reserved2: [u8; 32],
    pub mrsigner: [u8; 32],
    pub reserved3: [u8; 32],
    pub configid: [u8; 64],
    pub isvprodid: u16,
    pub isvsvn: u16,
    pub configsvn: u16,
    pub reserved4: [u8; 2],
    /// This and the next are set by EINIT, in space that software sees as reserved.
    pub isvfamilyid: [u8; 16],
    pub isvextprodid: [u8; 16],
}

impl Secs {
    pub fn has(&self, attribute: AttributesFlags) -> bool {
        self.attributes & attribute.bits() == attribute.bits()
    }
}

/// The start of a TCS page. The rest is reserved.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Tcs {
    pub state: u64,
    pub flags: u64,
    pub ossa: u64,
    pub cssa: u32,
    pub nssa: u32,
    pub oentry: u64,
    pub aep: u64,
    pub ofsbase: u64,
    pub ogsbase: u64,
    pub fslimit: u32,
    pub gslimit: u32,
}

/// The end of an SSA frame.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct GprSgx {
    pub gpr: [u64; 16],
    pub rflags: u64,
    pub rip: u64,
    /// URSP and URBP: the caller's stack.
    pub outside_stack: [u64; 2],
    pub exitinfo: u32,
    pub reserved: u32,
    pub fsbase: u64,
    pub gsbase: u64,
}

impl GprSgx {
    /// Where it lies in the last page of the frame.
    pub const OFFSET: usize = PAGE_SIZE - size_of::<Self>();
}

/// What precedes [`GprSgx`] under MISCSELECT.EXINFO.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
pub struct ExInfo {
    pub maddr: u64,
    pub errcd: u32,
    pub reserved: u32,
}

impl ExInfo {
    /// Where it lies in the last page of the frame.
    pub const OFFSET: usize = GprSgx::OFFSET - size_of::<Self>();
}

/// The start of a TARGETINFO. The rest is reserved.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct TargetInfo {
    pub measurement: [u8; 32],
    pub attributes: [u64; 2],
    pub reserved1: [u8; 2],
    pub configsvn: u16,
    pub miscselect: u32,
    pub reserved2: [u8; 8],
    pub configid: [u8; 64],
}

/// EGETKEY's operand.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct KeyRequest {
    pub keyname: u16,
    pub keypolicy: u16,
    pub isvsvn: u16,
    pub reserved1: [u8; 2],
    pub cpusvn: [u8; 16],
    pub attributemask: [u64; 2],
    pub keyid: [u8; 32],
    pub miscmask: u32,
    pub configsvn: u16,
    pub reserved2: [u8; 434],
}

/// Bits of KEYREQUEST.KEYPOLICY.
pub mod keypolicy {
    pub const MRENCLAVE: u16 = 1 << 0;
    pub const MRSIGNER: u16 = 1 << 1;
    pub const NOISVPRODID: u16 = 1 << 2;
    pub const CONFIGID: u16 = 1 << 3;
    pub const ISVFAMILYID: u16 = 1 << 4;
    pub const ISVEXTPRODID: u16 = 1 << 5;
    /// The bits that need the KSS attribute.
    pub const KSS: u16 = NOISVPRODID | CONFIGID | ISVFAMILYID | ISVEXTPRODID;
    pub const ALL: u16 = MRENCLAVE | MRSIGNER | KSS;
}

/// Room for any XSAVE area, aligned as the processor wants it.
#[repr(align(64))]
pub struct XsaveArea(pub [u8; PAGE_SIZE]);

const _: () = {
    assert!(offset_of!(Secs, attributes) == 48);
    assert!(offset_of!(Secs, mrsigner) == 128);
    assert!(offset_of!(Secs, configid) == 192);
    assert!(offset_of!(Secs, configsvn) == 260);
    assert!(offset_of!(Tcs, oentry) == 32);
    assert!(size_of::<Tcs>() == 72);
    assert!(offset_of!(GprSgx, outside_stack) == 144);
    assert!(offset_of!(GprSgx, exitinfo) == 160);
    assert!(size_of::<GprSgx>() == 184);
    assert!(size_of::<ExInfo>() == 16);
    assert!(offset_of!(TargetInfo, configsvn) == 50);
    assert!(offset_of!(TargetInfo, configid) == 64);
    assert!(offset_of!(KeyRequest, attributemask) == 24);
    assert!(offset_of!(KeyRequest, configsvn) == 76);
    assert!(size_of::<KeyRequest>() == 512);
};
