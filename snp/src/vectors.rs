//! Converts x87, SSE and AVX state between the layout of a VMSA and the layout of an XSAVE area.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// The XCR0 bit of x87 state.
pub const XCR0_X87: u64 = 0b001;
/// The XCR0 bits of x87 and SSE state.
pub const XCR0_LEGACY: u64 = 0b011;
/// The XCR0 bit of the upper halves of the YMM registers.
pub const XCR0_AVX: u64 = 0b100;
/// The MXCSR bits that XRSTOR accepts on every processor with XSAVE. AMD's processors also have bit
/// 17, which allows misaligned SSE operands: see [`XsaveArea::mxcsr_mask`].
pub const MXCSR_MASK: u32 = 0xFFFF;

/// The x87 state and MXCSR in the layout of a VMSA, which differs from that of XSAVE.
#[derive(Clone, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct X87 {
    data_pointer: u64,
    mxcsr: u32,
    tag: u16,
    status: u16,
    control: u16,
    opcode: u16,
    selectors: [u16; 2],
    instruction_pointer: u64,
    // A VMSA splits the eight 80-bit registers: all significands come first, then all the words
    // with sign and exponent.
    significands: [u64; 8],
    exponents: [u16; 8],
}

crate::assert_layout!(X87, 0x70, mxcsr @ 8, tag @ 12, instruction_pointer @ 24, significands @ 32, exponents @ 96);

/// The floating-point part of a VMSA.
#[derive(Clone, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct VectorState {
    x87: X87,
    /// XMM0 to XMM15.
    pub xmm: [[u64; 2]; 16],
    /// The upper halves of YMM0 to YMM15.
    pub ymm_high: [[u64; 2]; 16],
}

crate::assert_layout!(VectorState, 0x270, xmm @ 0x70, ymm_high @ 0x170);

/// A standard-format XSAVE area, with room for any component that fits a page.
#[derive(Clone, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C, align(64))]
pub struct XsaveArea {
    control: u16,
    status: u16,
    tag: u16,
    opcode: u16,
    instruction_pointer: u64,
    data_pointer: u64,
    pub mxcsr: u32,
    mxcsr_mask: u32,
    stack: [[u64; 2]; 8],
    xmm: [[u64; 2]; 16],
    _software: [u64; 12],
    /// XSTATE_BV: the components that are not in their initial state.
    pub present: u64,
    /// XCOMP_BV and the reserved rest of the header.
    pub header_rest: [u64; 7],
    ymm_high: [[u64; 2]; 16],
    _further: [u64; 408],
}

crate::assert_layout!(XsaveArea, 4096, mxcsr @ 24, stack @ 32, xmm @ 160, present @ 512, ymm_high @ 576);

impl XsaveArea {
    /// The MXCSR bits that the processor allows, if FXSAVE or XSAVE wrote this area.
    pub fn mxcsr_mask(&self) -> u32 {
        self.mxcsr_mask
    }

    /// Whether XRSTOR would load this area without a fault, given `xcr0` and the processor's
    /// `mxcsr_mask`. Like XRSTOR for the standard format, this checks only the first 24 bytes of
    /// the XSAVE header.
    pub fn is_loadable(&self, xcr0: u64, mxcsr_mask: u32) -> bool {
        self.present & !xcr0 == 0
            && self.mxcsr & !mxcsr_mask == 0
            && self.header_rest[..2] == [0; 2]
    }

    /// Sets the x87 state and MXCSR. It clears the MXCSR bits outside `mxcsr_mask`, which would
    /// make XRSTOR fault.
    fn set_x87(&mut self, x87: &X87, mxcsr_mask: u32) {
        self.control = x87.control;
        self.status = x87.status;
        self.tag = x87.tag & 0xFF;
        self.opcode = x87.opcode;
        self.instruction_pointer = x87.instruction_pointer;
        self.data_pointer = x87.data_pointer;
        self.mxcsr = x87.mxcsr & mxcsr_mask;
        for (index, register) in self.stack.iter_mut().enumerate() {
            *register = [x87.significands[index], x87.exponents[index].into()];
        }
    }

    /// The x87 state and MXCSR that XSAVE wrote.
    fn x87(&self) -> X87 {
        X87 {
            data_pointer: self.data_pointer,
            mxcsr: self.mxcsr,
            tag: self.tag & 0xFF,
            status: self.status,
            control: self.control,
            opcode: self.opcode,
            // The 64-bit form of XSAVE does not save the x87 code and data selectors.
            selectors: [0; 2],
            instruction_pointer: self.instruction_pointer,
            significands: self.stack.map(|[significand, _]| significand),
            exponents: self.stack.map(|[_, exponent]| exponent as u16),
        }
    }
}

impl VectorState {
    /// The state after FNINIT, with zeroed registers and all exceptions masked.
    pub const INITIAL: Self = Self {
        x87: X87 {
            data_pointer: 0,
            mxcsr: 0x1F80,
            tag: 0,
            status: 0,
            control: 0x037F,
            opcode: 0,
            selectors: [0; 2],
            instruction_pointer: 0,
            significands: [0; 8],
            exponents: [0; 8],
        },
        xmm: [[0; 2]; 16],
        ymm_high: [[0; 2]; 16],
    };

    /// Like [`Self::copy_masked_to`], but keeps only the MXCSR bits that every processor has.
    pub fn copy_to(&self, area: &mut XsaveArea, xcr0: u64) {
        self.copy_masked_to(area, xcr0, MXCSR_MASK);
    }

    /// Fills `area` so that XRSTOR, under `xcr0`, loads this state and resets every other
    /// component. Whatever values an untrusted guest has put in the state, XRSTOR will not fault on
    /// a processor with this `mxcsr_mask`.
    pub fn copy_masked_to(&self, area: &mut XsaveArea, xcr0: u64, mxcsr_mask: u32) {
        area.set_x87(&self.x87, mxcsr_mask);
        area.xmm = self.xmm;
        if xcr0 & XCR0_AVX != 0 {
            area.ymm_high = self.ymm_high;
        }
        area.present = xcr0 & (XCR0_LEGACY | XCR0_AVX);
        area.header_rest = [0; 7];
    }

    /// Replaces this state with what XSAVE wrote to `area` under `xcr0`. If `xcr0` lacks AVX, the
    /// upper halves of the YMM registers keep their values.
    pub fn copy_from(&mut self, area: &XsaveArea, xcr0: u64) {
        self.x87 = area.x87();
        self.xmm = area.xmm;
        if xcr0 & XCR0_AVX != 0 {
            self.ymm_high = area.ymm_high;
        }
    }
}

#[cfg(test)]
mod tests;
