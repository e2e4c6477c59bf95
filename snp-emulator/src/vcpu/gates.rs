//! Going through the running level's IDT, for the events that QEMU cannot be left to deliver.

use core::fmt;

use snp::vmsa::{Segment, Vmsa};
use x86_64::registers::rflags::RFlags;

use super::Vcpu;
use super::linear::{Fault, Linear, is_long_mode};
use crate::stop;

#[derive(Clone, Copy)]
struct Event {
    vector: u8,
    error_code: Option<u64>,
}

impl fmt::Display for Event {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.error_code {
            Some(code) => write!(out, "#VC {code:#x}"),
            None => write!(out, "interrupt {:#x}", self.vector),
        }
    }
}

impl Vcpu {
    /// Delivers an interrupt, or a #VC with its error code. A fault on the way stops the VM.
    pub(super) fn enter_handler(&mut self, vector: u8, error_code: Option<u64>) {
        let event = Event { vector, error_code };
        let vmcb = &mut self.work.vmcb;
        vmcb.save_hidden_state();
        vmcb.control.interrupt_shadow = 0;
        let mut memory = self.machine.memory.lock();
        let mut linear = Linear {
            memory: &mut memory,
            state: &vmcb.state,
        };
        match push_frame(&mut linear, event) {
            Ok(handler) => handler.enter(&mut vmcb.state),
            Err(why) => {
                let Vmsa { vmpl, rip, .. } = vmcb.state;
                stop!("VMPL{vmpl} cannot take {event} at {rip:#x}: {why}")
            }
        }
    }
}

/// Where a handler starts.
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

/// Reads the event's gate and pushes its frame. The handler is taken to be flat ring-0 code.
fn push_frame(linear: &mut Linear, event: Event) -> Result<Handler, Fault> {
    const PRESENT: u16 = 1 << 15;
    const TRAP_GATE: u16 = 1 << 8;
    let state = linear.state;
    let long = is_long_mode(state);
    let gate_size = if long { 16 } else { 8 };
    let gate = state
        .idtr
        .base
        .wrapping_add(u64::from(event.vector) * gate_size);
    let [low, selector, options, middle]: [u16; 4] = linear.read(gate)?;
    let within_limit = (u64::from(event.vector) + 1) * gate_size <= u64::from(state.idtr.limit) + 1;
    if state.cr0 & 1 == 0 || !within_limit || options & PRESENT == 0 || !long && state.cpl != 0 {
        stop!(
            "VMPL{} has no handler for {event} at {:#x}",
            state.vmpl,
            state.rip
        );
    }

    let mut rip = u64::from(middle) << 16 | u64::from(low);
    let frame = [
        state.rip,
        state.cs.selector.into(),
        state.rflags,
        state.rsp,
        state.ss.selector.into(),
    ];
    let mut rsp;
    if long {
        rip |= u64::from(linear.read::<u32>(gate.wrapping_add(8))?) << 32;
        let top: u64 = match u64::from(options & 7) {
            0 if state.cpl == 0 => state.rsp,
            0 => linear.read(state.tr.base.wrapping_add(4))?,
            stack => linear.read(state.tr.base.wrapping_add(0x1C + 8 * stack))?,
        };
        rsp = (top & !15).wrapping_sub(40);
        linear.write(rsp, frame)?;
        if let Some(code) = event.error_code {
            rsp = rsp.wrapping_sub(8);
            linear.write(rsp, code)?;
        }
    } else {
        rsp = state.rsp;
        for word in frame[..3].iter().rev().chain(&event.error_code) {
            rsp = (rsp as u32).wrapping_sub(4).into();
            linear.write(state.ss.base.wrapping_add(rsp), *word as u32)?;
        }
    }
    let cs = Segment::new(selector & !3, if long { 0xA9B } else { 0xC9B }, u32::MAX);
    Ok(Handler {
        cs,
        rip,
        rsp,
        masks_interrupts: options & TRAP_GATE == 0,
    })
}
