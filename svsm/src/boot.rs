//! What the boot vCPU does before the guest's first instruction.

use alloc::boxed::Box;
use core::sync::atomic::AtomicU32;

use igvm_defs::IGVM_VHS_MEMORY_MAP_ENTRY as MapEntry;
use linked_list_allocator::LockedHeap;
use sgx_protocol::Engine;
use svsm_core::frames::Frames;
use svsm_core::image::MAX_CPUS;
use svsm_core::memory::GuestMemory;
use svsm_core::plan::Plan;
use svsm_machine::ghcb::Ghcb;
use svsm_machine::{Cpu, console, fw_cfg, launch, paging, private, vectors};
use svsm_shadow::{Epc, Shared};
use zerocopy::FromBytes;

use crate::hardware::{Guest, Snp};
use crate::platform::Monitor;
use crate::psp::Psp;
use crate::simd::Simd;
use crate::{ENGINE, GUEST, firmware};

const DEFAULT_EPC_SIZE: u64 = 128 << 20;
/// The heap that the monitor needs besides the engine's.
const OWN_HEAP: u64 = 64 << 10;

#[global_allocator]
static HEAP: LockedHeap = LockedHeap::empty();

/// Takes the monitor's memory, prepares the guest and starts the other vCPUs.
pub fn boot(cpu: &mut Cpu) {
    vectors::check_layout();
    let mut apic_ids = [0; MAX_CPUS];
    let apic_ids = list_cpus(cpu, &mut apic_ids);
    let epc_size = epc_size(&mut cpu.ghcb);
    let map = <[MapEntry]>::ref_from_prefix(launch::memory_map()).map_or(&[][..], |(map, _)| map);
    let plan = Plan::new(map, apic_ids.len(), epc_size, || {
        OWN_HEAP + Engine::<Monitor>::heap_bytes(epc_size) as u64
    });
    let plan = plan.unwrap_or_else(|error| panic!("{error}"));

    // SAFETY: the plan's ranges are apart from each other, from the image and from the
    // firmware, which are all that has been validated. `assign_roles` keeps the guest from
    // validating them again, and each part gets one owner here.
    let (memory, epc) = unsafe {
        private::take(&mut cpu.ghcb, plan.tables.start..plan.epc.end);
        let (records, heap) = (plan.tables.start, plan.tables.start + plan.record_size);
        HEAP.lock()
            .init(paging::direct(heap), (plan.tables.end - heap) as usize);
        let (records, count) = (
            paging::direct(records).cast::<AtomicU32>(),
            plan.record_size as usize / 4,
        );
        records.write_bytes(0, count);
        let frames = Frames::new(core::slice::from_raw_parts(records, count));
        plan.assign_roles(frames);
        (
            GuestMemory::new(Snp::new(), frames),
            Epc::new(plan.epc.clone(), paging::direct(plan.epc.start)),
        )
    };
    let guest = GUEST.call_once(|| Guest::new(memory, apic_ids));
    let memory = Box::leak(Box::new(Shared {
        epc,
        frames: guest.memory.frames,
        c_bit: paging::c_bit(),
        monitor_entry: paging::user_root_entry(),
    }));
    let psp = Box::leak(Box::new(Psp::connect(cpu)));
    ENGINE.call_once(|| {
        Engine::new(Monitor {
            guest,
            memory,
            psp,
            simd: Simd::detect(),
        })
    });

    firmware::prepare(cpu, guest, &plan)
        .unwrap_or_else(|error| panic!("cannot prepare OVMF's memory: {error:x?}"));
    for (index, &apic_id) in apic_ids.iter().enumerate().skip(1) {
        cpu.start(index, apic_id);
    }
    let (version, cpus, epc) = (env!("CARGO_PKG_VERSION"), apic_ids.len(), &plan.epc);
    console::line(
        &mut cpu.ghcb,
        format_args!("NestedSGX {version}, vCPUs: {cpus}, EPC: {epc:#x?}"),
    );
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

fn epc_size(ghcb: &mut Ghcb) -> u64 {
    let mut buffer = [0; 32];
    let Some(text) = fw_cfg::read(ghcb, "opt/nestedsgx/epc-size", &mut buffer) else {
        return DEFAULT_EPC_SIZE;
    };
    let size = str::from_utf8(text)
        .ok()
        .and_then(|text| text.trim().parse().ok());
    size.expect("opt/nestedsgx/epc-size must be a decimal number of bytes")
}
