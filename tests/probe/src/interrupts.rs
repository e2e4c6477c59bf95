//! The tick and IPIs, under restricted injection.

use core::sync::atomic::Ordering::SeqCst;

use snp::doorbell::apic;
use snp::vectors::{VectorState, XCR0_LEGACY};
use spin::Once;
use svsm_api::address::Gpa;
use svsm_api::user::{Context, Domain, Trap};
use svsm_machine::page_tables::{self, IMAGE_OFFSET, PRESENT, Table};
use svsm_machine::{Cpu, Interrupt};
use x86_64::structures::paging::PageTableFlags as Flags;

use crate::protection;
use crate::scratch::Page;

const ROOT: Page = Page(32);
/// `inc rax` in an endless loop, at address zero.
const ENDLESS_LOOP: [u8; 5] = [0x48, 0xFF, 0xC0, 0xEB, 0xFB];

static PREEMPTED: Once<Trap> = Once::new();
static CHECKS_ALIGNMENT: Once<bool> = Once::new();
static INTERRUPTED: Once<Interrupt> = Once::new();

/// Runs the loop until it has been seen to advance three times, or stops for another reason.
fn spin_in_ring_3(cpu: &mut Cpu) -> Trap {
    let (mut registers, mut advances) = (Context::default(), 0);
    loop {
        let before = registers.gpr[0];
        cpu.begin_turn();
        // SAFETY: `probe` prepared the root, which maps only the loop.
        let trap = unsafe { cpu.run_user(Gpa(ROOT.address()), Domain(1), &mut registers) };
        advances += u32::from(registers.gpr[0] > before);
        if trap != Trap::Tick || advances == 3 {
            return trap;
        }
    }
}

pub fn probe(cpu: &mut Cpu) {
    for table in 0..4 {
        let below = Page(ROOT.0 + table + 1).address();
        Page(ROOT.0 + table).create(&page_tables::private(
            below,
            PRESENT | Flags::USER_ACCESSIBLE,
        ));
    }
    Page(ROOT.0 + 4).create(&ENDLESS_LOOP);
    // SAFETY: the page was just validated, and serves as nothing else.
    let root = unsafe { &*page_tables::direct(ROOT.address()).cast::<Table>() };
    (root.entry(IMAGE_OFFSET, 3)).store(page_tables::user_root_entry(), SeqCst);

    let second = cpu.ghcb.apic_ids().last().unwrap();
    cpu.start(1, second);
    saw!(cpu, "CR0.AM on vCPU 1", CHECKS_ALIGNMENT.wait());
    saw!(cpu, "ring 3 on vCPU 0", spin_in_ring_3(cpu));
    saw!(cpu, "ring 3 on vCPU 1", PREEMPTED.wait());
    // The other vCPU loads x87 state meanwhile, which upsets exits on QEMU's first processor.
    let answered = (0..0x4000)
        .filter(|_| cpu.ghcb.read_msr(apic::ID) == u64::from(cpu.apic_id()))
        .count();
    saw!(cpu, "exits beside XRSTOR", answered);
    cpu.send_ipi(second);
    saw!(cpu, "IPI to vCPU 1", INTERRUPTED.wait());
}

pub fn second_cpu(cpu: &mut Cpu) {
    CHECKS_ALIGNMENT.call_once(protection::checks_alignment);
    PREEMPTED.call_once(|| spin_in_ring_3(cpu));
    while !INTERRUPTED.is_completed() {
        cpu.take_interrupt()
            .inspect(|&interrupt| _ = INTERRUPTED.call_once(|| interrupt));
        cpu.xstate.load(XCR0_LEGACY, &VectorState::INITIAL);
    }
}
