use snp::cpuid::*;
use zerocopy::FromZeros;

#[test]
fn a_full_table_still_replaces_but_does_not_grow() {
    let value = |eax| Registers {
        eax,
        ..Registers::default()
    };
    let mut table = CpuidTable::new_zeroed();
    for subleaf in 0..64 {
        table.set(4, subleaf, value(subleaf)).unwrap();
    }
    assert_eq!(table.set(5, 0, value(1)), Err(TableFull));
    table.set(4, 63, value(7)).unwrap();
    assert_eq!((table.get(4, 62), table.get(4, 63)), (value(62), value(7)));
    assert_eq!(table.get(5, 0), Registers::default());
}
