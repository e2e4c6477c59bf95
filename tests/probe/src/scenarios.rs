//! Where KVM with planes is awkward. Each scenario takes a boot of its own, since most end the VM.
//!
//! The second vCPU runs the [`Spinner`]s. The first disturbs it, and a test names the scenario in
//! the fw_cfg file `opt/snp-probe/scenario`.

use core::hint::spin_loop;
use core::mem::offset_of;
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

use snp::doorbell::apic;
use snp::ghcb::{ApOperation, ApRequest};
use snp::rmp::Permissions;
use snp::vmsa::{EFER_SVME, SevFeatures, Vmsa};
use spin::Once;
use svsm_api::address::Gpa;
use svsm_machine::{Cpu, Interrupt, fixup, fw_cfg, host};

use crate::spinner::Spinner;
use crate::{counters, guest_timer};

const VMPL1: Spinner = Spinner(1);
const VMPL3: Spinner = Spinner(3);

/// What one vCPU does. The VM ends when the second vCPU's part returns.
type Part = fn(&mut Cpu);

/// Each scenario's name, and the parts of the first and the second vCPU.
const SCENARIOS: [(&str, Part, Part); 6] = [
    ("timer", outwait_each_tick, let_the_timer_expire_under_vmpl1),
    ("guest-timer", |_| (), guest_timer::probe),
    ("run-request", preempt_vmpl1, ask_for_vmpl3),
    ("destroy", destroy_and_take_back, keep_running_vmpl1),
    ("clear-svme", disable_a_running_vmsa, keep_running_vmpl1),
    ("rmpadjust", adjust_a_running_vmsa, keep_running_vmpl1),
];

static SECOND_PART: Once<Part> = Once::new();
static INSTALLED: Once = Once::new();

/// Plays the calling vCPU's part, and returns only if the test has named no scenario.
pub fn play(cpu: &mut Cpu) {
    if let Some(part) = SECOND_PART.get() {
        VMPL1.install(cpu);
        VMPL3.install(cpu);
        INSTALLED.call_once(|| ());
        part(cpu);
        host::terminate(host::Reason::General);
    }
    let mut buffer = [0; 16];
    let file = (cpu.index() == 0)
        .then(|| fw_cfg::read(&mut cpu.ghcb, "opt/snp-probe/scenario", &mut buffer));
    let Some(name) = file.flatten() else {
        return;
    };
    let scenario = SCENARIOS
        .iter()
        .find(|(known, ..)| known.as_bytes() == name);
    let &(_, first, second) = scenario.expect("the scenario is unknown");
    SECOND_PART.call_once(|| second);
    let apic_id = second_apic_id(cpu);
    cpu.start(1, apic_id);
    INSTALLED.wait();
    first(cpu);
    loop {
        host::halt();
    }
}

fn second_apic_id(cpu: &mut Cpu) -> u32 {
    cpu.ghcb.apic_ids().last().unwrap()
}

fn sleep_for_a_tick(cpu: &mut Cpu) {
    cpu.begin_turn();
    while !cpu.tick_elapsed() {
        spin_loop();
    }
}

/// The second vCPU has armed its tick, and waits for the first to make VMPL1 yield.
static ARMED: AtomicBool = AtomicBool::new(false);

/// A tick that this vCPU arms after the other's also expires after it.
fn outwait_each_tick(cpu: &mut Cpu) {
    loop {
        while !ARMED.load(SeqCst) {
            spin_loop();
        }
        sleep_for_a_tick(cpu);
        sleep_for_a_tick(cpu);
        ARMED.store(false, SeqCst);
        VMPL1.ask_to_yield();
    }
}

/// Arms the tick and runs VMPL1 until after the expiry. Returns whether the tick has yet to come.
fn tick_is_withheld(cpu: &mut Cpu) -> bool {
    cpu.begin_turn();
    let (mut came, yields) = (cpu.tick_elapsed(), VMPL1.yields());
    ARMED.store(true, SeqCst);
    while VMPL1.yields() == yields {
        VMPL1.run();
        came |= cpu.take_interrupt().is_some();
    }
    !came
}

