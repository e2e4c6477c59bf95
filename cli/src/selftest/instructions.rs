//! The checks of which instructions the host intercepts, and of the state that it keeps for each level.

use anyhow::Result;

use super::enclave::{AVX, Enclave, Instruction, SSE, YmmRegisters};
use crate::finding::Finding;

const UNDEFINED_OPCODE: u32 = 6;

pub fn vector_registers() -> Result<Finding> {
    /// Enough for a few ticks on hardware, and for less than a second on the emulator.
    const BUDGET: u64 = 1 << 25;
    let enclave = Enclave::load(AVX)?;
    // By ioctl, a failure to enter is an error and not a signal.
    enclave.await_exits(1, 1)?;
    let before: YmmRegisters =
        std::array::from_fn(|n| std::array::from_fn(|byte| (37 * n + byte) as u8));
    let mut after = before;
    let exits = enclave.invert(&mut after, BUDGET, 2);
    let wrong = (0..after.len()).find(|&n| after[n] != before[n].map(|byte| !byte));
    Ok(match wrong {
        None => Finding::ok(format!(
            "all YMM registers passed through ENCLU, {exits} asynchronous exits and EEXIT"
        )),
        Some(n) => Finding::failed(
            format!("YMM{n} came back as {}", hex::encode(after[n])),
            "Enclaves will compute wrong results here.",
        ),
    })
}

/// Going from one enclave to another also makes the monitor issue IBPB, where there is one.
pub fn xcr0() -> Result<Finding> {
    for xfrm in [SSE, AVX] {
        let seen = Enclave::load(xfrm)?.attempt(Instruction::Xgetbv)?;
        if seen != Ok(xfrm) {
            return Ok(Finding::failed(
                format!("with an XFRM of {xfrm:#x}, XGETBV gave {seen:#x?}"),
                "An enclave's SSA frame may not hold all its state here.",
            ));
        }
    }
    Ok(Finding::ok("two enclaves each saw their own XFRM"))
}

pub fn cpuid() -> Result<Finding> {
    const ADVICE: &str = "SGX raises #UD, on which runtimes rely to filter CPUID. The host must intercept it at VMPL0.";
    Ok(match Enclave::load(SSE)?.attempt(Instruction::Cpuid)? {
        Err(UNDEFINED_OPCODE) => Finding::ok("it raised #UD, as on SGX"),
        Err(vector) => Finding::failed(format!("it raised exception {vector}"), ADVICE),
        Ok(_) => Finding::failed("it gave the processor's own answer", ADVICE),
    })
}

pub fn rdtsc() -> Result<Finding> {
    Ok(match Enclave::load(SSE)?.attempt(Instruction::Rdtsc)? {
        Ok(_) => Finding::ok("it ran, as on SGX2"),
        Err(vector) => Finding::failed(
            format!("it raised exception {vector}"),
            "Enclaves that read the time will crash. The host must not intercept it at VMPL0.",
        ),
    })
}
