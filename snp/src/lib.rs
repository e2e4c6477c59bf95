//! The structures and protocols of AMD's Secure Encrypted Virtualization with Secure Nested Paging
//! (SEV-SNP), shared by the monitor, the emulator and the verifier. The crate only describes data,
//! and nothing in it touches the machine.
//!
//! # Terms
//!
//! - The host is the hypervisor, which a guest does not trust. The firmware is the SNP firmware on
//!   AMD's secure processor, which launches guests, signs reports and derives keys.
//! - A guest has four virtual machine privilege levels (VMPLs), of which VMPL0 is the most
//!   privileged. A Secure VM Service Module (SVSM) runs at VMPL0 and serves the others.
//! - The reverse map table (RMP) records who owns each physical page, whether the guest has
//!   validated it, and what each VMPL may do with it.
//! - A VM save area (VMSA) holds the registers of one VMPL of one vCPU.
//! - A guest makes requests of the host through the guest-hypervisor communication block (GHCB).
//! - The trusted computing base (TCB) is the platform's firmware and microcode. Each of its
//!   components has a security version number (SVN).
//! - A report is signed by a versioned chip endorsement key (VCEK), or by a cloud provider's
//!   versioned loaded endorsement key (VLEK). AMD's root key (ARK) certifies those through an
//!   intermediate key: the ASK for a VCEK, and the ASVK for a VLEK.
//!
//! # Specifications
//!
//! The modules name four of AMD's documents: the SEV-SNP firmware ABI, the GHCB specification, the
//! SVSM specification, and the AMD64 Architecture Programmer's Manual (APM).

#![no_std]
#![forbid(unsafe_code)]

#[cfg(feature = "host")]
pub mod certs;
pub mod cpuid;
pub mod doorbell;
pub mod ghcb;
#[cfg(feature = "host")]
pub mod id_block;
#[cfg(feature = "host")]
pub mod launch;
#[cfg(feature = "message")]
pub mod message;
pub mod report;
pub mod request;
pub mod rmp;
pub mod secrets;
pub mod signature;
pub mod svsm;
pub mod tcb;
pub mod vectors;
pub mod vmsa;

pub const PAGE_SIZE: u64 = 0x1000;
pub const LARGE_PAGE_SIZE: u64 = 0x20_0000;
/// The contents of a 4 KiB page.
pub type Page = [u8; PAGE_SIZE as usize];

/// Asserts at compile time that a structure has the size and field offsets of its specification.
#[macro_export]
macro_rules! assert_layout {
    ($type:ty, $size:expr $(, $field:ident @ $offset:expr)* $(,)?) => {
        const _: () = {
            assert!(size_of::<$type>() == $size);
            $(assert!(core::mem::offset_of!($type, $field) == $offset);)*
        };
    };
}
