//! What the boot vCPU does before the guest's first instruction.

use alloc::boxed::Box;
use core::sync::atomic::AtomicU32;

use igvm_defs::IGVM_VHS_MEMORY_MAP_ENTRY as MapEntry;
use linked_list_allocator::LockedHeap;
use svsm_api::address::Gpa;
use svsm_core::image::MAX_CPUS;
use svsm_core::memory::Memory;
use svsm_core::plan::Plan;
use svsm_core::xstate::has_possible_layout;
use svsm_machine::page_tables::direct;
use svsm_machine::{Cpu, console, launch, private};
use svsm_mm::Pool;
use zerocopy::FromBytes;

use crate::hardware::{self, Guest, Snp};
use crate::psp::Psp;
use crate::services::Services;
use crate::simd::Simd;
use crate::vcpu::{Dispatcher, Vcpu};
use crate::{ovmf, protocols, sgx};

/// The bytes of heap for the monitor itself and for all protocols other than SGX.
const OWN_HEAP: u64 = 64 << 10;

#[global_allocator]
static HEAP: LockedHeap = LockedHeap::empty();

/// Takes the monitor's memory, makes the protocols, prepares the guest and starts the other vCPUs.
///
/// This leaves copies of VMPCK0, the key for messages to the SNP firmware, and of this boot's other
/// keys on the stack. It is never inlined, so that they lie below the caller's frame, where the
/// caller can wipe them.
#[inline(never)]
pub fn boot(vcpu: &mut Vcpu) -> Dispatcher {
    let cpu = &mut vcpu.cpu;
    let is_possible = has_possible_layout(launch::cpuid());
    assert!(is_possible, "CPUID gives an impossible XSAVE area");
    let mut apic_ids = [0; MAX_CPUS];
    let apic_ids = list_cpus(cpu, &mut apic_ids);
    let (epc_size, mode) = (sgx::epc_size(&mut cpu.ghcb), sgx::mode(&mut cpu.ghcb));
    let map = <[MapEntry]>::ref_from_prefix(launch::memory_map()).map_or(&[][..], |(map, _)| map);
    let heap_size = || OWN_HEAP + sgx::heap_bytes(epc_size);
    let plan = Plan::new(map, apic_ids.len(), epc_size, heap_size)
        .unwrap_or_else(|error| panic!("{}", sgx::explain(error)))
        .with_program(&launch::manifest().program);

    // SAFETY: `main` calls `boot` once, on the boot vCPU, before the guest has run. The plan is for
    // all the vCPUs that are started below, and for the image's program.
    let (memory, pools) = unsafe { take_memory(cpu, &plan) };
    let guest = Box::leak(Box::new(Guest::new(memory, apic_ids)));
    let services = Services {
        guest,
        psp: Box::leak(Box::new(Psp::connect(cpu))),
        simd: Simd::detect(),
        own: (),
    };
    let protocols = protocols::start(vcpu, services, pools, mode).leak();

    let cpu = &mut vcpu.cpu;
    let cpuid = sgx::guest_cpuid(mode, plan.pool.clone());
    ovmf::prepare(cpu, guest, &plan, &cpuid)
        .unwrap_or_else(|error| panic!("cannot prepare OVMF's memory: {error:x?}"));
    for (index, &apic_id) in apic_ids.iter().enumerate().skip(1) {
        cpu.start(index, apic_id);
    }
    let (version, cpus, epc) = (env!("CARGO_PKG_VERSION"), apic_ids.len(), &plan.pool);
    console::line(
        &mut cpu.ghcb,
        format_args!("NestedSGX {version}, vCPUs: {cpus}, EPC: {epc:#x?}"),
    );
    Dispatcher { guest, protocols }
}

/// Validates the monitor's part of RAM, and sets up the frame record, the heap and the pools in it:
/// the EPC, and then the compartment's.
///
/// # Safety
/// This may be called only once, before the guest runs. `plan` must be unchanged from
/// `Plan::with_program` for the image's program, and must count every vCPU that the monitor will start.
unsafe fn take_memory(cpu: &mut Cpu, plan: &Plan) -> (Memory<'static, Snp>, [Pool; 2]) {
    let records = direct(plan.tables.start).cast::<AtomicU32>();
    let count = plan.record_size as usize / size_of::<AtomicU32>();
    let heap = plan.tables.start + plan.record_size..plan.tables.end;
    // SAFETY:
    // - `take` needs memory that is validated only this once. So far only the image, the boot
    //   vCPU's block and OVMF are validated, and the plan has the tables and the pools,
    //   aligned to 2 MiB, clear of all three. Their roles keep the guest from validating them
    //   later.
    // - The records, the heap and the pools are disjoint parts of that memory, so each has one
    //   owner, and `direct` maps them permanently. Any bits are a valid `AtomicU32`.
    // - `Plan::frames` gives the monitor's memory the role `Monitor` and the pools the role `Pool`,
    //   as `guest_memory` and `Pool::new` require, and both get that same record.
    unsafe {
        private::take(&mut cpu.ghcb, plan.tables.start..plan.pool.end);
        private::take(&mut cpu.ghcb, plan.program_pool.clone());
        (HEAP.lock()).init(direct(heap.start), (heap.end - heap.start) as usize);
        let frames = plan.frames(core::slice::from_raw_parts_mut(records, count));
        let pools = [&plan.pool, &plan.program_pool]
            .map(|pool| Pool::new(Gpa(pool.start)..Gpa(pool.end), direct(pool.start), frames));
        (hardware::guest_memory(frames), pools)
    }
}

/// The APIC IDs, with the boot vCPU's first.
fn list_cpus<'a>(cpu: &mut Cpu, apic_ids: &'a mut [u32; MAX_CPUS]) -> &'a [u32] {
    let own = cpu.apic_id();
    apic_ids[0] = own;
    let mut count = 1;
    for apic_id in cpu.ghcb.apic_ids().filter(|&apic_id| apic_id != own) {
        assert!(
            count < MAX_CPUS,
            "the monitor supports at most {MAX_CPUS} vCPUs"
        );
        apic_ids[count] = apic_id;
        count += 1;
    }
    &apic_ids[..count]
}
