//! x87, SSE and AVX state, as a VMSA holds it and as XSAVE does.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// The XCR0 bits of x87 and SSE state.
pub const XCR0_LEGACY: u64 = 0b011;
/// The XCR0 bit of the upper halves of the YMM registers.
pub const XCR0_AVX: u64 = 0b100;
/// The MXCSR bits that every processor lets XRSTOR load.
pub const MXCSR_MASK: u32 = 0xFFFF;

/// The floating-point part of a VMSA.
#[derive(Clone, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct VectorState {
    data_pointer: u64,
    mxcsr: u32,
    tag: u16,
    status: u16,
    control: u16,
    opcode: u16,
    selectors: [u16; 2],
    instruction_pointer: u64,
    // The eight significands come first, then the eight exponents.
    significands: [u64; 8],
    exponents: [u16; 8],
    /// XMM0 to XMM15.
    pub xmm: [[u64; 2]; 16],
    /// The upper halves of YMM0 to YMM15.
    pub ymm_high: [[u64; 2]; 16],
}

crate::assert_layout!(VectorState, 0x270, mxcsr @ 8, significands @ 0x20, xmm @ 0x70, ymm_high @ 0x170);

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
    /// MXCSR.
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

crate::assert_layout!(XsaveArea, 4096, mxcsr @ 24, xmm @ 160, present @ 512, ymm_high @ 576);

impl VectorState {
    /// The state after FNINIT, with zeroed registers and all exceptions masked.
    pub const INITIAL: Self = Self {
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
        xmm: [[0; 2]; 16],
        ymm_high: [[0; 2]; 16],
    };

    /// Prepares `area` so that XRSTOR, under this `xcr0`, loads this state and
    /// resets every other component. No content of `self` makes it fault.
    pub fn copy_to(&self, area: &mut XsaveArea, xcr0: u64) {
        area.control = self.control;
        area.status = self.status;
        area.tag = self.tag & 0xFF;
        area.opcode = self.opcode;
        area.instruction_pointer = self.instruction_pointer;
        area.data_pointer = self.data_pointer;
        area.mxcsr = self.mxcsr & MXCSR_MASK;
        for (index, register) in area.stack.iter_mut().enumerate() {
            *register = [self.significands[index], self.exponents[index].into()];
        }
        area.xmm = self.xmm;
        area.ymm_high = self.ymm_high;
        area.present = xcr0 & (XCR0_LEGACY | XCR0_AVX);
        area.header_rest = [0; 7];
    }

    /// Takes over what XSAVE wrote to `area` under this `xcr0`.
    pub fn copy_from(&mut self, area: &XsaveArea, xcr0: u64) {
        self.control = area.control;
        self.status = area.status;
        self.tag = area.tag & 0xFF;
        self.opcode = area.opcode;
        self.instruction_pointer = area.instruction_pointer;
        self.data_pointer = area.data_pointer;
        self.mxcsr = area.mxcsr;
        for (index, [significand, exponent]) in area.stack.into_iter().enumerate() {
            self.significands[index] = significand;
            self.exponents[index] = exponent as u16;
        }
        self.xmm = area.xmm;
        if xcr0 & XCR0_AVX != 0 {
            self.ymm_high = area.ymm_high;
        }
    }
}

#[cfg(test)]
mod tests {
    use zerocopy::FromZeros;

    use super::*;

    #[test]
    fn registers_survive_the_trip_through_an_xsave_area() {
        let mut state = VectorState::INITIAL;
        state.significands[7] = 0x8000_0000_0000_0001;
        state.exponents[7] = 0x3FFF;
        state.xmm[15] = [1, 2];
        state.ymm_high[0] = [3, 4];
        let mut area = XsaveArea::new_zeroed();
        state.copy_to(&mut area, 7);
        assert_eq!(
            area.as_bytes()[144..154],
            [1, 0, 0, 0, 0, 0, 0, 0x80, 0xFF, 0x3F]
        );

        let mut back = VectorState::new_zeroed();
        back.copy_from(&area, 7);
        assert_eq!(back, state);

        let mut without_avx = VectorState::new_zeroed();
        without_avx.copy_from(&area, 3);
        assert_eq!(without_avx.ymm_high[0], [0, 0]);
    }

    #[test]
    fn a_hostile_state_gives_an_area_that_xrstor_accepts() {
        let state = VectorState::read_from_bytes(&[0xFF; 0x270]).unwrap();
        let mut area = XsaveArea::read_from_bytes(&[0xFF; 4096]).unwrap();
        state.copy_to(&mut area, 0x203);
        assert_eq!(
            (area.mxcsr, area.present, area.header_rest),
            (0xFFFF, 3, [0; 7])
        );
    }
}
