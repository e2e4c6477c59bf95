use snp::rmp::Permissions;
use snp::svsm::Error;
use snp::vmsa::{SevFeatures, Vmsa};
use svsm_api::address::Gpa;
use svsm_core::frames::Role;

use crate::machine::{CALLING_AREA, FREE, MONITOR, POOL, VMSA, Vm};

const NEW_VMSA: u64 = FREE + 0x1000;
const NEW_AREA: u64 = FREE + 0x2000;

#[test]
fn a_vmsa_is_read_only_to_the_guest_until_it_is_deleted() {
    let vm = Vm::new();
    vm.prepare_vcpu(NEW_VMSA, NEW_AREA, |_| {});
    vm.model
        .with(NEW_VMSA, |page| page.permissions[3] = Permissions::all());
    vm.create_vcpu(8, NEW_VMSA, NEW_AREA).unwrap();
    let page = vm.model.page(NEW_VMSA);
    assert_eq!(
        (page.vmsa, &page.permissions[2..]),
        (true, &[Permissions::READ, Permissions::empty()][..])
    );
    assert_eq!(vm.guest.vmsa(1), Some(Gpa(NEW_VMSA)));

    vm.model.with(NEW_VMSA, |page| page.running = true);
    vm.guest.delete_vcpu(Gpa(NEW_VMSA)).unwrap();
    let page = vm.model.page(NEW_VMSA);
    assert_eq!(
        (page.vmsa, page.permissions[2], vm.guest.vmsa(1)),
        (false, Permissions::all(), None)
    );
    assert_eq!([vm.role(NEW_VMSA), vm.role(NEW_AREA)], [Role::Guest; 2]);
}

#[test]
fn a_new_vmsa_loses_the_exit_code_the_tlb_id_and_the_pcpu_id_that_the_guest_wrote() {
    let vm = Vm::new();
    vm.prepare_vcpu(NEW_VMSA, NEW_AREA, |vmsa| {
        (vmsa.exit_code, vmsa.tlb_id, vmsa.pcpu_id) = (!0, !0, !0)
    });
    vm.create_vcpu(8, NEW_VMSA, NEW_AREA).unwrap();
    assert_eq!(vm.model.page(NEW_VMSA).bytes[0x3C0..0x3E0], [0; 32]);
}

#[test]
fn a_vmsa_that_claims_more_is_refused_and_given_back() {
    let claims: [fn(&mut Vmsa); 4] = [
        |vmsa| vmsa.vmpl = 0,
        |vmsa| vmsa.vmpl = 1,
        |vmsa| vmsa.efer = 0,
        |vmsa| vmsa.sev_features = SevFeatures::all().bits(),
    ];
    for claim in claims {
        let vm = Vm::new();
        vm.prepare_vcpu(NEW_VMSA, NEW_AREA, claim);
        assert_eq!(
            vm.create_vcpu(8, NEW_VMSA, NEW_AREA),
            Err(Error::INVALID_PARAMETER)
        );
        let page = vm.model.page(NEW_VMSA);
        assert_eq!(
            (page.vmsa, page.permissions[2], vm.guest.vmsa(1)),
            (false, Permissions::all(), None)
        );
        assert_eq!([vm.role(NEW_VMSA), vm.role(NEW_AREA)], [Role::Guest; 2]);
    }
}

#[test]
fn bad_operands_are_refused() {
    let vm = Vm::new();
    vm.prepare_vcpu(NEW_VMSA, NEW_AREA, |_| {});
    vm.prepare_vcpu(FREE, NEW_AREA, |_| {});
    for (apic_id, vmsa, area) in [
        (1, NEW_VMSA, NEW_AREA),
        (8, NEW_VMSA, NEW_VMSA),
        (8, NEW_VMSA + 8, NEW_AREA),
        (8, NEW_VMSA, NEW_AREA + 8),
        (8, FREE, NEW_AREA),
    ] {
        assert_eq!(
            vm.create_vcpu(apic_id, vmsa, area),
            Err(Error::INVALID_PARAMETER)
        );
    }
    for taken in [
        MONITOR + 0x1000,
        POOL + 0x1000,
        VMSA,
        CALLING_AREA,
        FREE + 0x9000,
    ] {
        assert_eq!(
            vm.create_vcpu(8, taken, NEW_AREA),
            Err(Error::INVALID_ADDRESS)
        );
        assert_eq!(
            vm.create_vcpu(8, NEW_VMSA, taken),
            Err(Error::INVALID_ADDRESS)
        );
    }
    for no_vmsa in [MONITOR, NEW_VMSA, CALLING_AREA] {
        assert_eq!(
            vm.guest.delete_vcpu(Gpa(no_vmsa)),
            Err(Error::INVALID_ADDRESS)
        );
    }
}

#[test]
fn linux_replaces_a_vmsa_first_and_deletes_the_old_one_later() {
    let vm = Vm::new();
    vm.prepare_vcpu(NEW_VMSA, CALLING_AREA, |_| {});
    vm.create_vcpu(0, NEW_VMSA, CALLING_AREA).unwrap();
    assert_eq!(vm.role(VMSA), Role::Vmsa);
    vm.guest.delete_vcpu(Gpa(VMSA)).unwrap();
    assert_eq!(
        (vm.guest.vmsa(0), vm.role(CALLING_AREA)),
        (Some(Gpa(NEW_VMSA)), Role::CallingArea)
    );
}

#[test]
fn moving_the_calling_area_frees_the_old_one() {
    let vm = Vm::new();
    vm.validate(NEW_AREA).unwrap();
    vm.write(NEW_AREA, &[1]).unwrap();
    vm.guest.remap_calling_area(0, Gpa(NEW_AREA)).unwrap();
    assert_eq!(
        [vm.role(CALLING_AREA), vm.role(NEW_AREA)],
        [Role::Guest, Role::CallingArea]
    );
    assert_eq!(vm.model.page(NEW_AREA).bytes[0], 0);
}
