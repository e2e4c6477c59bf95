//! The digests with which OVMF and Linux's EFI stub measure a kernel and an initrd.

use std::fs::File;
use std::io;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use nestedsgx_verifier::Hex;
use nestedsgx_verifier::boot::Digest;
use sha2::{Digest as _, Sha256};

/// The largest kernel that is read.
const MAX_KERNEL_SIZE: usize = 256 << 20;

#[derive(Default)]
struct Hasher(Sha256);

impl io::Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn kernel(path: &Path) -> Result<Digest> {
    let file = crate::evidence::read(path, MAX_KERNEL_SIZE)?;
    ensure!(
        file.len() <= MAX_KERNEL_SIZE,
        "the kernel {path:?} is larger than the limit of {MAX_KERNEL_SIZE} bytes"
    );
    let digest = uefi_digest::of(&file).map(Hex);
    digest.with_context(|| format!("the kernel {path:?} is cut short or damaged"))
}

/// An empty file is no initrd to the loader.
pub fn initrd(path: &Path) -> Result<Option<Digest>> {
    let mut hasher = Hasher::default();
    let size = File::open(path)
        .and_then(|mut file| io::copy(&mut file, &mut hasher))
        .with_context(|| format!("cannot read the initrd {path:?}"))?;
    Ok((size != 0).then(|| Hex(hasher.0.finalize().into())))
}
