//! Getting exceptions and interrupts into the running level.

use core::sync::atomic::Ordering::SeqCst;

use snp::doorbell::{Doorbell, HV_VECTOR, VC_VECTOR};
use snp::vmsa::{Segment, Vmsa};
use x86_64::registers::rflags::RFlags;

use super::Vcpu;
use super::linear::{Fault, Linear, is_long_mode};
use crate::stop;

// The format of EVENTINJ and EXITINTINFO.
const VALID: u64 = 1 << 31;
const HAS_ERROR_CODE: u64 = 1 << 11;
const KIND: u64 = 7 << 8;
const KIND_INTERRUPT: u64 = 0;
const KIND_NMI: u64 = 2 << 8;
const KIND_EXCEPTION: u64 = 3 << 8;
const KIND_SOFTWARE: u64 = 4 << 8;
const NMI: u64 = VALID | KIND_NMI | 2;
/// The bit of V_INTR that says that a virtual interrupt waits.
const VIRTUAL_PENDING: u64 = 1 << 8;

/// The exceptions that the emulator raises through EVENTINJ.
#[derive(Clone, Copy)]
pub enum Exception {
    InvalidOpcode,
    DoubleFault,
    /// With its error code.
    GeneralProtection(u32),
    /// Of a read from this address.
    PageFault(u64),
}

impl Vcpu {
    /// Raises an exception at the current instruction.
    pub(super) fn raise(&mut self, exception: Exception) {
        let event = match exception {
            Exception::InvalidOpcode => 6,
            Exception::DoubleFault => 8 | HAS_ERROR_CODE,
            Exception::GeneralProtection(code) => 13 | HAS_ERROR_CODE | u64::from(code) << 32,
            Exception::PageFault(address) => {
                self.state().cr2 = address;
                let by_user = u64::from(self.state().cpl == 3) << 2;
                14 | HAS_ERROR_CODE | by_user << 32
            }
        };
        self.work.vmcb.control.injection = VALID | KIND_EXCEPTION | event;
    }

    /// Does what the processor would with a #GP that came while it was delivering an event.
    pub(super) fn protection_fault_in_delivery(&mut self) {
        let control = &mut self.work.vmcb.control;
        let (event, code) = (control.interrupted_event, control.exit_info1 as u32);
        // The #GP takes the place of an interrupt that was queued again.
        control.virtual_interrupt &= !VIRTUAL_PENDING;
        let exception = match (event & KIND, event & 0xFF) {
            (KIND_EXCEPTION, 8) => self.stop_at("triple fault"),
            (KIND_EXCEPTION, 0 | 10..=14) => Exception::DoubleFault,
            _ => Exception::GeneralProtection(code),
        };
        self.raise(exception);
    }

    /// Queues again the event whose delivery the exit cut short, if there was one.
    pub(super) fn requeue_interrupted_event(&mut self) -> bool {
        const IGNORE_PRIORITY: u64 = 1 << 20;
        let control = &mut self.work.vmcb.control;
        let event = control.interrupted_event;
        control.injection = 0;
        // QEMU labels every event but INT n as an exception.
        match event & 0xFF {
            _ if event & VALID == 0 => return false,
            _ if event & KIND == KIND_SOFTWARE => {} // The instruction runs again.
            2 => control.injection = NMI,
            0..32 => control.injection = event,
            // QEMU 7.2 can deliver an injected interrupt twice, and a virtual one only once.
            vector if control.virtual_interrupt & VIRTUAL_PENDING == 0 => {
                control.virtual_interrupt = vector << 32 | VIRTUAL_PENDING | IGNORE_PRIORITY;
            }
            vector => control.injection = VALID | KIND_INTERRUPT | vector,
        }
        true
    }

    /// Delivers what waits for the running level: a #HV to VMPL0, or an NMI to another.
    pub(super) fn inject_interrupts(&mut self) {
        let vector = self
            .apic
            .deliverable()
            .filter(|_| self.has_restricted_injection());
        let nmi = self.plane().nmi_pending && !self.plane().nmi_blocked;
        if vector.is_none() && !nmi {
            return;
        }
        if self.work.vmcb.control.injection & VALID != 0 {
            // Come back once that event is in.
            self.mailbox.kick(self.apic_id);
        } else if let (Some(vector), Some(address)) = (vector, self.apic.doorbell) {
            let page = self.machine.memory.lock().shared(address);
            let page = page.unwrap_or_else(|why| stop!("cannot ring the doorbell: {why}"));
            // SAFETY: the page starts with a `Doorbell`, which consists of atomic bytes.
            let doorbell = unsafe { &*page.as_ptr().cast::<Doorbell>() };
            self.apic.accept(vector);
            doorbell.vector.store(vector, SeqCst);
            if doorbell.flags.fetch_or(Doorbell::NO_FURTHER_SIGNAL, SeqCst)
                & Doorbell::NO_FURTHER_SIGNAL
                == 0
            {
                self.work.vmcb.control.injection = VALID | KIND_EXCEPTION | u64::from(HV_VECTOR);
            }
        } else {
            let plane = self.plane();
            (plane.nmi_pending, plane.nmi_blocked) = (false, true);
            self.work.vmcb.control.injection = NMI;
        }
    }

