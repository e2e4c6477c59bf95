//! The ways in which the emulated host can misbehave, as `nestedsgx run --misbehave` checks them
//! and the emulator reads them. `docs/reference/emulator.md` describes each.

#![no_std]
#![forbid(unsafe_code)]

use core::fmt;
use core::num::NonZeroU32;
use core::str::FromStr;

/// What follows a misbehaviour's name and an equals sign.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// The APIC ID of a vCPU.
    ApicId,
    /// The guest physical address of a page.
    Address,
    /// A frequency.
    Kilohertz,
}

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident = $name:literal $(with $operand:ident)?,)*) => {
        /// One way to misbehave.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Kind {
            $($(#[$doc])* $kind,)*
        }

        impl Kind {
            /// All of them, in the order of their numbers.
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            /// Its name on the command line and in the log.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$kind => $name,)*
                }
            }

            /// The operand that it needs, if any.
            pub fn operand(self) -> Option<Operand> {
                match self {
                    $(Self::$kind => None$(.or(Some(Operand::$operand)))?,)*
                }
            }
        }
    };
}

kinds! {
    /// Lets the guest turn misbehaviours on and off through a port.
    OnRequest = "on-request",
    /// Ticks that no timer caused.
    SpuriousTicks = "spurious-ticks",
    /// Timers that expire too soon.
    EarlyTicks = "early-ticks",
    /// Timers that expire too late.
    LateTicks = "late-ticks",
    /// One vCPU's timer expires without a tick.
    DroppedTicks = "dropped-ticks" with ApicId,
    /// Interrupts that nobody sent, of each vector in turn.
    SpuriousIpis = "spurious-ipis",
    /// IPIs wait for their target's next exit.
    LateIpis = "late-ipis",
    /// IPIs are lost.
    DroppedIpis = "dropped-ipis",
    /// VMPL0 runs when nobody has asked for it.
    SpuriousEntries = "spurious-entries",
    /// Every other request to run VMPL0 returns without running it.
    SkippedEntries = "skipped-entries",
    /// Some requests to run VMPL0 get an NMI, and VMPL0 runs at the VMGEXIT of its handler.
    DivertedCalls = "diverted-calls",
    /// Some requests to run VMPL0 get the #VC of a hypercall, which the host answers with success.
    ForgedResults = "forged-results",
    /// The guest is run while VMPL0 is serving its call.
    EarlyReturn = "early-return",
    /// VMPL0 gets the firmware's previous reply.
    ReplayedReplies = "replayed-replies",
    /// VMPL0 gets the firmware's reply with a bit changed.
    ChangedReplies = "changed-replies",
    /// The memory map ends with a page of RAM at this address.
    ExtraMemory = "extra-memory" with Address,
    /// The CPUID page names the wrong C-bit.
    FalseCBit = "false-c-bit",
    /// The CPUID page halves the size of the AVX state.
    ShortXsave = "short-xsave",
    /// The CPUID page offers Genoa's AVX-512, which QEMU lacks.
    FalseAvx512 = "false-avx512",
    /// The CPUID page names KVM, and states an invariant TSC of this frequency as KVM does.
    TscFrequency = "tsc-frequency" with Kilohertz,
    /// The CPUID page names VMware.
    VmwareName = "vmware-name",
    /// RDTSC raises #VC at VMPL0.
    RdtscIntercept = "rdtsc-intercept",
    /// IRET raises #VC at VMPL0.
    IretIntercept = "iret-intercept",
    /// CPUID and port I/O raise no #VC at VMPL0.
    RemovedIntercepts = "removed-intercepts",
    /// A page of the host's choosing replaces the private one at this address.
    RemappedPage = "remapped-page" with Address,
    /// The RMP has only 4 KiB entries, as under KVM.
    SmallPages = "small-pages",
    /// The guest's timer, if it expires while VMPL0 runs, waits for the guest's next exit, as under KVM.
    HeldTimer = "held-timer",
    /// The target of an AP Destroy runs on until its next exit.
    LateDestroy = "late-destroy",
    /// An interrupt wakes VMPL0 on a vCPU whose guest level is waiting for a new VMSA.
    ParkedWakeups = "parked-wakeups",
}

