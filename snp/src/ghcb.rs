//! Version 2 of the protocol by which a guest makes requests of its host, from AMD's GHCB
//! specification.
//!
//! The host cannot read a guest's registers. So the guest puts a short request into the GHCB MSR,
//! or a longer one on a shared GHCB page, and then executes VMGEXIT.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::rmp::PageSize;

/// The MSR that holds a short request, or the address of the GHCB page.
pub const MSR_GHCB: u32 = 0xC001_0130;
pub const VERSION: u16 = 2;

/// The request codes of the MSR protocol, which go in the low twelve bits of the GHCB MSR. A
/// reply's code is the request's plus one, except for [`INFO`](request::INFO). `PAGE` and
/// `TERMINATE` get no reply in the MSR.
pub mod request {
    /// The bits of the MSR that hold the code.
    pub const MASK: u64 = 0xFFF;
    /// The MSR holds the address of a GHCB page, and the request is on that page.
    pub const PAGE: u64 = 0x000;
    /// Asks for the supported protocol versions and the C-bit's position. The reply's code is
    /// 0x001.
    pub const INFO: u64 = 0x002;
    /// Asks for one register (bits 31:30) of a CPUID leaf (bits 63:32).
    pub const CPUID: u64 = 0x004;
    /// Asks where the host would like the GHCB page.
    pub const PREFERRED_PAGE: u64 = 0x010;
    /// Registers the GHCB page for this vCPU and VMPL.
    pub const REGISTER_PAGE: u64 = 0x012;
    /// Makes one page private or shared. Bits 55:52 hold the new [`PageState`](super::PageState).
    pub const PAGE_STATE: u64 = 0x014;
    /// Switches this vCPU to the VMPL in bits 39:32.
    pub const RUN_VMPL: u64 = 0x016;
    /// Asks for the host's [`Features`](super::Features).
    pub const FEATURES: u64 = 0x080;
    /// Stops the VM, with a reason set (bits 15:12) and code (bits 23:16).
    pub const TERMINATE: u64 = 0x100;
}

/// Exit codes. The same numbers serve as the error code of a #VC, as the reason for an exit in a
/// VMSA, and as the type of a request on the GHCB page.
pub mod exit {
    pub const CPUID: u64 = 0x72;
    pub const IOIO: u64 = 0x7B;
    pub const MSR: u64 = 0x7C;
    pub const VMMCALL: u64 = 0x81;
    pub const NESTED_PAGE_FAULT: u64 = 0x400;
    pub const VMGEXIT: u64 = 0x403;
    pub const PAGE_NOT_VALIDATED: u64 = 0x404;
    pub const MMIO_WRITE: u64 = 0x8000_0002;
    pub const NMI_COMPLETE: u64 = 0x8000_0003;
    pub const AP_RESET_HOLD: u64 = 0x8000_0004;
    pub const AP_JUMP_TABLE: u64 = 0x8000_0005;
    pub const PAGE_STATE_CHANGE: u64 = 0x8000_0010;
    pub const GUEST_REQUEST: u64 = 0x8000_0011;
    pub const EXTENDED_GUEST_REQUEST: u64 = 0x8000_0012;
    pub const AP_CREATION: u64 = 0x8000_0013;
    pub const HV_DOORBELL_PAGE: u64 = 0x8000_0014;
    pub const HV_IPI: u64 = 0x8000_0015;
    pub const APIC_ID_LIST: u64 = 0x8000_0017;
    pub const RUN_VMPL: u64 = 0x8000_0018;
    pub const FEATURES: u64 = 0x8000_FFFD;
    pub const TERMINATE: u64 = 0x8000_FFFE;
}

bitflags::bitflags! {
    /// The optional parts of the GHCB protocol that the host supports.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Features: u64 {
        /// The host supports SEV-SNP guests.
        const SNP = 1 << 0;
        /// The guest can start vCPUs with [`exit::AP_CREATION`].
        const AP_CREATION = 1 << 1;
        /// The host can deliver interrupts through the [doorbell page](crate::doorbell).
        const RESTRICTED_INJECTION = 1 << 2;
        /// The guest can list its vCPUs with [`exit::APIC_ID_LIST`].
        const APIC_ID_LIST = 1 << 4;
        /// The host can run more than one VMPL on a vCPU.
        const MULTI_VMPL = 1 << 5;
    }
}

/// The fields of the GHCB page that have a bit in its valid bitmap. A variant's value is the
/// field's offset in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Rax = 0x1F8,
    Rcx = 0x308,
    Rdx = 0x310,
    Rbx = 0x318,
    ExitCode = 0x390,
    Info1 = 0x398,
    Info2 = 0x3A0,
    Scratch = 0x3A8,
}

