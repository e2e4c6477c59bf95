//! The vTPM protocol of the SVSM (Secure VM Service Module) specification, chapter 8. It passes the
//! guest's commands to a TPM 2.0 in a compartment, and never looks inside them.
//!
//! If a measurement fails, OVMF stops measuring and boots on, and whatever it then starts could fill
//! the PCRs with the values of a genuine boot. So a command that is lost on its way, or a firmware
//! that passes the TPM over, ends the TPM for the rest of the boot. See docs/design/measured-boot.md.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod buffer;
mod keys;

use core::ops::RangeInclusive;

use snp::{PAGE_SIZE, Page};
use spin::mutex::SpinMutex;
use svsm_api::address::Gpa;
use svsm_api::compartment::{Compartment, Stop};
use svsm_api::protocol::{Call, Error, Protocol};
use svsm_api::services::{CallCount, GuestMemory};

pub use keys::{Key, make_keys};

pub const PROTOCOL: u32 = 2;
/// The call that asks which platform commands there are.
pub const QUERY: u32 = 0;
/// The call that executes the platform command in the buffer at RCX.
pub const COMMAND: u32 = 1;
/// The result of every command once the TPM has ended.
pub const ENDED: Error = Error::INVALID_REQUEST;

pub struct Vtpm<M, C> {
    monitor: M,
    state: SpinMutex<State<C>>,
}

struct State<C> {
    tpm: C,
    start: Start,
    /// The buffer of the command that the TPM is executing. Only its caller gets the reply.
    owner: Option<Gpa>,
}

/// OVMF always queries the protocol, and if it takes this TPM, its very next call is TPM2_Startup.
/// If it takes a TPM of the host's, it makes other calls, before it runs any code of the host's.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Start {
    NotQueried,
    /// The first command must be made on the vCPU with this index, after it has finished this many calls.
    Due {
        index: usize,
        calls: u64,
    },
    Done,
}

impl<M: GuestMemory + CallCount, C: Compartment<M::Cpu>> Vtpm<M, C> {
    /// Makes the protocol for a TPM that has been through [`make_keys`].
    pub fn new(monitor: M, tpm: C) -> Self {
        let (start, owner) = (Start::NotQueried, None);
        let state = SpinMutex::new(State { tpm, start, owner });
        Self { monitor, state }
    }

    /// Begins or continues the command in the buffer at `address`.
    fn execute(&self, cpu: &mut M::Cpu, state: &mut State<C>, address: Gpa) -> Result<(), Error> {
        let mut page: Page = [0; PAGE_SIZE as usize];
        match state.owner {
            None => (state.tpm).send(buffer::read_command(&self.monitor, address, &mut page)?),
            Some(owner) if owner != address => return Err(Error::BUSY),
            Some(_) => {}
        }
        let outcome = state.tpm.run(cpu, &mut page);
        state.owner = (outcome == Err(Stop::Tick)).then_some(address);
        match outcome {
            Ok(length) => buffer::write_reply(&self.monitor, address, &page[..length]),
            Err(Stop::Tick) => Err(Error::INCOMPLETE),
            Err(Stop::Ended) => Err(ENDED),
        }
    }
}

impl<M: GuestMemory + CallCount, C: Compartment<M::Cpu>> Protocol<M::Cpu> for Vtpm<M, C> {
    fn number(&self) -> u32 {
        PROTOCOL
    }

    fn versions(&self) -> RangeInclusive<u32> {
        1..=1
    }

    fn call(&self, cpu: &mut M::Cpu, call: &mut Call) -> Result<(), Error> {
        let state = &mut *self.state.try_lock().ok_or(Error::BUSY)?;
        let (index, calls) = (self.monitor.cpu_index(cpu), self.monitor.calls_served(cpu));
        match call.number {
            QUERY => {
                if state.start == Start::NotQueried {
                    let calls = calls + 1;
                    state.start = Start::Due { index, calls };
                }
                (call.rcx, call.rdx) = (1 << buffer::SEND_COMMAND, 0);
                Ok(())
            }
            COMMAND => {
                let start = core::mem::replace(&mut state.start, Start::Done);
                if start != Start::Done && start != (Start::Due { index, calls }) {
                    (state.tpm).end(cpu, format_args!("the firmware did not start the TPM"));
                }
                let result = self.execute(cpu, state, Gpa(call.rcx));
                // The host can take a page of the guest away for the length of one copy.
                if result == Err(Error::INVALID_ADDRESS) {
                    (state.tpm).end(cpu, format_args!("a TPM command or its reply was lost"));
                }
                result
            }
            _ => Err(Error::UNSUPPORTED_CALL),
        }
    }
}