/// A way to misbehave, with its operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Misbehaviour {
    /// The way.
    pub kind: Kind,
    /// Its operand, or zero if it takes none.
    pub operand: u64,
}

/// Why a text is not a misbehaviour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Malformed {
    /// No misbehaviour has that name.
    Name,
    /// The operand is missing, unwanted or out of range.
    Operand(Kind),
}

impl FromStr for Kind {
    type Err = Malformed;

    fn from_str(name: &str) -> Result<Self, Malformed> {
        let found = Self::ALL.iter().find(|kind| kind.name() == name);
        found.copied().ok_or(Malformed::Name)
    }
}

impl FromStr for Misbehaviour {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let (name, given) = text
            .split_once('=')
            .map_or((text, None), |(name, given)| (name, Some(given)));
        let kind: Kind = name.parse()?;
        let operand = match (kind.operand(), given) {
            (None, None) => Some(0),
            (Some(Operand::ApicId), Some(id)) => id.parse().ok().filter(|id| (1..=16).contains(id)),
            (Some(Operand::Address), Some(address)) => (address.strip_prefix("0x"))
                .and_then(|digits| u64::from_str_radix(digits, 16).ok())
                .filter(|address| address.is_multiple_of(4096)),
            (Some(Operand::Kilohertz), Some(khz)) => {
                (khz.parse().ok()).map(|khz: NonZeroU32| khz.get().into())
            }
            _ => None,
        };
        let operand = operand.ok_or(Malformed::Operand(kind))?;
        Ok(Self { kind, operand })
    }
}

impl fmt::Display for Misbehaviour {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.kind.name())?;
        match self.kind.operand() {
            None => Ok(()),
            Some(Operand::ApicId | Operand::Kilohertz) => write!(out, "={}", self.operand),
            Some(Operand::Address) => write!(out, "={:#x}", self.operand),
        }
    }
}

impl fmt::Display for Malformed {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self::Operand(kind) = self else {
            out.write_str("expected one of")?;
            return (Kind::ALL.iter()).try_for_each(|kind| write!(out, " {}", kind.name()));
        };
        let rest = match kind.operand() {
            None => " alone",
            Some(Operand::ApicId) => "=APIC_ID, from 1 to 16",
            Some(Operand::Address) => "=ADDRESS, that of a page, such as 0x8000000",
            Some(Operand::Kilohertz) => "=KHZ, such as 2400000",
        };
        write!(out, "expected {}{rest}", kind.name())
    }
}

impl core::error::Error for Malformed {}

#[cfg(test)]
mod tests {
    extern crate std;

    use std::string::ToString;

    use super::*;

    #[test]
    fn every_misbehaviour_survives_being_written_down() {
        for &kind in Kind::ALL {
            let operand = match kind.operand() {
                None => 0,
                Some(Operand::ApicId) => 16,
                Some(Operand::Address) => 0xABC000,
                Some(Operand::Kilohertz) => 2_400_000,
            };
            let misbehaviour = Misbehaviour { kind, operand };
            assert_eq!(misbehaviour.to_string().parse(), Ok(misbehaviour));
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "late", "late-ticks ", "late-ticks,late-ipis", "=1"] {
            assert_eq!(text.parse::<Misbehaviour>(), Err(Malformed::Name), "{text}");
        }
        for (text, kind) in [
            ("late-ticks=1", Kind::LateTicks),
            ("dropped-ticks", Kind::DroppedTicks),
            ("dropped-ticks=0", Kind::DroppedTicks),
            ("dropped-ticks=17", Kind::DroppedTicks),
            ("tsc-frequency=0", Kind::TscFrequency),
            ("tsc-frequency=4294967296", Kind::TscFrequency),
            ("remapped-page=4096", Kind::RemappedPage),
            ("remapped-page=0x1001", Kind::RemappedPage),
            ("extra-memory=0x10000000000000000", Kind::ExtraMemory),
        ] {
            assert_eq!(text.parse::<Misbehaviour>(), Err(Malformed::Operand(kind)));
        }
    }
}
