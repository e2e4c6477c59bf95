//! The kernel lock: ring 0 of the guest runs only the code that it had, and cannot write that code.
//!
//! The guest lists its code, and the places where it patches itself. The monitor believes those
//! lists, so the lock is worth as much as the kernel that asks for it. See docs/design/lock.md.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod locking;
mod tables;
mod watchdog;

use core::ops::RangeInclusive;

use lock_format::{GUID, STATUS_TAG, Status};
use spin::mutex::{SpinMutex, SpinMutexGuard};
use svsm_api::address::Gpa;
use svsm_api::kernel::{Kernel, StopVm};
use svsm_api::protocol::{Call, Error, Protocol, Service};
use svsm_api::services::{GuestMemory, Recorder, Tick, Unfinished};
use zerocopy::{FromZeros, IntoBytes};

use locking::Locking;
use tables::Tables;
use watchdog::Watchdog;

/// The protocol's number, which spells "NLCK".
pub const PROTOCOL: u32 = 0x4e4c_434b;
/// The call that names the tables at RCX. It changes nothing for the guest, and can be repeated with
/// other tables until the kernel is locked.
pub const PREPARE: u32 = 0;
/// The call that locks the kernel. It answers "incomplete" at each tick. A guest believes only the
/// [`Status`], since its host can forge RAX.
pub const LOCK: u32 = 1;
/// The call that copies the [`Status`] to RCX.
pub const STATUS: u32 = 2;
/// The call that writes the low bytes of RDX over the whole site at the linear address RCX.
pub const PATCH: u32 = 3;
/// The call that looks for violations on all vCPUs. Each vCPU makes it once a second.
pub const WATCH: u32 = 4;

/// The result of [`PATCH`] if there is no such site, or the site may not have that value.
pub const NOT_ALLOWED: Error = Error(0x8000_1100);
/// The result of [`LOCK`] if the page at RCX is outside the monitor's control. Nothing has changed yet.
pub const LOST_FRAME: Error = Error(0x8000_1101);

enum Stage {
    Off,
    Locking(Locking),
    Locked(Tables),
}

struct State {
    stage: Stage,
    status: Status,
    watchdog: Watchdog,
}

pub struct Lock<'a, M, K, L> {
    monitor: M,
    kernel: &'a K,
    log: &'a L,
    /// This is taken before the log's lock.
    state: SpinMutex<State>,
}

impl<'a, M: GuestMemory + Tick + StopVm, K: Kernel, L: Recorder<M::Cpu>> Lock<'a, M, K, L> {
    pub fn new(monitor: M, kernel: &'a K, log: &'a L) -> Self {
        let state = SpinMutex::new(State {
            stage: Stage::Off,
            status: Status {
                tag: STATUS_TAG,
                ..Status::new_zeroed()
            },
            watchdog: Watchdog::new(kernel.vcpu_count()),
        });
        Self {
            monitor,
            kernel,
            log,
            state,
        }
    }

    fn state(&self, cpu: &mut M::Cpu) -> Result<SpinMutexGuard<'_, State>, Error> {
        (self.monitor.lock_until_tick(cpu, &self.state)).map_err(|Unfinished| Error::BUSY)
    }

    /// Adds any new violations to the log and to the status.
    fn look(&self, cpu: &mut M::Cpu, state: &mut State) -> Result<(), Error> {
        while let Some(violation) = state.watchdog.find_new(self.kernel) {
            self.log.record(cpu, violation.as_bytes())?;
            state.watchdog.note(violation);
            state.status.violations += 1;
        }
        Ok(())
    }
}

impl<M: GuestMemory + Tick + StopVm, K: Kernel, L: Recorder<M::Cpu>> Protocol<M::Cpu>
    for Lock<'_, M, K, L>
{
    fn number(&self) -> u32 {
        PROTOCOL
    }

    fn versions(&self) -> RangeInclusive<u32> {
        1..=1
    }

    fn call(&self, cpu: &mut M::Cpu, call: &mut Call) -> Result<(), Error> {
        let (monitor, kernel, state) = (&self.monitor, self.kernel, &mut *self.state(cpu)?);
        match (call.number, &mut state.stage) {
            (PREPARE, Stage::Off | Stage::Locking(_)) => {
                state.stage = Stage::Locking(Locking::new(Tables::at(monitor, Gpa(call.rcx))?));
            }
            (LOCK, Stage::Locking(locking)) => {
                let outcome = locking.finish(kernel, || monitor.tick_elapsed(cpu));
                call.rcx = locking.rehearsed().0;
                let (tables, status) = outcome?;
                self.log.record(cpu, status.as_bytes())?;
                (state.stage, state.status) = (Stage::Locked(tables), status);
            }
            (STATUS, _) => monitor.write_guest(Gpa(call.rcx), state.status.as_bytes())?,
            (PATCH, Stage::Locked(tables)) => {
                let outcome = tables.patch(kernel, call.rcx, call.rdx);
                match outcome {
                    Ok(()) => state.status.patches += 1,
                    Err(_) => state.status.refused_patches += 1,
                }
                return outcome;
            }
            (WATCH, Stage::Locked(_)) => {
                self.look(cpu, state)?;
                let grace = state.status.grace.get();
                (state.watchdog).count_watch(monitor, monitor.cpu_index(cpu), grace);
            }
            (PREPARE | LOCK | PATCH | WATCH, _) => return Err(Error::INVALID_REQUEST),
            _ => return Err(Error::UNSUPPORTED_CALL),
        }
        Ok(())
    }

    fn service(&self) -> Option<&dyn Service<M::Cpu>> {
        Some(self)
    }
}

impl<M: GuestMemory + Tick + StopVm, K: Kernel, L: Recorder<M::Cpu>> Service<M::Cpu>
    for Lock<'_, M, K, L>
{
    fn guid(&self) -> [u8; 16] {
        GUID
    }

    fn write_manifest(&self, cpu: &mut M::Cpu, room: &mut [u8]) -> Result<usize, Error> {
        let state = &mut *self.state(cpu)?;
        // An intruder may have stopped the guest's watches.
        if state.status.is_locked() {
            self.look(cpu, state)?;
        }
        room[..size_of::<Status>()].copy_from_slice(state.status.as_bytes());
        Ok(size_of::<Status>())
    }
}
