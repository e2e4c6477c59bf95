//! Processor generations and the versions of their trusted computing base.

use core::fmt;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// The processors that share one AMD root key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    /// Third-generation EPYC.
    Milan,
    /// Fourth-generation EPYC, Bergamo and Siena included.
    Genoa,
    /// Fifth-generation EPYC.
    Turin,
}

impl Product {
    /// Every product, oldest first.
    pub const ALL: [Self; 3] = [Self::Milan, Self::Genoa, Self::Turin];

    /// The product of a CPUID family and model, extended fields included.
    pub fn from_cpuid(family: u8, model: u8) -> Option<Self> {
        match (family, model) {
            (0x19, 0x00..=0x0F) => Some(Self::Milan),
            (0x19, 0x10..=0x1F | 0xA0..=0xAF) => Some(Self::Genoa),
            (0x1A, 0x00..=0x11) => Some(Self::Turin),
            _ => None,
        }
    }

    /// The name in AMD's certificates and URLs.
    pub fn name(self) -> &'static str {
        match self {
            Self::Milan => "Milan",
            Self::Genoa => "Genoa",
            Self::Turin => "Turin",
        }
    }

    /// How many leading bytes of a report's chip ID identify the chip.
    pub fn chip_id_size(self) -> usize {
        match self {
            Self::Milan | Self::Genoa => 64,
            Self::Turin => 8,
        }
    }

    /// The components of its [`TcbVersion`], each with the byte that holds it.
    pub fn tcb_layout(self) -> &'static [(Component, usize)] {
        use Component::*;
        match self {
            Self::Milan | Self::Genoa => &[(Bootloader, 0), (Tee, 1), (Snp, 6), (Microcode, 7)],
            Self::Turin => &[
                (Fmc, 0),
                (Bootloader, 1),
                (Tee, 2),
                (Snp, 3),
                (Microcode, 7),
            ],
        }
    }
}

/// A part of the TCB that has a security version of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Component {
    /// The secure processor's first mutable code, from Turin on.
    Fmc,
    /// Its boot loader.
    Bootloader,
    /// Its operating system.
    Tee,
    /// The SNP firmware.
    Snp,
    /// The lowest microcode patch level of all cores.
    Microcode,
}

impl Component {
    /// The name in messages, policies and JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Fmc => "fmc",
            Self::Bootloader => "bootloader",
            Self::Tee => "tee",
            Self::Snp => "snp",
            Self::Microcode => "microcode",
        }
    }
}

/// TCB_VERSION as the firmware stores it. Its layout depends on the product.
///
/// It has no order: one value can be newer in one component and older in another.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout,
)]
#[repr(transparent)]
pub struct TcbVersion(pub [u8; 8]);

impl TcbVersion {
    /// A value in the layout of Milan and Genoa.
    pub const fn milan(bootloader: u8, tee: u8, snp: u8, microcode: u8) -> Self {
        Self([bootloader, tee, 0, 0, 0, 0, snp, microcode])
    }

    /// Its components and their versions on a product.
    pub fn components(self, product: Product) -> impl Iterator<Item = (Component, u8)> {
        let layout = product.tcb_layout().iter();
        layout.map(move |&(component, byte)| (component, self.0[byte]))
    }

    /// Whether no component is older than in `other`, whatever the layout.
    pub fn covers(self, other: Self) -> bool {
        self.0.iter().zip(other.0).all(|(&own, other)| own >= other)
    }

    /// Prints as `bootloader=4 tee=0 snp=24 microcode=219`.
    pub fn display(self, product: Product) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            let mut separator = "";
            for (component, version) in self.components(product) {
                write!(f, "{separator}{}={version}", component.name())?;
                separator = " ";
            }
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_layout_follows_the_product() {
        let tcb = TcbVersion([1, 2, 3, 4, 5, 6, 7, 8]);
        let versions = |product| tcb.components(product).map(|(_, version)| version);
        assert!(versions(Product::Genoa).eq([1, 2, 7, 8]));
        assert!(versions(Product::Turin).eq([1, 2, 3, 4, 8]));
    }

    #[test]
    fn a_newer_component_does_not_make_up_for_an_older_one() {
        let (a, b) = (TcbVersion::milan(3, 0, 9, 1), TcbVersion::milan(3, 0, 8, 2));
        assert!(a.covers(a) && !a.covers(b) && !b.covers(a));
        assert!(TcbVersion::milan(3, 0, 9, 2).covers(a));
    }
}
