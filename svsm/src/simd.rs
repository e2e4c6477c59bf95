//! Calls `svsm-simd` where the processor can run it, and the portable code elsewhere.
//!
//! The engine asks for these only between entries, when the vector registers are nobody's.

use sgx_protocol::primitives::{self, Gcm};
use snp::vectors::{XCR0_AVX, XCR0_LEGACY};
use svsm_machine::launch;
use svsm_machine::vectors::{self, Vectors};

unsafe extern "C" {
    fn simd_sha256(state: &mut [u32; 8], blocks: *const [u8; 64], count: usize);
    fn simd_encrypt(gcm: &Gcm, page: &mut [u8; 4096], tag: &mut [u8; 16]);
    fn simd_decrypt(gcm: &Gcm, page: &mut [u8; 4096], tag: &[u8; 16]) -> bool;
}

/// What CPUID offers. A host that denies a feature makes the monitor slower, and one that invents
/// a feature makes it stop.
pub struct Simd {
    aes: bool,
    sha: bool,
}

impl Simd {
    pub fn detect() -> Self {
        const PCLMULQDQ_AND_AES: u32 = 1 << 1 | 1 << 25;
        const SHA: u32 = 1 << 29;
        let avx = vectors::xsave_size(XCR0_LEGACY | XCR0_AVX).is_some();
        Self {
            aes: avx && launch::cpuid().get(1, 0).ecx & PCLMULQDQ_AND_AES == PCLMULQDQ_AND_AES,
            sha: avx && launch::cpuid().get(7, 0).ebx & SHA != 0,
        }
    }

    pub fn sha256(&self, vectors: &mut Vectors, state: &mut [u32; 8], blocks: &[[u8; 64]]) {
        if !self.sha {
            return primitives::sha256(state, blocks);
        }
        // SAFETY: the pointer and the count are a slice's, and the processor has the features.
        vectors.borrow(|| unsafe { simd_sha256(state, blocks.as_ptr(), blocks.len()) });
    }

    pub fn encrypt(&self, vectors: &mut Vectors, gcm: &Gcm, page: &mut [u8; 4096]) -> [u8; 16] {
        if !self.aes {
            return gcm.encrypt(page);
        }
        let mut tag = [0; 16];
        // SAFETY: both sides compile one definition of `Gcm`, and the processor has the features.
        vectors.borrow(|| unsafe { simd_encrypt(gcm, page, &mut tag) });
        tag
    }

    pub fn decrypt(
        &self,
        vectors: &mut Vectors,
        gcm: &Gcm,
        page: &mut [u8; 4096],
        tag: &[u8; 16],
    ) -> bool {
        if !self.aes {
            return gcm.decrypt(page, tag);
        }
        // SAFETY: as in `encrypt`.
        vectors.borrow(|| unsafe { simd_decrypt(gcm, page, tag) })
    }
}