    /// Raises #VC. QEMU would inject it without its error code, so the emulator goes through
    /// the IDT itself.
    pub(super) fn raise_vc(&mut self, exit_code: u64) {
        let vmcb = &mut self.work.vmcb;
        vmcb.save_hidden_state();
        vmcb.control.interrupt_shadow = 0;
        let mut memory = self.machine.memory.lock();
        let mut linear = Linear {
            memory: &mut memory,
            state: &vmcb.state,
        };
        match push_frame(&mut linear, exit_code) {
            Ok(handler) => handler.enter(&mut vmcb.state),
            Err(why) => {
                let Vmsa { vmpl, rip, .. } = vmcb.state;
                stop!("VMPL{vmpl} cannot take #VC {exit_code:#x} at {rip:#x}: {why}")
            }
        }
    }
}

/// Where an exception handler starts.
struct Handler {
    cs: Segment,
    rip: u64,
    rsp: u64,
    masks_interrupts: bool,
}

impl Handler {
    fn enter(self, state: &mut Vmsa) {
        let mut cleared = RFlags::TRAP_FLAG | RFlags::NESTED_TASK | RFlags::RESUME_FLAG;
        cleared.set(RFlags::INTERRUPT_FLAG, self.masks_interrupts);
        state.rflags &= !cleared.bits();
        if state.cpl != 0 {
            (state.ss, state.cpl) = (Segment::new(0, 0, 0), 0);
        }
        (state.cs, state.rip, state.rsp) = (self.cs, self.rip, self.rsp);
    }
}

/// Reads the #VC gate and pushes its frame. The handler is taken to be flat ring-0 code.
fn push_frame(linear: &mut Linear, error_code: u64) -> Result<Handler, Fault> {
    const PRESENT: u16 = 1 << 15;
    const TRAP_GATE: u16 = 1 << 8;
    let state = linear.state;
    let long = is_long_mode(state);
    let gate_size = if long { 16 } else { 8 };
    let gate = state
        .idtr
        .base
        .wrapping_add(u64::from(VC_VECTOR) * gate_size);
    let [low, selector, options, middle]: [u16; 4] = linear.read(gate)?;
    let within_limit = (u64::from(VC_VECTOR) + 1) * gate_size <= u64::from(state.idtr.limit) + 1;
    if state.cr0 & 1 == 0 || !within_limit || options & PRESENT == 0 || !long && state.cpl != 0 {
        stop!(
            "VMPL{} has no handler for #VC {error_code:#x} at {:#x}",
            state.vmpl,
            state.rip
        );
    }

    let mut rip = u64::from(middle) << 16 | u64::from(low);
    let frame = [
        error_code,
        state.rip,
        state.cs.selector.into(),
        state.rflags,
        state.rsp,
        state.ss.selector.into(),
    ];
    let rsp;
    if long {
        rip |= u64::from(linear.read::<u32>(gate.wrapping_add(8))?) << 32;
        let top: u64 = match u64::from(options & 7) {
            0 if state.cpl == 0 => state.rsp,
            0 => linear.read(state.tr.base.wrapping_add(4))?,
            stack => linear.read(state.tr.base.wrapping_add(0x1C + 8 * stack))?,
        };
        rsp = (top & !15).wrapping_sub(48);
        linear.write(rsp, frame)?;
    } else {
        rsp = (state.rsp as u32).wrapping_sub(16).into();
        let frame: [u32; 4] = core::array::from_fn(|word| frame[word] as u32);
        linear.write(state.ss.base.wrapping_add(rsp), frame)?;
    }
    let cs = Segment::new(selector & !3, if long { 0xA9B } else { 0xC9B }, u32::MAX);
    Ok(Handler {
        cs,
        rip,
        rsp,
        masks_interrupts: options & TRAP_GATE == 0,
    })
}
