//! The tick and IPIs, under restricted injection.

use snp::doorbell::apic;
use snp::vectors::{VectorState, XCR0_LEGACY};
use spin::Once;
use svsm_machine::paging::{self, PRESENT, Table};
use svsm_machine::{Cpu, Interrupt, Registers, Trap};
use x86_64::structures::paging::PageTableFlags as Flags;

use crate::scratch::Page;

const ROOT: Page = Page(32);
/// `inc rax` in an endless loop, at address zero.
const ENDLESS_LOOP: [u8; 5] = [0x48, 0xFF, 0xC0, 0xEB, 0xFB];

static PREEMPTED: Once<Trap> = Once::new();
static NUDGED: Once<Interrupt> = Once::new();

/// Runs the loop until it has been seen to advance three times, or stops for another reason.
fn spin_in_ring_3(cpu: &mut Cpu) -> Trap {
    let (mut registers, mut advances) = (Registers::default(), 0);
    loop {
        let before = registers.gpr[0];
        cpu.begin_turn();
        // SAFETY: `probe` prepared the root, which maps only the loop.
        let trap = unsafe { cpu.run_user(ROOT.address(), 1, &mut registers, |_| false) };
        advances += u32::from(registers.gpr[0] > before);
        if trap != Trap::Tick || advances == 3 {
            return trap;
        }
    }
}

pub fn probe(cpu: &mut Cpu) {
    for table in 0..4 {
        let below = Page(ROOT.0 + table + 1).address();
        Page(ROOT.0 + table).create(&paging::private(below, PRESENT | Flags::USER_ACCESSIBLE));
    }
    Page(ROOT.0 + 4).create(&ENDLESS_LOOP);
    // SAFETY: the page was just validated, and serves as nothing else.
    paging::prepare_user_root(unsafe { &*paging::direct(ROOT.address()).cast::<Table>() });

    let second = cpu.ghcb.apic_ids().last().unwrap();
    cpu.start(1, second);
    saw!(cpu, "ring 3 on vCPU 0", spin_in_ring_3(cpu));
    saw!(cpu, "ring 3 on vCPU 1", PREEMPTED.wait());
    // The other vCPU loads x87 state meanwhile, which upsets exits on QEMU's first processor.
    let answered = (0..0x4000)
        .filter(|_| cpu.ghcb.read_msr(apic::ID) == u64::from(cpu.apic_id()))
        .count();
    saw!(cpu, "exits beside XRSTOR", answered);
    cpu.nudge(second);
    saw!(cpu, "IPI to vCPU 1", NUDGED.wait());
}

pub fn second_cpu(cpu: &mut Cpu) {
    PREEMPTED.call_once(|| spin_in_ring_3(cpu));
    while !NUDGED.is_completed() {
        cpu.take_interrupt()
            .inspect(|&interrupt| _ = NUDGED.call_once(|| interrupt));
        cpu.vectors.load(XCR0_LEGACY, &VectorState::INITIAL);
    }
}
