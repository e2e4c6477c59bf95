//! Collateral, for programs that fetch it before they verify. A quote carries its certificates
//! and the rest comes from [settings](crate::settings), so this holds nothing.

use std::ffi::{c_char, c_void};

use nestedsgx_dcap::{Code, answer, required};

/// Intel's `sgx_ql_qve_collateral_t`, with its seven strings.
#[repr(C)]
struct Collateral {
    version: [u16; 2],
    tee_type: u32,
    texts: [Text; 7],
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Text {
    start: &'static c_char,
    /// With the final NUL.
    size: u32,
}

static EMPTY: Collateral = Collateral {
    version: [3, 0],
    tee_type: 0,
    texts: [Text { start: &0, size: 1 }; 7],
};

/// Gives well-formed collateral whose strings are all empty. The caller must not write to it.
#[unsafe(no_mangle)]
pub extern "C" fn tee_qv_get_collateral(
    quote: Option<&u8>,
    _quote_size: u32,
    collateral: Option<&mut *const c_void>,
    size: Option<&mut u32>,
) -> Code {
    answer("tee_qv_get_collateral", || {
        required(quote, "p_quote")?;
        let collateral = required(collateral, "pp_quote_collateral")?;
        *required(size, "p_collateral_size")? = size_of::<Collateral>() as u32;
        *collateral = (&raw const EMPTY).cast();
        Ok(())
    })
}

/// Takes back what [`tee_qv_get_collateral`] gave.
#[unsafe(no_mangle)]
pub extern "C" fn tee_qv_free_collateral(collateral: *const c_void) -> Code {
    answer("tee_qv_free_collateral", || {
        match collateral == (&raw const EMPTY).cast() {
            true => Ok(()),
            false => Err(crate::invalid("this is not from tee_qv_get_collateral")),
        }
    })
}
