//! What every test needs.

pub use nestedsgx_abi::call::*;
pub use nestedsgx_abi::code::{Detail, SgxError, Status};
pub use nestedsgx_abi::pages::*;
pub use sgx_protocol::platform::{Access, Context, EpcPage, Event, FirmwareError, Frame};

pub use crate::image::*;
pub use crate::live::*;
pub use crate::support::driver::*;
pub use crate::support::fake::*;
