use svsm_lock::{NOT_ALLOWED, PATCH};

use super::*;

const NOP: u64 = 0x00_00_44_1f_0f;
const JUMP: u64 = 0x00_00_01_23_e9;
const INT3: u64 = 0xcc;

const LABEL: u64 = LINEAR + 0x100;
const CALL: u64 = LINEAR + 0x200;
const CONDITIONAL: u64 = LINEAR + 0x300;
/// It has two bytes in the module's first page, and three in the second.
const SPLIT: u64 = MODULE_LINEAR + 4094;

fn site(linear: u64, values: [u64; 2], branch: u64, length: u64) -> Entry {
    [linear, values[0], values[1], branch | length << 32]
}

fn with_sites() -> Kernel {
    // These fill the first page of the tables, so that the search has work.
    let many = (0..130).map(|index| site(LINEAR + 0x1000 + 8 * index, [NOP, index], 0, 5));
    let mut sites = vec![
        site(LABEL, [NOP, JUMP], 0, 5),
        site(CALL, [NOP, NOP], 0xe8, 5),
        site(CONDITIONAL, [0x850f; 2], 0x850f, 6),
    ];
    sites.extend(many.chain([site(SPLIT, [NOP, JUMP], 0, 5)]));
    Kernel::locked(&sites, 0)
}

/// Eight bytes of the kernel's image.
fn code_at(kernel: &Kernel, linear: u64) -> u64 {
    let page = kernel.vm.model.page(TEXT + (linear - LINEAR));
    u64::from_le_bytes(
        page.bytes[linear as usize % 4096..][..8]
            .try_into()
            .unwrap(),
    )
}

fn branch(opcode: u64, opcode_length: u64, from: u64, to: u64) -> u64 {
    let displacement = to.wrapping_sub(from + opcode_length + 4) as u32;
    opcode | u64::from(displacement) << (8 * opcode_length)
}

#[test]
fn a_label_goes_through_linuxs_three_steps_and_no_byte_beyond_it_changes() {
    let kernel = with_sites();
    for value in [NOP, NOP & !0xff | INT3, JUMP & !0xff | INT3, JUMP] {
        kernel.call(PATCH, LABEL, value | u64::MAX << 40).unwrap();
        assert_eq!(code_at(&kernel, LABEL), value);
    }
    assert_eq!(kernel.status()[40..], *[4u64, 0].as_bytes());
}

#[test]
fn every_site_is_found_and_has_only_its_own_values() {
    let kernel = with_sites();
    for index in 1..130 {
        let linear = LINEAR + 0x1000 + 8 * index;
        assert_eq!(kernel.call(PATCH, linear, index + 1), Err(NOT_ALLOWED));
        kernel.call(PATCH, linear, index).unwrap();
    }
}

#[test]
fn other_places_and_other_values_are_refused_and_counted() {
    let kernel = with_sites();
    kernel.call(PATCH, LABEL, NOP).unwrap();
    let places = [
        0,
        LINEAR,
        LABEL - 1,
        LABEL + 1,
        LABEL + 5,
        SPLIT + 1,
        u64::MAX,
    ];
    let values = [
        JUMP + 0x100,
        JUMP - 1,
        NOP & !0xff | 0xe9,
        JUMP & !0xff | 0x0f,
        0x12_34_56_78_00 | INT3,
        branch(0, 1, LABEL, LINEAR + 1),
    ];
    let tries = (places.map(|it| (it, JUMP)).into_iter()).chain(values.map(|it| (LABEL, it)));
    for (linear, value) in tries {
        assert_eq!(
            kernel.call(PATCH, linear, value),
            Err(NOT_ALLOWED),
            "{linear:#x} {value:#x}"
        );
    }
    assert_eq!(code_at(&kernel, LABEL), NOP);
    assert_eq!(kernel.status()[40..], *[1u64, 13].as_bytes());
    assert_eq!(
        Kernel::locked(&[], 0).call(PATCH, LINEAR, 0),
        Err(NOT_ALLOWED)
    );
}

#[test]
fn a_static_call_keeps_its_opcode_and_leads_only_to_locked_code() {
    let kernel = with_sites();
    for (linear, opcode, length) in [(CALL, 0xe8, 1), (CONDITIONAL, 0x850f, 2)] {
        let aim = |opcode, to| kernel.call(PATCH, linear, branch(opcode, length, linear, to));
        for to in [LINEAR, LINEAR + (2 << 20) - 1, MODULE_LINEAR + 8191] {
            aim(opcode & !0xff | INT3, to).unwrap();
            aim(opcode, to).unwrap();
            assert_eq!(code_at(&kernel, linear), branch(opcode, length, linear, to));
        }
        for to in [LINEAR - 1, LINEAR + (2 << 20), MODULE_LINEAR + 8192] {
            assert_eq!(
                [aim(opcode, to), aim(opcode & !0xff | INT3, to)],
                [Err(NOT_ALLOWED); 2]
            );
        }
        assert_eq!(
            aim(opcode ^ 1 << (8 * (length - 1)), LINEAR),
            Err(NOT_ALLOWED)
        );
    }
}

#[test]
fn a_site_may_cross_into_a_page_that_lies_elsewhere() {
    let kernel = with_sites();
    kernel.call(PATCH, SPLIT, JUMP).unwrap();
    let [first, second] = MODULE.map(|page| kernel.vm.model.page(page).bytes);
    assert_eq!(
        [&first[4093..], &second[..4]].concat(),
        [0, 0xe9, 0x23, 1, 0, 0, 0]
    );
}

#[test]
fn a_malformed_site_allows_nothing() {
    let end = LINEAR + (2 << 20);
    let sites = [
        (LINEAR, 0),
        (LINEAR + 8, 1),
        (LINEAR + 16, 9),
        (LINEAR + 32, u32::MAX.into()),
        (end - 2, 5),
        (u64::MAX, 5),
    ];
    let kernel = Kernel::locked(
        &sites.map(|(at, length)| site(at, [NOP; 2], 0xe8, length)),
        0,
    );
    for (linear, _) in sites {
        assert_eq!(
            kernel.call(PATCH, linear, NOP),
            Err(NOT_ALLOWED),
            "{linear:#x}"
        );
    }
    assert_eq!(code_at(&kernel, end - 8), 0);
}
