//! The launch digest, as the firmware builds it page by page.

use sha2::{Digest, Sha384};

use crate::Page;

/// A page that the host hands to the firmware at launch.
#[derive(Clone, Copy)]
pub enum LaunchPage<'a> {
    /// Its address and contents count.
    Normal(&'a Page),
    /// The state of a vCPU. Its contents count.
    Vmsa(&'a Page),
    /// The host chooses its contents.
    Unmeasured,
    /// The firmware fills it with keys.
    Secrets,
    /// The firmware checks the host's CPUID table in it.
    Cpuid,
}

/// The measurement of the pages so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaunchDigest(pub [u8; 48]);

impl Default for LaunchDigest {
    fn default() -> Self {
        Self([0; 48])
    }
}

impl LaunchDigest {
    /// Extends the digest with the page at a guest physical address.
    pub fn extend(&mut self, address: u64, page: LaunchPage) {
        const RECORD_SIZE: u16 = 0x70;
        let (page_type, contents) = match page {
            LaunchPage::Normal(contents) => (1, Some(contents)),
            LaunchPage::Vmsa(contents) => (2, Some(contents)),
            LaunchPage::Unmeasured => (4, None),
            LaunchPage::Secrets => (5, None),
            LaunchPage::Cpuid => (6, None),
        };
        let contents: [u8; 48] = contents.map_or([0; 48], |page| Sha384::digest(page).into());
        self.0 = Sha384::new()
            .chain_update(self.0)
            .chain_update(contents)
            .chain_update(RECORD_SIZE.to_le_bytes())
            // No migration image, and no permissions for the lower levels.
            .chain_update([page_type, 0, 0, 0, 0, 0])
            .chain_update(address.to_le_bytes())
            .finalize()
            .into();
    }
}
