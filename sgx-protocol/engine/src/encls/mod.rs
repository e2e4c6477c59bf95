//! The ENCLS leaves, which the driver calls. SDM 41.3 has each under its name.

pub mod debug;
pub mod eadd;
pub mod ecreate;
pub mod einit;
pub mod eremove;
pub mod etrack;
pub mod paging;
pub mod sgx2;
