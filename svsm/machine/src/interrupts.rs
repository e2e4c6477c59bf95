//! VMPL0's two interrupts: the tick, and the IPI of a TLB shootdown.
//!
//! Linux's interrupts cannot preempt VMPL0, so the tick is what gives Linux its vCPU back.
//! Arming it is a host exit. It is therefore armed only when it is needed and not running, and
//! is never cancelled. KVM holds a tick that expires under Linux until VMPL0 next exits to the
//! host, so that tick ends a later turn early, or comes back as a turn without a call.
//! The host can withhold or invent either interrupt, which affects only progress.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use snp::doorbell::{Doorbell, apic};

use crate::Cpu;
use crate::cpu_block::{Block, Shared};
use crate::ghcb::Ghcb;

/// One of Linux's own ticks at 250 Hz.
const TICK_NANOSECONDS: u64 = 4_000_000;
const TICK_VECTOR: u8 = 0xE0;
const IPI_VECTOR: u8 = 0xE1;

/// What the doorbell held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interrupt {
    /// The tick.
    Tick,
    /// Another vCPU's [`Cpu::send_ipi`].
    Ipi,
}

pub(crate) struct Interrupts {
    pub apic_id: u32,
    pub doorbell: &'static Doorbell,
    tick: Tick,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tick {
    Armed,
    /// It has come during this turn.
    Elapsed,
    Idle,
}

impl Interrupts {
    pub fn new(ghcb: &mut Ghcb, block: Block) -> Self {
        let page = block.shared(Shared::Doorbell);
        page.words[0].store(0, SeqCst);
        ghcb.register_doorbell(page.address);
        let base = ghcb.read_msr(apic::BASE);
        ghcb.write_msr(apic::BASE, base | apic::BASE_X2APIC);
        ghcb.write_msr(apic::SPURIOUS, apic::ENABLED | 0xFF);
        ghcb.write_msr(apic::TIMER_DIVIDE, apic::DIVIDE_BY_ONE);
        ghcb.write_msr(apic::TIMER, TICK_VECTOR.into());
        Self {
            apic_id: ghcb.read_msr(apic::ID) as u32,
            // SAFETY: the page is mapped for good, and a `Doorbell` consists of atomic bytes.
            doorbell: unsafe { &*page.words.as_ptr().cast() },
            tick: Tick::Idle,
        }
    }
}

impl Cpu {
    /// Takes the interrupt in the doorbell, if any, and lets the host signal the next.
    pub fn take_interrupt(&mut self) -> Option<Interrupt> {
        let doorbell = self.interrupts.doorbell;
        if doorbell.flags.load(Relaxed) == 0 {
            return None;
        }
        doorbell.flags.swap(0, SeqCst);
        let vector = doorbell.vector.swap(0, SeqCst);
        if vector != 0 && doorbell.no_eoi_required.swap(0, SeqCst) == 0 {
            self.ghcb.write_msr(apic::EOI, 0);
        }
        match vector {
            TICK_VECTOR => {
                self.interrupts.tick = Tick::Elapsed;
                Some(Interrupt::Tick)
            }
            IPI_VECTOR => Some(Interrupt::Ipi),
            _ => None,
        }
    }

    /// Forgets any tick so far.
    pub fn forget_tick(&mut self) {
        self.take_interrupt();
        if self.interrupts.tick == Tick::Elapsed {
            self.interrupts.tick = Tick::Idle;
        }
    }

    /// Whether a tick has come since [`Self::forget_tick`]. If not, one is on its way.
    pub fn tick_elapsed(&mut self) -> bool {
        self.take_interrupt();
        if self.interrupts.tick == Tick::Idle {
            self.interrupts.tick = Tick::Armed;
            self.ghcb.write_msr(apic::TIMER_COUNT, TICK_NANOSECONDS);
        }
        self.interrupts.tick == Tick::Elapsed
    }

    /// Asks the host to make another vCPU leave ring 3.
    pub fn send_ipi(&mut self, apic_id: u32) {
        self.ghcb.send_ipi(apic_id, IPI_VECTOR);
    }
}
