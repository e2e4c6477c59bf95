//! The CPUID page, as the SEV-SNP firmware ABI defines it. The host fills it and the firmware
//! checks it at launch, so a guest reads CPUID results there instead of asking the host.

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout};

/// The leaf that describes XSAVE.
pub const LEAF_XSAVE: u32 = 0xD;
/// The leaf that describes SEV. EBX bits 5:0 give the position of the C-bit, which marks a page as
/// encrypted in a page-table entry.
pub const LEAF_SEV: u32 = 0x8000_001F;

/// The result of CPUID.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout,
)]
#[repr(C)]
pub struct Registers {
    pub eax: u32,
    pub ebx: u32,
    pub ecx: u32,
    pub edx: u32,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Entry {
    leaf: u32,
    subleaf: u32,
    xcr0: u64,
    xss: u64,
    result: Registers,
    _reserved: u64,
}

/// The used part of the CPUID page.
#[derive(Clone, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct CpuidTable {
    count: u32,
    _reserved: [u32; 3],
    entries: [Entry; 64],
}

crate::assert_layout!(Entry, 48, result @ 24);
crate::assert_layout!(CpuidTable, 0xC10, entries @ 0x10);

/// The table has no room for another leaf, because all 64 entries are in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TableFull;

impl CpuidTable {
    fn position(&self, leaf: u32, subleaf: u32) -> Option<usize> {
        let mut used = self.entries.iter().take(self.count as usize);
        used.position(|entry| (entry.leaf, entry.subleaf) == (leaf, subleaf))
    }

    /// Returns the result of a leaf, or zeros if the table lacks that leaf.
    pub fn get(&self, leaf: u32, subleaf: u32) -> Registers {
        self.position(leaf, subleaf)
            .map(|index| self.entries[index].result)
            .unwrap_or_default()
    }

    /// Lets `edit` change each entry's result, given its leaf and subleaf, and removes the entries
    /// for which it returns false. Unlike [`Self::set`], it reaches every entry of a repeated leaf.
    pub fn retain(&mut self, edit: impl Fn(u32, u32, &mut Registers) -> bool) {
        let old = core::mem::replace(self, Self::new_zeroed());
        for mut entry in old.entries.into_iter().take(old.count as usize) {
            if edit(entry.leaf, entry.subleaf, &mut entry.result) {
                self.entries[self.count as usize] = entry;
                self.count += 1;
            }
        }
    }

    /// Adds or replaces a leaf.
    pub fn set(&mut self, leaf: u32, subleaf: u32, result: Registers) -> Result<(), TableFull> {
        if let Some(index) = self.position(leaf, subleaf) {
            self.entries[index].result = result;
            return Ok(());
        }
        // Subleaves 0 and 1 of the XSAVE leaf give sizes that depend on XCR0, so a guest also
        // matches the entry's XCR0 when it looks them up. Guests accept an XCR0 of 1.
        let xcr0 = u64::from(leaf == LEAF_XSAVE && subleaf < 2);
        let slot = self.entries.get_mut(self.count as usize).ok_or(TableFull)?;
        *slot = Entry {
            leaf,
            subleaf,
            xcr0,
            result,
            ..Entry::new_zeroed()
        };
        self.count += 1;
        Ok(())
    }
}
