//! The vector registers. The monitor is built without them, so they keep ring 3's values
//! while it runs. Every load sets all the components that ring 3 can reach.

use core::arch::asm;
use core::mem::offset_of;

use snp::cpuid::LEAF_XSAVE;
use snp::vectors::{MXCSR_MASK, VectorState, XCR0_AVX, XCR0_LEGACY, XCR0_X87, XsaveArea};
use x86_64::registers::xcontrol::XCr0;
use zerocopy::{FromZeros, IntoBytes};

use crate::guarded::skippable;
use crate::{launch, paging};

const XCR0_AVX512: u64 = 0b111 << 5;
const XCR0_PKRU: u64 = 1 << 9;
const LEGACY_SIZE: usize = 576;

/// The size of the XSAVE area for `xcr0`, or `None` if XSETBV would refuse it.
pub fn xsave_size(xcr0: u64) -> Option<usize> {
    if xcr0 == XCR0_LEGACY {
        return Some(LEGACY_SIZE);
    }
    let offered = u64::from(launch::cpuid().get(LEAF_XSAVE, 0).eax);
    let vector_sets = [
        XCR0_LEGACY,
        XCR0_LEGACY | XCR0_AVX,
        XCR0_LEGACY | XCR0_AVX | XCR0_AVX512,
    ];
    if xcr0 & !offered != 0 || !vector_sets.contains(&(xcr0 & !XCR0_PKRU)) {
        return None;
    }
    // `check_layout` has seen that each component ends after the one before.
    let last = launch::cpuid().get(LEAF_XSAVE, xcr0.ilog2());
    Some((last.ebx + last.eax) as usize)
}

/// Stops unless the CPUID table describes a possible XSAVE area. The host writes that table,
/// and an area that it made too short would lose part of an enclave's registers at each AEX.
pub fn check_layout() {
    // Each component's number, its size, and its offset on AMD's and on Intel's processors.
    const COMPONENTS: [(u32, u32, [u32; 2]); 5] = [
        (2, 256, [576, 576]),
        (5, 64, [832, 1088]),
        (6, 512, [896, 1152]),
        (7, 1024, [1408, 1664]),
        (9, 8, [2432, 2688]),
    ];
    let leaf = |number| launch::cpuid().get(LEAF_XSAVE, number);
    let fits = |vendor: usize| {
        COMPONENTS.iter().all(|&(number, size, offsets)| {
            leaf(0).eax >> number & 1 == 0
                || (leaf(number).eax, leaf(number).ebx) == (size, offsets[vendor])
        })
    };
    assert!(fits(0) || fits(1), "CPUID gives an impossible XSAVE area");
}

/// Runs an instruction for each register `\n`, on a field of the [`VectorState`] at a pointer.
macro_rules! each_register {
    ($instruction:literal, $state:expr, $field:ident) => {
        skippable!(
            [".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15", $instruction, ".endr"],
            in(reg) $state,
            const offset_of!(VectorState, $field),
            out("r11") _
        )
    };
}

/// One vCPU's vector registers.
pub struct Vectors {
    xcr0: u64,
    /// Between calls it holds nothing that the guest has not seen, and `header_rest` is zero.
    area: XsaveArea,
}

impl Vectors {
    pub(crate) fn new() -> Self {
        Self {
            xcr0: 1,
            area: XsaveArea::new_zeroed(),
        }
    }

    #[inline(always)]
    fn select(&mut self, xcr0: u64) {
        if self.xcr0 != xcr0 {
            assert!(xsave_size(xcr0).is_some(), "XCR0 cannot be {xcr0:#x}");
            // SAFETY: the value is valid, and the monitor's code does not depend on XCR0.
            unsafe { XCr0::write_raw(xcr0) };
            self.xcr0 = xcr0;
        }
    }

    /// # Safety
    /// The area's header and MXCSR must be valid for the present XCR0.
    unsafe fn xrstor(&self) {
        // SAFETY: the area is aligned, and the caller vouches for its contents.
        unsafe {
            asm!("xrstor64 [{}]", in(reg) &self.area, in("eax") u32::MAX, in("edx") u32::MAX)
        };
    }

    fn xsave(&mut self, components: u64) {
        self.area.present = 0;
        // SAFETY: the area is aligned, and `select` checked that it is large enough.
        unsafe {
            asm!("xsave64 [{}]", in(reg) &mut self.area, in("eax") components as u32, in("edx") 0)
        };
    }

