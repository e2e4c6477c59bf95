use snp::tcb::*;

#[test]
fn the_layout_follows_the_product() {
    let tcb = TcbVersion([1, 2, 3, 4, 5, 6, 7, 8]);
    let versions = |product| tcb.components(product).map(|(_, version)| version);
    assert!(versions(Product::Genoa).eq([1, 2, 7, 8]));
    assert!(versions(Product::Turin).eq([1, 2, 3, 4, 8]));
}

#[test]
fn a_newer_component_does_not_make_up_for_an_older_one() {
    let (a, b) = (TcbVersion::milan(3, 0, 9, 1), TcbVersion::milan(3, 0, 8, 2));
    assert!(a.covers(a) && !a.covers(b) && !b.covers(a));
    assert!(TcbVersion::milan(3, 0, 9, 2).covers(a));
}
