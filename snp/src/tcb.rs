//! Processor generations and the versions of their trusted computing base.

use core::fmt;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// A generation of processors. All its members share one AMD root key.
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

    /// Finds the product from a CPUID family and model, which must include the extended fields.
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

    /// The components of this product's [`TcbVersion`], each with the index of the byte that holds
    /// it.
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
    /// The secure processor's first mutable code (FMC). Products before Turin lack this component.
    Fmc,
    /// The secure processor's boot loader.
    Bootloader,
    /// The secure processor's operating system.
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

/// The firmware's TCB_VERSION structure, whose layout depends on the product.
///
/// The type does not implement `Ord`, because one value can be newer than another in one component
/// and older in a second. Use [`Self::covers`] to compare two values.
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

    /// Lists each component with its version, using the layout of `product`.
    pub fn components(self, product: Product) -> impl Iterator<Item = (Component, u8)> {
        let layout = product.tcb_layout().iter();
        layout.map(move |&(component, byte)| (component, self.0[byte]))
    }

    /// Whether every component is at least as new as in `other`. Each component is one byte, so the
    /// comparison works for any product.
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
