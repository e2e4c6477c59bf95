//! Sealing: encryption under a key that EGETKEY gives again in later boots. It is plain SGX, and
//! would work as it is on Intel's hardware.
//!
//! A blob is ISVSVN (2 bytes), CPUSVN (16) and a random KEYID (32), then AES-128-GCM's output. It
//! keeps the versions at which it was sealed, so that a newer enclave or platform can ask for that
//! older key. An older one is refused it.

use aes_gcm::aead::{Aead, KeyInit};
use aes_gcm::{Aes128Gcm, Nonce};
use anyhow::{Context, Result, anyhow};
pub use sgx_isa::Keypolicy;
use sgx_isa::{ErrorCode, Keyname, Keyrequest, Report};
use zeroize::Zeroizing;

const HEADER_SIZE: usize = 50;

/// Seals for this very enclave (`MRENCLAVE`), or for all versions of this product (`MRSIGNER`).
pub fn seal(policy: Keypolicy, secret: &[u8]) -> Result<Vec<u8>> {
    let own = Report::for_self();
    let mut keyid = [0; 32];
    getrandom::fill(&mut keyid).map_err(anyhow::Error::msg)?;
    let header = [&own.isvsvn.to_le_bytes()[..], &own.cpusvn, &keyid].concat();

    // Each blob has a key of its own, so one nonce serves them all.
    let sealed = cipher(policy, &header)?
        .encrypt(&Nonce::default(), secret)
        .map_err(|_| anyhow!("the secret is too long"))?;
    Ok([header, sealed].concat())
}

/// The policy is not in the blob: an attacker would name one under which any enclave can seal.
pub fn open(policy: Keypolicy, blob: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
    let (header, sealed) = blob
        .split_at_checked(HEADER_SIZE)
        .context("the blob is cut short")?;
    cipher(policy, header)?
        .decrypt(&Nonce::default(), sealed)
        .map(Zeroizing::new)
        .map_err(|_| {
            anyhow!("MAC mismatch: the blob is damaged, or another enclave's or platform's")
        })
}

fn cipher(policy: Keypolicy, header: &[u8]) -> Result<Aes128Gcm> {
    let request = Keyrequest {
        keyname: Keyname::Seal as u16,
        keypolicy: policy,
        isvsvn: u16::from_le_bytes(header[..2].try_into()?),
        cpusvn: header[2..18].try_into()?,
        keyid: header[18..].try_into()?,
        // All attributes count, but not XFRM: the choice of vector registers may change.
        attributemask: [!0, 0],
        miscmask: !0,
        ..Keyrequest::default()
    };
    let key = Zeroizing::new(request.egetkey().map_err(|code| match code {
        ErrorCode::InvalidIsvsvn => anyhow!("SGX_INVALID_ISVSVN: a newer enclave sealed this"),
        ErrorCode::InvalidCpusvn => anyhow!("SGX_INVALID_CPUSVN: no key for that platform version"),
        other => anyhow!("EGETKEY failed with {other:?}"),
    })?);
    Ok(Aes128Gcm::new((&*key).into()))
}
