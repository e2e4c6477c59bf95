use svsm_lock::WATCH;

use super::machine::VMSA;
use super::*;

const RIP: u64 = LINEAR + 0x1234;
const WRITE: u64 = 1 << 1;
const FETCH: u64 = 1 << 4;
const VMPL: u64 = 1 << 36;

/// Leaves the first vCPU as the processor does after a nested page fault.
fn fault(kernel: &Kernel, cause: u64, address: u64) {
    for (offset, value) in [
        (0x3C0, 0x400),
        (0x390, cause),
        (0x398, address),
        (0x178, RIP),
    ] {
        kernel.vm.set_register(offset, value);
    }
}

/// Watches from the second vCPU, and returns why the VM was stopped, if it was.
fn watch(kernel: &Kernel) -> Option<String> {
    kernel.call_on(1, WATCH, 0, 0).0.unwrap();
    kernel.services.stopped.lock().unwrap().take()
}

#[test]
fn a_violation_is_recorded_and_stops_the_vm() {
    for (cause, address, words) in [
        (WRITE, TEXT + 5, "write 0x600005"),
        (WRITE, TABLES, "write 0xa10000"),
        (FETCH, DATA, "run 0xa02000"),
    ] {
        let kernel = Kernel::locked(&[], 0);
        assert_eq!(watch(&kernel), None);
        fault(&kernel, VMPL | cause, address);
        assert_eq!(
            watch(&kernel).unwrap(),
            format!(
                "the kernel is locked, and ring 0 of vCPU 0 has tried to {words} at RIP {RIP:#x}"
            )
        );
        let rest = [0, 0, 0, u8::from(cause == FETCH)];
        assert_eq!(
            kernel.records()[1..],
            [[b"NestedSGX viol 1", [address, RIP].as_bytes(), &rest].concat()]
        );
    }
}

#[test]
fn a_fault_that_ends_by_itself_is_no_violation() {
    let kernel = Kernel::locked(&[], 0);
    for (cause, address) in [
        (WRITE, TEXT),
        (FETCH, TEXT),
        (VMPL, VMSA),
        (VMPL | WRITE, DATA),
    ] {
        fault(&kernel, cause, address);
        assert_eq!(watch(&kernel), None, "{cause:#x} {address:#x}");
    }
    fault(&kernel, VMPL | WRITE, TEXT);
    kernel.vm.exit_to_host();
    assert_eq!(watch(&kernel), None);
    assert_eq!(kernel.records().len(), 1);
}

#[test]
fn the_grace_counts_the_watches_of_each_vcpu_and_a_violation_is_recorded_once() {
    let kernel = Kernel::locked(&[], 3);
    assert_eq!([(); 5].map(|()| watch(&kernel).is_some()), [false; 5]);
    fault(&kernel, VMPL | FETCH, DATA);
    assert_eq!(watch(&kernel), None);
    kernel.call_on(0, WATCH, 0, 0).0.unwrap();
    assert_eq!(watch(&kernel), None);
    // Getting out of the fault does not undo it.
    kernel.vm.exit_to_host();
    assert_eq!([(); 2].map(|()| watch(&kernel).is_some()), [false, true]);
    assert_eq!((kernel.records().len(), kernel.status()[20]), (2, 1));
}

#[test]
fn a_busy_log_delays_the_record_but_does_not_lose_it() {
    let kernel = Kernel::locked(&[], 0);
    fault(&kernel, VMPL | FETCH, DATA);
    kernel.services.log_is_busy.store(true, Relaxed);
    assert_eq!(kernel.call_on(1, WATCH, 0, 0).0, Err(Error::BUSY));
    kernel.services.log_is_busy.store(false, Relaxed);
    assert!(watch(&kernel).is_some() && kernel.records().len() == 2);
}

#[test]
fn the_manifest_shows_a_violation_although_nobody_watches() {
    let (kernel, mut manifest) = (Kernel::locked(&[], 0), [0; 4096]);
    fault(&kernel, VMPL | WRITE, TEXT);
    let length = kernel
        .lock
        .service()
        .unwrap()
        .write_manifest(&mut 1, &mut manifest);
    assert_eq!(manifest[..length.unwrap()], kernel.status());
    assert_eq!(manifest[20], 1);
}
