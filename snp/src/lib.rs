//! AMD SEV-SNP structures and protocols, shared by the monitor, the emulator
//! and the verifier. Data only: nothing here touches the machine.

#![no_std]
#![forbid(unsafe_code)]

pub mod certs;
pub mod cpuid;
pub mod doorbell;
pub mod ghcb;
pub mod id_block;
pub mod launch;
#[cfg(feature = "message")]
pub mod message;
pub mod report;
pub mod request;
pub mod rmp;
pub mod secrets;
pub mod svsm;
pub mod tcb;
pub mod vectors;
pub mod vmsa;

/// The size of a small page.
pub const PAGE_SIZE: u64 = 0x1000;
/// The size of a large page.
pub const LARGE_PAGE_SIZE: u64 = 0x20_0000;
/// The contents of a small page.
pub type Page = [u8; PAGE_SIZE as usize];

/// Pins a structure's size and field offsets to the specification's numbers.
#[macro_export]
macro_rules! assert_layout {
    ($type:ty, $size:expr $(, $field:ident @ $offset:expr)* $(,)?) => {
        const _: () = {
            assert!(size_of::<$type>() == $size);
            $(assert!(core::mem::offset_of!($type, $field) == $offset);)*
        };
    };
}
