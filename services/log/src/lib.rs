//! The protected log: records that the guest can add and read, but neither change nor remove.
//!
//! The guest opens the log with a collector's key, and gives the monitor memory for it. So a log
//! that is off takes none of it. Only that collector's signature frees the space of records, and a
//! full log refuses and counts. See docs/design/log.md.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod ring;

use core::mem;
use core::ops::RangeInclusive;

use log_format::{FROM_GUEST, FROM_MONITOR, GUID, Head, Key, Release};
use p384::ecdsa::signature::Verifier;
use p384::ecdsa::{Signature, VerifyingKey};
use spin::mutex::{SpinMutex, SpinMutexGuard};
use svsm_api::address::Gpa;
use svsm_api::protocol::{Call, Error, Protocol, Service};
use svsm_api::request::read_across_pages;
use svsm_api::services::{Crypto, GuestMemory, LogMemory, Recorder, Tick, Unfinished};
use zerocopy::IntoBytes;

use ring::Ring;

/// The protocol's number, which spells "NLOG".
pub const PROTOCOL: u32 = 0x4e4c_4f47;
/// The call that opens the log for the collector whose [`Key`] is at RCX. It works once in a boot.
pub const OPEN: u32 = 0;
/// The call that gives the log the 2 MiB at RCX for the rest of the boot. It works between
/// [`OPEN`] and the first record.
pub const GIVE: u32 = 1;
/// The call that appends RDX records. They lie one after another at RCX, each as a 16-bit length and
/// a body. Whatever the result, RCX then points to the first that has not been stored, and RDX counts
/// those that have been neither stored nor refused. A guest relies on RDX, since its host can forge RAX.
pub const APPEND: u32 = 2;
/// The call that copies the [`Head`] to RCX.
pub const STATUS: u32 = 3;
/// The call that frees the space which the [`Release`] at RCX names.
pub const RELEASE: u32 = 4;

/// The result of [`APPEND`] if the log has refused and counted the remaining records.
pub const FULL: Error = Error(0x8000_1000);
/// The result of [`RELEASE`] if the collector has not signed it for this log.
pub const BAD_SIGNATURE: Error = Error(0x8000_1001);

/// How many bytes one [`APPEND`] stores before it answers "incomplete". That bounds the call
/// without the tick, whose timer would cost a busy log further VMPL switches.
const BYTES_PER_CALL: u64 = 128 << 10;

pub struct Log<M> {
    monitor: M,
    ring: SpinMutex<Ring>,
}

impl<M: GuestMemory + LogMemory + Crypto + Tick> Log<M> {
    pub fn new(monitor: M) -> Self {
        let ring = SpinMutex::new(Ring::new());
        Self { monitor, ring }
    }

    fn lock(&self, cpu: &mut M::Cpu) -> Result<SpinMutexGuard<'_, Ring>, Error> {
        (self.monitor.lock_until_tick(cpu, &self.ring)).map_err(|Unfinished| Error::BUSY)
    }

    fn lock_open(&self, cpu: &mut M::Cpu) -> Result<SpinMutexGuard<'_, Ring>, Error> {
        let ring = Some(self.lock(cpu)?).filter(|ring| ring.head().is_open());
        ring.ok_or(Error::INVALID_REQUEST)
    }

    fn open(&self, cpu: &mut M::Cpu, key: Key) -> Result<(), Error> {
        VerifyingKey::from_sec1_bytes(&key).map_err(|_| Error::INVALID_PARAMETER)?;
        self.lock(cpu)?.open(&self.monitor, key)
    }

    fn append(&self, cpu: &mut M::Cpu, call: &mut Call) -> Result<(), Error> {
        const LENGTH_SIZE: u64 = size_of::<u16>() as u64;
        let mut ring = self.lock_open(cpu)?;
        let stop = ring.head().end.bytes + BYTES_PER_CALL;
        while call.rdx != 0 {
            if ring.head().end.bytes >= stop {
                return Err(Error::INCOMPLETE);
            }
            let mut length = 0u16;
            read_across_pages(&self.monitor, Gpa(call.rcx), length.as_mut_bytes())?;
            // The sums cannot overflow, because the length has been read from the guest's RAM.
            let body = ring.draft(length).ok_or(Error::INVALID_PARAMETER)?;
            read_across_pages(&self.monitor, Gpa(call.rcx + LENGTH_SIZE), body)?;
            if !ring.store_draft(&self.monitor, cpu, FROM_GUEST, length) {
                ring.count_refused(mem::take(&mut call.rdx));
                return Err(FULL);
            }
            call.rcx += LENGTH_SIZE + u64::from(length);
            call.rdx -= 1;
        }
        Ok(())
    }

    fn release(&self, cpu: &mut M::Cpu, release: Release) -> Result<(), Error> {
        // Neither of these ever changes, so records can go on arriving during the slow check.
        let Head { id, key, .. } = *self.lock_open(cpu)?.head();
        let check = || {
            let signature = Signature::from_slice(&release.signature)?;
            let message = Release::message(id, release.mark);
            VerifyingKey::from_sec1_bytes(&key)?.verify(&message, &signature)
        };
        check().map_err(|_| BAD_SIGNATURE)?;
        self.lock(cpu)?.release(release.mark)
    }
}

impl<M: GuestMemory + LogMemory + Crypto + Tick> Protocol<M::Cpu> for Log<M> {
    fn number(&self) -> u32 {
        PROTOCOL
    }

    fn versions(&self) -> RangeInclusive<u32> {
        1..=1
    }

    fn call(&self, cpu: &mut M::Cpu, call: &mut Call) -> Result<(), Error> {
        let (monitor, address) = (&self.monitor, Gpa(call.rcx));
        match call.number {
            OPEN => self.open(cpu, monitor.read_value(address)?),
            GIVE => self.lock_open(cpu)?.grow(monitor, address),
            APPEND => self.append(cpu, call),
            STATUS => Ok(monitor.write_guest(address, self.lock(cpu)?.head().as_bytes())?),
            RELEASE => self.release(cpu, monitor.read_value(address)?),
            _ => Err(Error::UNSUPPORTED_CALL),
        }
    }

    fn service(&self) -> Option<&dyn Service<M::Cpu>> {
        Some(self)
    }
}

impl<M: GuestMemory + LogMemory + Crypto + Tick> Service<M::Cpu> for Log<M> {
    fn guid(&self) -> [u8; 16] {
        GUID
    }

    fn write_manifest(&self, cpu: &mut M::Cpu, room: &mut [u8]) -> Result<usize, Error> {
        room[..size_of::<Head>()].copy_from_slice(self.lock(cpu)?.head().as_bytes());
        Ok(size_of::<Head>())
    }
}

impl<M: GuestMemory + LogMemory + Crypto + Tick> Recorder<M::Cpu> for Log<M> {
    fn record(&self, cpu: &mut M::Cpu, body: &[u8]) -> Result<(), Error> {
        let (mut ring, length) = (self.lock(cpu)?, body.len() as u16);
        if ring.head().is_open() {
            (ring.draft(length).expect("the monitor's records are short")).copy_from_slice(body);
            if !ring.store_draft(&self.monitor, cpu, FROM_MONITOR, length) {
                ring.count_refused(1);
            }
        }
        Ok(())
    }
}
