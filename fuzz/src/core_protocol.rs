//! Calls of the SVSM core protocol, against the tests' model of the RMP. The model panics if the
//! monitor touches its own memory or the EPC for the guest, hands out a page that it has not
//! zeroed, or leaves a VMSA writable.

use snp::svsm::call;
use snp::vmsa::Vmsa;
use svsm_core::frames::Role;
use svsm_core::vcpus::Register;
use svsm_core::{GUEST_FEATURES, GUEST_VMPL, Hardware};
use zerocopy::IntoBytes;

use crate::Input;
use crate::rmp::{CALLING_AREA, EPC, FREE, MONITOR, Memory, RAM_END, VMSA, Vm};

/// Steps that are no call. The guest stores RDX at RCX; it writes a sound VMSA at RCX; the host
/// takes the page at RCX away.
const STORE: u32 = 253;
const WRITE_VMSA: u32 = 254;
const TAKE_AWAY: u32 = 255;

/// Each step is a byte, which is a call's number or one of the above, and then RCX, RDX and R8.
pub fn run(data: &[u8]) {
    thread_local!(static MEMORY: Memory = Memory::leak());
    let (vm, mut input) = (Vm::on(MEMORY.with(Memory::clone)), Input(data));
    let mut calling_area = CALLING_AREA;
    while !input.is_empty() {
        let (number, [rcx, rdx, r8]): (u32, [u64; 3]) = (input.take::<u8>().into(), input.take());
        let memory = &vm.guest.memory;
        match number {
            STORE => _ = memory.write(rcx & !7, rdx.as_bytes()),
            WRITE_VMSA => {
                _ = memory.write(
                    rcx & !0xfff,
                    Vmsa::reset(GUEST_VMPL, GUEST_FEATURES).as_bytes(),
                )
            }
            TAKE_AWAY if rcx < RAM_END && rcx & !0xfff != VMSA => {
                vm.model.with(rcx, |page| page.validated = false)
            }
            _ => {
                let operands = [
                    (Register::Rcx, rcx),
                    (Register::Rdx, rdx),
                    (Register::R8, r8),
                ];
                for (register, value) in operands {
                    vm.set_register(register as usize, value);
                }
                vm.exit_to_host();
                _ = vm.model.write(calling_area, &[1]);
                let Some(call) = vm.guest.take_call(0) else {
                    return;
                };
                let result = vm.guest.core_call(0, number, &call, &[]);
                call.finish(result);
                if number == call::REMAP_CA && result.is_ok() {
                    calling_area = rcx;
                }
            }
        }
        let roles = [MONITOR, EPC, VMSA].map(|address| vm.role(address));
        assert_eq!(roles, [Role::Monitor, Role::Epc, Role::Vmsa]);
        assert!(![rcx, rdx].map(|at| vm.role(at)).contains(&Role::Changing));
    }
}

/// Validating pages, and making and deleting a vCPU from them.
pub fn seeds() -> Vec<Vec<u8>> {
    const VALIDATE: u64 = 1 << 2;
    const LARGE: u64 = 1;
    let (list, second) = (CALLING_AREA + 8, FREE + 0x1000);
    let validate = |entries: [u64; 2]| {
        [
            (STORE, [list, 2, 0]),
            (STORE, [list + 8, entries[0], 0]),
            (STORE, [list + 16, entries[1], 0]),
            (call::PVALIDATE, [list, 0, 0]),
        ]
    };
    let small = validate([FREE | VALIDATE, second | VALIDATE]);
    let vcpu = [
        (WRITE_VMSA, [FREE, 0, 0]),
        (call::CREATE_VCPU, [FREE, second, 8]),
        (call::DELETE_VCPU, [FREE, 0, 0]),
    ];
    let others = [
        (call::QUERY_PROTOCOL, [1, 0, 0]),
        (call::CONFIGURE_VTOM, [1, 0, 0]),
        (TAKE_AWAY, [second, 0, 0]),
        (call::REMAP_CA, [FREE, 0, 0]),
    ];
    let sequences = [
        [&small[..], &vcpu, &validate([FREE, second])].concat(),
        [small, others].concat(),
        validate([FREE | VALIDATE | LARGE, FREE | LARGE]).into(),
    ];
    let encode =
        |(number, operands): (u32, [u64; 3])| [&[number as u8], operands.as_bytes()].concat();
    sequences
        .map(|steps| steps.into_iter().flat_map(encode).collect())
        .into()
}