fn let_the_timer_expire_under_vmpl1(cpu: &mut Cpu) {
    // If QEMU's thread is descheduled while VMPL0 runs, the tick comes then. So each has several tries.
    let mut observe = |name: &str, sequel: fn(&mut Cpu) -> bool| {
        let seen = (0..20).any(|_| tick_is_withheld(cpu) && sequel(cpu));
        saw!(cpu, name, seen);
    };
    observe("the tick waits for VMPL0's next exit", |cpu| {
        cpu.ghcb.read_msr(apic::ID);
        cpu.take_interrupt() == Some(Interrupt::Tick)
    });
    observe("the tick undoes a request for VMPL1", |cpu| {
        let (count, switches) = (VMPL1.count(), counters::switches());
        VMPL1.run();
        let after = (VMPL1.count(), counters::switches());
        cpu.take_interrupt() == Some(Interrupt::Tick) && after == (count, switches + 2)
    });
    observe("the host's own tick brings it", |cpu| {
        while cpu.take_interrupt().is_none() {}
        true
    });
}

/// The count of host exits just before the second vCPU's HLT.
static HALTING: Once<u64> = Once::new();

fn preempt_vmpl1(cpu: &mut Cpu) {
    let target = second_apic_id(cpu);
    VMPL1.await_progress();
    cpu.send_ipi(target);
    // The HLT is the other vCPU's next exit. An IPI that came before it would not end it.
    let before = *HALTING.wait();
    while counters::host_exits() == before {}
    cpu.send_ipi(target);
}

/// Which of VMPL1 and VMPL3 run during `action`. Each would yield at once.
fn levels_that_run(action: impl FnOnce()) -> [bool; 2] {
    let before = [VMPL1, VMPL3].map(|level| {
        level.ask_to_yield();
        level.yields()
    });
    action();
    [VMPL1.yields() != before[0], VMPL3.yields() != before[1]]
}

fn ask_for_vmpl3(cpu: &mut Cpu) {
    VMPL1.run();
    saw!(cpu, "VMPL1 is preempted", cpu.take_interrupt().is_some());
    saw!(cpu, "first request", levels_that_run(|| VMPL3.run()));
    saw!(cpu, "second request", levels_that_run(|| VMPL3.run()));
    let halt = || {
        HALTING.call_once(counters::host_exits);
        host::halt();
    };
    saw!(cpu, "HLT", levels_that_run(halt));
}

fn keep_running_vmpl1(cpu: &mut Cpu) {
    loop {
        cpu.take_interrupt();
        VMPL1.run();
    }
}

fn clear_svme() {
    let vmsa = VMPL1.vmsa();
    let efer = vmsa.read::<Vmsa>().unwrap().efer & !EFER_SVME;
    let address = vmsa.address() + offset_of!(Vmsa, efer) as u64;
    // SAFETY: the page is not the image's own memory.
    unsafe { fixup::write(Gpa(address), &efer.to_le_bytes()) }.unwrap();
}

/// Run under `late-destroy`, so that only the write can stop VMPL1.
fn destroy_and_take_back(cpu: &mut Cpu) {
    let request = ApRequest {
        apic_id: second_apic_id(cpu),
        vmpl: 1,
        operation: ApOperation::Destroy,
    };
    VMPL1.await_progress();
    cpu.ghcb.create_ap(request, 0, SevFeatures::SNP);
    VMPL1.await_progress();

    clear_svme();
    let state: Vmsa = VMPL1.vmsa().read().unwrap();
    let adjusted = VMPL1.vmsa().rmpadjust(1, Permissions::empty(), false);
    saw!(cpu, "RMPADJUST after the write", adjusted);
    // The exit may have come between the increment and the store.
    let is_final = state.rbx.wrapping_sub(VMPL1.count().into()) <= 1;
    saw!(cpu, "the VMSA held the last state", is_final);
    saw!(cpu, "SVME", state.efer & EFER_SVME != 0);
    cpu.send_ipi(request.apic_id);
}

fn disable_a_running_vmsa(_: &mut Cpu) {
    VMPL1.await_progress();
    clear_svme();
}

fn adjust_a_running_vmsa(cpu: &mut Cpu) {
    VMPL1.await_progress();
    let adjusted = VMPL1.vmsa().rmpadjust(1, Permissions::empty(), false);
    saw!(cpu, "RMPADJUST", adjusted);
    host::terminate(host::Reason::General);
}