    /// Runs `work`, which may use AVX, and wipes the registers. They must hold nothing of value.
    pub fn borrow<T>(&mut self, work: impl FnOnce() -> T) -> T {
        self.select(self.xcr0 | XCR0_LEGACY | XCR0_AVX);
        let outcome = work();
        // SAFETY: AVX is on, and the monitor's own code keeps nothing in these registers.
        unsafe { asm!("vzeroall") };
        outcome
    }

    /// Sets XCR0, loads `state`, and resets any further components.
    pub fn load(&mut self, xcr0: u64, state: &VectorState) {
        self.select(xcr0);
        state.copy_to(&mut self.area, xcr0);
        // SAFETY: `copy_to` makes the area valid.
        unsafe { self.xrstor() };
    }

    /// Stores the components that a [`VectorState`] has room for.
    pub fn store(&mut self, state: &mut VectorState) {
        self.xsave(XCR0_LEGACY | XCR0_AVX);
        state.copy_from(&self.area, self.xcr0);
    }

    /// [`Self::load`] from a physical address. If the host has taken that away, the registers get
    /// zeros or what the guest has seen before.
    ///
    /// # Safety
    /// As for [`crate::guarded::read`] of a [`VectorState`].
    #[inline(always)]
    pub unsafe fn import(&mut self, xcr0: u64, address: u64) {
        self.select(xcr0);
        self.area.present = XCR0_X87;
        let (state, area) = (paging::direct(address), &raw mut self.area);
        // SAFETY: the caller vouches for the source. MXCSR gets only the bits of `MXCSR_MASK`, so
        // the area stays valid, and XCR0 allows each instruction.
        unsafe {
            skippable!([include_str!("x87_import.s")], in("rsi") state, in("rdi") area, out("rax") _, out("r11") _);
            self.xrstor();
            each_register!(r"movups xmm\n, [{} + {} + 16 * \n]", state, xmm);
            if xcr0 & XCR0_AVX != 0 {
                each_register!(
                    r"vinsertf128 ymm\n, ymm\n, [{} + {} + 16 * \n], 1",
                    state,
                    ymm_high
                );
            }
        }
    }

    /// [`Self::store`] to a physical address, unless the host has taken it away. It changes XMM0.
    ///
    /// # Safety
    /// As for [`crate::guarded::write`] of a [`VectorState`].
    #[inline(always)]
    pub unsafe fn export(&mut self, address: u64) {
        self.xsave(XCR0_LEGACY);
        let (state, area) = (paging::direct(address), &raw const self.area);
        // SAFETY: the caller vouches for the destination, and XCR0 allows each instruction.
        unsafe {
            each_register!(r"movups [{} + {} + 16 * \n], xmm\n", state, xmm);
            if self.xcr0 & XCR0_AVX != 0 {
                each_register!(
                    r"vextractf128 [{} + {} + 16 * \n], ymm\n, 1",
                    state,
                    ymm_high
                );
            }
            skippable!([include_str!("x87_export.s")], in("rsi") area, in("rdi") state, out("rax") _, out("r11") _);
        }
    }

    /// Sets XCR0 and loads a secret XSAVE area. Returns false if XRSTOR would refuse it.
    pub fn restore(&mut self, xcr0: u64, saved: &[u8]) -> bool {
        self.select(xcr0);
        self.area.as_mut_bytes()[..saved.len()].copy_from_slice(saved);
        let XsaveArea {
            present,
            mxcsr,
            header_rest,
            ..
        } = &mut self.area;
        let valid =
            *present & !xcr0 == 0 && *mxcsr & !MXCSR_MASK == 0 && header_rest[..2] == [0; 2];
        if valid {
            *header_rest = [0; 7];
            // SAFETY: just checked.
            unsafe { self.xrstor() };
        }
        self.area.as_mut_bytes()[..saved.len()].fill(0);
        valid
    }

    /// Moves the registers into a secret XSAVE area, and leaves them in their initial state.
    pub fn save_and_wipe(&mut self, saved: &mut [u8]) {
        self.xsave(self.xcr0);
        let used = &mut self.area.as_mut_bytes()[..saved.len()];
        saved.copy_from_slice(used);
        used.fill(0);
        self.load(self.xcr0, &VectorState::INITIAL);
    }
}
