//! Secrets and nonces from the operating system.

use anyhow::{Result, anyhow};
use zeroize::Zeroizing;

pub fn random<const N: usize>() -> Result<Zeroizing<[u8; N]>> {
    let mut bytes = Zeroizing::new([0; N]);
    getrandom::fill(&mut *bytes).map_err(|error| anyhow!("no random numbers: {error}"))?;
    Ok(bytes)
}
