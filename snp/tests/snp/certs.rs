use snp::certs::*;

#[test]
fn a_table_reads_back_whole_or_not_at_all() {
    let written: [(Guid, &[u8]); 2] = [(VCEK, b"leaf"), (ASK, b"issuer")];
    let mut buffer = [0xFF; 100];
    assert_eq!(write(&written, &mut buffer[..81]), None);
    let table = write(&written, &mut buffer).unwrap();
    assert_eq!(table[16..24], [72, 0, 0, 0, 4, 0, 0, 0]);
    assert!(entries(table).unwrap().eq(written));
    for length in 0..table.len() {
        assert!(entries(&table[..length]).is_none());
    }
}
