//! The vector registers. The monitor is built without them, so they keep ring 3's values
//! while it runs. Every load sets all the components that ring 3 can reach.

use core::arch::asm;

use snp::cpuid::LEAF_XSAVE;
use snp::vectors::{MXCSR_MASK, VectorState, XCR0_AVX, XCR0_LEGACY, XsaveArea};
use x86_64::registers::xcontrol::XCr0;
use zerocopy::{FromZeros, IntoBytes};

use crate::launch;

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

/// One vCPU's vector registers.
pub struct Vectors {
    xcr0: u64,
    /// Between calls it holds nothing that the guest has not seen.
    area: XsaveArea,
}

impl Vectors {
    pub(crate) fn new() -> Self {
        Self {
            xcr0: 1,
            area: XsaveArea::new_zeroed(),
        }
    }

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

    /// Sets XCR0, loads the [`VectorState`] from which `read` copies, and resets any further components.
    pub fn load_from(&mut self, xcr0: u64, read: impl Fn(usize, &mut [u8])) {
        self.select(xcr0);
        self.area.read_state(xcr0, read);
        // SAFETY: `read_state` makes the area valid.
        unsafe { self.xrstor() };
    }

    /// [`Self::load_from`] a state in the monitor's memory.
    pub fn load(&mut self, xcr0: u64, state: &VectorState) {
        self.load_from(xcr0, |offset, into| state.read(offset, into));
    }

    /// [`Self::store_to`] a state in the monitor's memory.
    pub fn store(&mut self, state: &mut VectorState) {
        self.store_to(|offset, from| state.write(offset, from));
    }

    /// Gives `write` the components that a [`VectorState`] has room for, by their offset in it.
    pub fn store_to(&mut self, write: impl FnMut(usize, &[u8])) {
        self.xsave(XCR0_LEGACY | XCR0_AVX);
        self.area.write_state(self.xcr0, write);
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
