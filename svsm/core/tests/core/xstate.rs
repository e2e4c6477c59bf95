use snp::cpuid::{CpuidTable, LEAF_XSAVE, Registers};
use svsm_core::xstate::{has_possible_layout, xsave_size};
use zerocopy::FromZeros;

/// Leaf 0xD with these components, each with its size and offset.
fn table(components: &[(u32, u32, u32)]) -> CpuidTable {
    let registers = |eax, ebx| Registers {
        eax,
        ebx,
        ..Registers::default()
    };
    let (mut table, mut offered) = (CpuidTable::new_zeroed(), 3);
    for &(number, size, offset) in components {
        (table.set(LEAF_XSAVE, number, registers(size, offset))).unwrap();
        offered |= 1 << number;
    }
    table.set(LEAF_XSAVE, 0, registers(offered, 0)).unwrap();
    table
}

const GENOA: [(u32, u32, u32); 5] = [
    (2, 256, 576),
    (5, 64, 832),
    (6, 512, 896),
    (7, 1024, 1408),
    (9, 8, 2432),
];

#[test]
fn ring_3_can_have_sse_avx_and_avx_512_where_the_processor_has_them() {
    let sizes = |table: CpuidTable| [0x3, 0x7, 0xe7].map(|xcr0| xsave_size(&table, xcr0));
    assert_eq!(sizes(table(&GENOA)), [Some(576), Some(832), Some(2432)]);
    assert_eq!(sizes(table(&GENOA[..1])), [Some(576), Some(832), None]);
    for impossible in [0x0, 0x1, 0x5, 0x27, 0xe3, 1 << 32 | 0x7] {
        assert_eq!(xsave_size(&table(&GENOA), impossible), None);
    }
}

#[test]
fn ring_3_cannot_claim_pkru_even_where_the_processor_has_it() {
    for xcr0 in [0x203, 0x207, 0x2e7] {
        assert_eq!(xsave_size(&table(&GENOA), xcr0), None);
    }
}

#[test]
fn a_component_that_is_too_short_or_misplaced_is_noticed() {
    assert!(has_possible_layout(&table(&GENOA)));
    assert!(!has_possible_layout(&table(&[(2, 128, 576)])));
    assert!(!has_possible_layout(&table(&[(2, 256, 512)])));
}
