//! XRSTOR of a compacted area, in ring 3. Every processor with SNP takes that format, and some
//! SGX runtimes use it without asking CPUID. QEMU raises #GP.

use core::arch::asm;
use core::arch::x86_64::__cpuid_count;

use snp::cpuid::LEAF_XSAVE;
use snp::vectors::{MXCSR_MASK, XsaveArea};
use snp::vmsa::{Segment, Vmsa};
use x86_64::VirtAddr;
use x86_64::registers::xcontrol::XCr0;
use zerocopy::{FromZeros, IntoBytes};

use super::Vcpu;
use super::events::Exception;
use super::linear::{Fault, Linear};

const COMPACTED: u64 = 1 << 63;
const SSE: u64 = 1 << 1;
const INITIAL_MXCSR: u32 = 0x1F80;
/// The size of the legacy region and the header, which both formats share.
const COMMON_SIZE: usize = 576;

/// An XRSTOR with no prefix but REX.
struct Instruction {
    length: u64,
    /// Whether it has REX.W.
    wide: bool,
    /// The linear address of the area.
    area: u64,
}

impl Vcpu {
    /// Carries out such an XRSTOR, and lets any other #GP through.
    pub(super) fn general_protection(&mut self) {
        let refusal = Exception::GeneralProtection(self.work.vmcb.control.exit_info1 as u32);
        let (state, area) = (&self.work.vmcb.state, &mut self.work.xsave);
        // The level's XCR0 and vector registers are in the processor.
        let wanted = (state.rdx << 32 | state.rax & 0xFFFF_FFFF) & XCr0::read_raw();
        let mut memory = self.machine.memory.lock();
        let mut linear = Linear {
            memory: &mut memory,
            state,
        };
        let outcome = decode(&mut linear).map_or(Ok(None), |instruction| {
            let valid = expand(&mut linear, instruction.area, wanted, area)?;
            Ok(valid.then_some(instruction))
        });
        drop(memory);
        match outcome {
            Ok(Some(Instruction { length, wide, .. })) => {
                let (area, wanted) = (&raw const self.work.xsave, wanted as u32);
                // SAFETY: the emulator uses no vector register, and `expand` has made a valid,
                // aligned area of the standard format.
                unsafe {
                    match wide {
                        true => asm!("xrstor64 [{}]", in(reg) area, in("eax") wanted, in("edx") 0),
                        false => asm!("xrstor [{}]", in(reg) area, in("eax") wanted, in("edx") 0),
                    }
                }
                self.skip(length);
            }
            Ok(None) => self.raise(refusal),
            Err(Fault::NotMapped(address)) => self.raise(Exception::PageFault(address)),
            Err(Fault::Denied(denied)) => self.deny(denied),
        }
    }
}

/// Reads a compacted area into a standard one. Returns false if hardware would raise #GP too.
fn expand(linear: &mut Linear, from: u64, wanted: u64, to: &mut XsaveArea) -> Result<bool, Fault> {
    if !from.is_multiple_of(64) || VirtAddr::try_new(from).is_err() {
        return Ok(false);
    }
    to.zero();
    linear.read_as_user(from, &mut to.as_mut_bytes()[..COMMON_SIZE])?;
    let [format, reserved @ ..] = core::mem::take(&mut to.header_rest);
    let stored = format & !COMPACTED;
    if format == stored
        || stored & !XCr0::read_raw() != 0
        || to.present & !stored != 0
        || reserved != [0; 6]
    {
        return Ok(false);
    }

    // In this format, MXCSR is a part of the SSE component.
    if wanted & SSE == 0 {
        // SAFETY: the instruction only writes the field.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut to.mxcsr) };
    } else if to.present & SSE == 0 {
        to.mxcsr = INITIAL_MXCSR;
    }
    let mut next = from.wrapping_add(COMMON_SIZE as u64);
    for component in (2..63).filter(|component| stored >> component & 1 != 0) {
        let place = __cpuid_count(LEAF_XSAVE, component);
        if (wanted & to.present) >> component & 1 != 0 {
            let bytes = &mut to.as_mut_bytes()[place.ebx as usize..][..place.eax as usize];
            linear.read_as_user(next, bytes)?;
        }
        next = next.wrapping_add(place.eax.into());
    }
    Ok(to.mxcsr & !MXCSR_MASK == 0)
}

/// The general registers, in the order of their encodings.
fn registers(state: &Vmsa) -> [u64; 16] {
    let Vmsa {
        rax,
        rcx,
        rdx,
        rbx,
        rsp,
        rbp,
        rsi,
        rdi,
        r8,
        r9,
        ..
    } = *state;
    let [r10, r11, r12, r13, r14, r15] = state.r10_to_r15;
    [
        rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15,
    ]
}

fn decode(linear: &mut Linear) -> Option<Instruction> {
    const RSP: usize = 4;
    let state = linear.state;
    if state.cpl != 3 || state.cs.attributes & Segment::LONG == 0 {
        return None;
    }
    let mut length = 0;
    let mut next = || {
        length += 1;
        linear.code_byte(state.rip.wrapping_add(length - 1))
    };
    let (rex, first) = match next()? {
        rex @ 0x40..=0x4F => (rex, next()?),
        first => (0, first),
    };
    if first != 0x0F || next()? != 0xAE {
        return None;
    }
    let fields = |byte: u8| (byte >> 6, byte >> 3 & 7, byte & 7);
    let (mode @ 0..=2, 5, operand) = fields(next()?) else {
        return None;
    };

    let registers = registers(state);
    let number = |field: u8, rex_bit: u8| usize::from(field | (rex >> rex_bit & 1) << 3);
    let (base, scaled) = if operand == 4 {
        let (scale, index, base) = fields(next()?);
        let index = Some(number(index, 1)).filter(|&index| index != RSP);
        (base, index.map_or(0, |index| registers[index] << scale))
    } else {
        (operand, 0)
    };
    let has_base = (mode, base) != (0, 5);
    let displacement: i64 = match mode {
        0 if has_base => 0,
        1 => (next()? as i8).into(),
        _ => i32::from_le_bytes([next()?, next()?, next()?, next()?]).into(),
    };
    let start = match operand {
        _ if has_base => registers[number(base, 0)],
        4 => 0,
        _ => state.rip.wrapping_add(length),
    };
    Some(Instruction {
        length,
        wide: rex & 8 != 0,
        area: start.wrapping_add(scaled).wrapping_add_signed(displacement),
    })
}