/// Indexes into the GHCB page, seen as an array of 512 64-bit words.
pub mod word {
    /// The first of the two words of the valid bitmap.
    pub const VALID: usize = 0x3F0 / 8;
    /// The first word of the shared buffer.
    pub const BUFFER: usize = 0x800 / 8;
    /// The page's last word, which holds the protocol version (bits 31:16) and the usage (bits
    /// 63:32).
    pub const TRAILER: usize = 0xFF8 / 8;
}

impl Field {
    /// The field's index among the page's words.
    pub const fn word(self) -> usize {
        self as usize / 8
    }

    /// The field's bit in the valid bitmap.
    pub const fn valid_bit(self) -> u128 {
        1 << self.word()
    }
}

/// The port I/O that an [`exit::IOIO`] request asks for, as [`Field::Info1`] holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PortAccess {
    pub port: u16,
    /// The operand size in bytes: 1, 2 or 4.
    pub size: u8,
    /// True for IN, and false for OUT.
    pub read: bool,
    /// True for INS and OUTS, whose data is in the buffer at [`Field::Scratch`].
    pub string: bool,
}

impl PortAccess {
    /// Packs the access into a value for [`Field::Info1`].
    pub const fn encode(self) -> u64 {
        (self.port as u64) << 16
            | (self.size as u64) << 4
            | (self.string as u64) << 2
            | self.read as u64
    }

    /// Unpacks a value of [`Field::Info1`].
    pub const fn decode(info: u64) -> Self {
        Self {
            port: (info >> 16) as u16,
            size: (info >> 4) as u8 & 7,
            read: info & 1 != 0,
            string: info & 4 != 0,
        }
    }
}

/// Who owns a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PageState {
    /// The page belongs to the guest, and is encrypted.
    Private = 1,
    /// The page belongs to the host, and both host and guest can read and write it.
    Shared = 2,
}

/// One page in an [`exit::PAGE_STATE_CHANGE`] request. The MSR request [`request::PAGE_STATE`]
/// encodes its operand in the same way, but has no size bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StateChange {
    /// The page's guest physical address.
    pub address: u64,
    pub size: PageSize,
    /// The page's new state.
    pub state: PageState,
}

impl StateChange {
    /// The most entries that follow the header in the shared buffer.
    pub const PER_REQUEST: usize = 253;

    /// Packs the change into a 64-bit entry.
    pub const fn encode(self) -> u64 {
        self.address | (self.state as u64) << 52 | (self.size as u64) << 56
    }

    /// Unpacks an entry. Returns `None` for an unknown operation, and for the operations that only
    /// hint that the host should split or merge a large page.
    pub const fn decode(entry: u64) -> Option<Self> {
        let state = match entry >> 52 & 0xF {
            1 => PageState::Private,
            2 => PageState::Shared,
            _ => return None,
        };
        let size = if entry & 1 << 56 == 0 {
            PageSize::Small
        } else {
            PageSize::Large
        };
        Some(Self {
            address: entry & 0x000F_FFFF_FFFF_F000,
            size,
            state,
        })
    }
}

/// The header that precedes the entries of an [`exit::PAGE_STATE_CHANGE`] request.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct StateChangeHeader {
    /// The index of the first entry that the host has not yet processed.
    pub current: u16,
    /// The index of the last entry.
    pub last: u16,
    /// Zero.
    pub reserved: u32,
}

/// The operations of [`exit::AP_CREATION`], which manages the VMSAs of application processors
/// (APs).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ApOperation {
    /// Registers the VMSA without starting it. The host runs it after the vCPU's next INIT. An SVSM
    /// also uses this to name the VMSA that the host runs at a switch to the guest's VMPL.
    CreateOnInit = 0,
    /// Registers the VMSA and makes it runnable at once.
    Create = 1,
    /// Stops the vCPU from running this VMPL, and unregisters its VMSA.
    Destroy = 2,
}

/// The target and the operation of an [`exit::AP_CREATION`] request, as [`Field::Info1`] holds
/// them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ApRequest {
    pub apic_id: u32,
    /// The VMPL whose VMSA the operation applies to.
    pub vmpl: u8,
    pub operation: ApOperation,
}

impl ApRequest {
    /// Packs the request into a value for [`Field::Info1`].
    pub const fn encode(self) -> u64 {
        (self.apic_id as u64) << 32 | (self.vmpl as u64) << 16 | self.operation as u64
    }

    /// Unpacks a value of [`Field::Info1`]. Returns `None` for an unknown operation.
    pub const fn decode(info: u64) -> Option<Self> {
        let operation = match info & 0xFFFF {
            0 => ApOperation::CreateOnInit,
            1 => ApOperation::Create,
            2 => ApOperation::Destroy,
            _ => return None,
        };
        Some(Self {
            apic_id: (info >> 32) as u32,
            vmpl: (info >> 16) as u8 & 0xF,
            operation,
        })
    }
}
