//! Intel's structures and constants, and the checks of them that need no state.

pub mod cpuid;
pub mod exception;
pub mod layout;
pub mod page;
pub mod registers;
pub mod secinfo;
pub mod sigstruct;
pub mod structures;
