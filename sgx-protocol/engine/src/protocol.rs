//! [`SgxProtocol`], which owns the engine's state and dispatches each call to its handler.

use core::ops::RangeInclusive;

use nestedsgx_abi::call::{Call, PROTOCOL, PROTOCOL_VERSION};
use nestedsgx_abi::manifest::{self, Manifest};
use svsm_api::address::Gpa;
use svsm_api::protocol::{self as svsm, Protocol, Service};
use svsm_api::scrub::scrubbed;
use zerocopy::IntoBytes;

use crate::calls::{enter, query, quote, serve, spaces};
use crate::encls::{debug, eadd, ecreate, einit, eremove, etrack, paging, sgx2};
use crate::error::CallError;
use crate::machine::Machine;
use crate::mode::Mode;
use crate::request::answer;
use crate::state::all::State;

/// The versions of [`PROTOCOL`] that the engine speaks.
pub const VERSIONS: RangeInclusive<u32> = 1..=PROTOCOL_VERSION;

/// The SGX engine for a monitor that is built on `svsm-api`. One value holds all enclaves of the
/// VM, and all vCPUs may call it at once.
pub struct SgxProtocol<M: Machine> {
    machine: M,
    state: State<M>,
}

impl<M: Machine> SgxProtocol<M> {
    /// [`Self::with_mode`] for [`Mode::Ordinary`].
    pub fn new(machine: M) -> Self {
        Self::with_mode(machine, Mode::Ordinary)
    }

    /// Allocates the engine's fixed-size tables and generates this boot's keys. It makes no request
    /// to the SNP firmware.
    pub fn with_mode(machine: M, mode: Mode) -> Self {
        let state = State::new(&machine, mode);
        Self { machine, state }
    }

    /// The most heap that the protocol ever uses with this much EPC, on any number of vCPUs, with
    /// room for an allocator's overhead.
    pub fn heap_bytes(epc_bytes: u64) -> usize {
        State::<M>::heap_bytes(epc_bytes)
    }

    #[cfg(feature = "platform")]
    pub(crate) fn machine(&self) -> &M {
        &self.machine
    }

    /// Serves one call, whose request block is at `block`.
    pub(crate) fn dispatch(
        &self,
        cpu: &mut M::Cpu,
        call: Call,
        block: Gpa,
    ) -> Result<(), CallError> {
        let Self { machine, state } = self;
        let State {
            mode,
            enclaves,
            spaces,
            keys,
            aik,
            cipher,
            rsa_heap,
            counters,
            ..
        } = state;

        // Runs a handler on a copy of the request block, and passes it only the listed state.
        macro_rules! handle {
            ($handler:path $(, $state:expr)*) => {
                answer(machine, block, |request| $handler(machine, cpu, $($state,)* request))
            };
        }

        // `scrubbed` wipes the stack after the calls that leave keys or secret pages on it. EADD,
        // EEXTEND, EDBGRD and EDBGWR need no wipe, because the guest may know the bytes that they
        // copy. The leaves that run within ENTER and SERVE have their wipes in `enclu::trap`.
        match call {
            _ if !mode.offers(call) => Err(CallError::UnsupportedCall),
            Call::QUERY => handle!(query::query, *mode, enclaves, spaces, counters),
            Call::ECREATE => handle!(ecreate::ecreate, enclaves),
            Call::EADD => handle!(eadd::eadd, enclaves, counters),
            Call::EEXTEND => handle!(eadd::eextend, enclaves),
            Call::EINIT => handle!(einit::einit, enclaves, rsa_heap),
            Call::EREMOVE => handle!(eremove::eremove, enclaves),
            Call::CREATE_SPACE => handle!(spaces::create, enclaves, spaces),
            Call::DESTROY_SPACE => handle!(spaces::destroy, enclaves, spaces),
            Call::MAP => handle!(spaces::map, *mode, enclaves, spaces, counters),
            Call::UNMAP => handle!(spaces::unmap, *mode, spaces),
            Call::ENTER => handle!(enter::enter, state),
            Call::GET_TARGET_INFO => handle!(quote::get_target_info),
            Call::GET_QUOTE => scrubbed(|| handle!(quote::get_quote, keys, aik)),
            Call::REFRESH_REPORT => handle!(quote::refresh_report, aik),
            Call::EAUG => handle!(sgx2::eaug, enclaves, counters),
            Call::EMODPR => handle!(sgx2::emodpr, enclaves),
            Call::EMODT => handle!(sgx2::emodt, enclaves),
            Call::EBLOCK => handle!(paging::eblock, enclaves),
            Call::ETRACK => handle!(etrack::etrack, enclaves, spaces),
            Call::EPA => handle!(paging::epa, enclaves),
            Call::EWB => scrubbed(|| handle!(paging::ewb, enclaves, cipher, counters)),
            Call::ELDU => scrubbed(|| handle!(paging::eldu, enclaves, cipher, counters)),
            Call::EDBGRD => handle!(debug::edbgrd, enclaves),
            Call::EDBGWR => handle!(debug::edbgwr, enclaves),
            Call::SERVE => handle!(serve::serve, state),
            _ => Err(CallError::UnsupportedCall),
        }
    }
}

impl<M: Machine> Protocol<M::Cpu> for SgxProtocol<M> {
    fn number(&self) -> u32 {
        PROTOCOL
    }

    fn versions(&self) -> RangeInclusive<u32> {
        VERSIONS
    }

    fn call(&self, cpu: &mut M::Cpu, call: &mut svsm::Call) -> Result<(), svsm::Error> {
        (self.dispatch(cpu, Call(call.number), Gpa(call.rcx)))
            .map_err(|error| svsm::Error(error as u32))
    }

    fn service(&self) -> Option<&dyn Service<M::Cpu>> {
        Some(self)
    }
}

impl<M: Machine> Service<M::Cpu> for SgxProtocol<M> {
    fn guid(&self) -> [u8; 16] {
        manifest::GUID
    }

    fn write_manifest(&self, _: &mut M::Cpu, room: &mut [u8]) -> Result<usize, svsm::Error> {
        let epc = self.machine.pool_range();
        let manifest = Manifest::new(epc.end.0 - epc.start.0);
        (manifest.write_to_prefix(room)).map_err(|_| svsm::Error::INVALID_REQUEST)?;
        Ok(size_of::<Manifest>())
    }
}
