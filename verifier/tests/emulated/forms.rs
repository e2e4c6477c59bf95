//! The containers in which other tools save a report with its certificates.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use nestedsgx_verifier::Reason::*;
use nestedsgx_verifier::{PlatformPolicy, input};
use serde_json::{Value, json};
use sev::firmware::guest::AttestationReport;
use sev::parser::ByteParser;
use snp::certs;
use snp::report::{FirmwareVersion, Processor, Report};
use snp_chip::certificate_pem;
use zerocopy::IntoBytes;

use super::*;
use crate::emulator::{VCEK, days};
use crate::input::table;

/// Evidence in which no two fields are alike, so that no mix-up can keep its signature.
fn varied() -> Evidence {
    let mut evidence = Evidence::new();
    let report = &mut evidence.report;
    (report.guest_svn, report.platform_info, report.key_info) = (300, 0x25, 1);
    (report.family_id, report.image_id, report.host_data) = ([1; _], [2; _], [3; _]);
    (report.id_key_digest, report.author_key_digest) = ([4; _], [5; _]);
    (report.report_id, report.migration_agent_id) = ([6; _], [7; _]);
    report.current_tcb.0[0] += 1;
    report.committed_tcb.0[1] += 1;
    report.launch_tcb.0[7] += 1;
    report.current_firmware = FirmwareVersion::new(1, 58, 3);
    report.committed_firmware = FirmwareVersion::new(2, 55, 4);
    (report.launch_mitigations, report.current_mitigations) = (0xB, 0x3F);
    report.processor = Processor {
        family: 0x19,
        model: 0x01,
        stepping: 2,
    };
    evidence
}

fn check(verifier: &Verifier, file: &[u8]) -> Outcome {
    (verifier.verify_report(file, 0, &PlatformPolicy::default(), day(0))).into_result()
}

fn sev_json(report: &[u8]) -> Value {
    json!(AttestationReport::from_bytes(report).unwrap())
}

/// The form of version 4 of the `sev` crate.
fn old_sev_json(report: &[u8]) -> Value {
    let mut json = sev_json(report);
    let fields = json.as_object_mut().unwrap();
    for which in ["current", "committed"] {
        for (part, number) in fields.remove(which).unwrap().as_object().unwrap() {
            fields.insert(format!("{which}_{part}"), number.clone());
        }
    }
    fields.retain(|key, _| !key.starts_with("cpuid_") && !key.ends_with("_mit_vector"));
    json["_author_key_en"] = fields.remove("key_info").unwrap();
    json["_reserved_1"] = json!(report[0x188..0x1A0]);
    json["_reserved_4"] = json!(report[0x1F8..0x2A0]);
    json
}

fn varint(number: u64) -> Vec<u8> {
    match number {
        ..0x80 => vec![number as u8],
        _ => [vec![number as u8 | 0x80], varint(number >> 7)].concat(),
    }
}

fn bytes_field(tag: u64, bytes: &[u8]) -> Vec<u8> {
    [
        varint(tag << 3 | 2),
        varint(bytes.len() as u64),
        bytes.into(),
    ]
    .concat()
}

/// go-sev-guest's `Report` message, from the offsets in AMD's specification.
fn protobuf(report: &[u8]) -> Vec<u8> {
    #[rustfmt::skip]
    let fields: [(usize, usize); 31] = [
        (0, 4), (4, 4), (8, 8), (0x10, 16), (0x20, 16), (0x30, 4), (0x34, 4), (0x38, 8), (0x40, 8),
        (0x48, 4), (0x50, 64), (0x90, 48), (0xC0, 32), (0xE0, 48), (0x110, 48), (0x140, 32),
        (0x160, 32), (0x180, 8), (0x1A0, 64), (0x1E0, 8), (0x1E8, 1), (0x1E9, 1), (0x1EA, 1),
        (0x1EC, 1), (0x1ED, 1), (0x1EE, 1), (0x1F0, 8), (0x2A0, 512), (0, 0), (0x1F8, 8), (0x200, 8),
    ];
    let field = |(tag, (offset, size))| {
        let bytes: &[u8] = &report[offset..][..size];
        let number = match size {
            0 => 0x00A0_0F12,
            1..=8 => bytes.iter().rfold(0, |all, &it| all << 8 | u64::from(it)),
            _ => return bytes_field(tag, bytes),
        };
        [varint(tag << 3), varint(number)].concat()
    };
    (1..).zip(fields).flat_map(field).collect()
}

fn chain_table() -> Vec<u8> {
    table(&[(certs::VCEK, &VCEK), (certs::ASK, AUTHORITY.ask())])
}

/// Files that hold a report and all its certificates.
fn whole_forms(report: &[u8]) -> Vec<Vec<u8>> {
    let (vcek, ask) = (&VCEK[..], AUTHORITY.ask());
    let pem = certificate_pem(vcek) + &certificate_pem(ask);
    let entries = json!([
        { "cert_type": { "OTHER": "ecae0c0f-9502-43b1-afa2-0ae2e0d565b6" }, "data": [1, 2, 3] },
        { "cert_type": "VCEK", "data": vcek },
        { "cert_type": "ASK", "data": ask },
    ]);
    let trustee = json!({ "attestation_report": sev_json(report), "cert_chain": entries });
    let wrapped = [b"HCLA", &[0; 28][..], report, b"{\"keys\": []}"].concat();
    let azure =
        json!({ "SnpReport": URL_SAFE.encode(report), "VcekCertChain": URL_SAFE.encode(&pem) });
    let json = [
        json!({ "outblob": STANDARD.encode(report), "auxblob": STANDARD.encode(chain_table()) }),
        json!({ "attestation_report": old_sev_json(report), "cert_chain": entries }),
        json!({ "evidence": URL_SAFE.encode(trustee.to_string()) }),
        json!({ "verification_requests": [{ "evidence": URL_SAFE.encode(trustee.to_string()) }] }),
        json!({ "tee-evidence": { "primary_evidence": trustee } }),
        json!({ "evidence": STANDARD.encode(report), "endorsements": STANDARD.encode(&pem) }),
        json!({ "report": hex::encode([report, &chain_table()].concat()) }),
        json!({ "evidence": "n/a", "report": report, "cert_chain": [certificate_pem(vcek), "n/a", certificate_pem(ask)] }),
        trustee,
        json!({ "quote": { "pcrs": [] }, "report": wrapped, "vcek": pem }),
        json!({ "report": URL_SAFE.encode(azure.to_string()) }),
    ];
    let chain = [bytes_field(1, vcek), bytes_field(2, ask)].concat();
    let binary = [
        [report, &chain_table()].concat(),
        [bytes_field(1, &protobuf(report)), bytes_field(2, &chain)].concat(),
    ];
    let json = json.map(|json| json.to_string().into_bytes());
    let files = json.into_iter().chain(binary);
    files
        .flat_map(|it| [STANDARD.encode(&it).into(), it])
        .collect()
}

#[test]
fn each_tools_evidence_needs_nothing_beside_it_and_serves_as_certificates() {
    let report = varied().signed_report();
    for (index, file) in whole_forms(&report).iter().enumerate() {
        let claims = check(&verifier(), file).unwrap_or_else(|it| panic!("{index}: {it}"));
        assert_eq!(claims.report.as_bytes(), report);
        let mut verifier = verifier();
        verifier.add_certificates(file).unwrap();
        assert_eq!(check(&verifier, &report).unwrap(), claims);
    }
}

#[test]
fn a_changed_field_is_refused_in_every_form() {
    let mut report = varied().signed_report();
    report[std::mem::offset_of!(Report, measurement)] ^= 1;
    for file in whole_forms(&report) {
        refused(check(&verifier(), &file), ReportSignature);
    }
}

#[test]
fn turins_fields_go_back_into_turins_layout() {
    let mut evidence = varied();
    let report = &mut evidence.report;
    (report.processor.family, report.processor.model) = (0x1A, 2);
    report.chip_id[8..].fill(0);
    let tcb = snp::tcb::TcbVersion([1, 2, 3, 4, 0, 0, 0, 5]);
    (report.current_tcb, report.reported_tcb) = (tcb, tcb);
    (report.committed_tcb, report.launch_tcb) = (tcb, tcb);
    let report = evidence.signed_report();
    let json = sev_json(&report).to_string();
    assert_eq!(input::report(json.as_bytes()).unwrap().as_bytes(), report);
}

#[test]
fn azures_certificates_come_as_json_or_as_its_base64() {
    let chain = certificate_pem(AUTHORITY.ask()) + &certificate_pem(AUTHORITY.ark());
    let json =
        json!({ "vcekCert": certificate_pem(&VCEK), "tcbm": "DB18", "certificateChain": chain });
    for file in [json.to_string(), STANDARD.encode(json.to_string())] {
        assert_eq!(input::certificates(file.as_bytes()).unwrap().len(), 3);
    }
}

#[test]
fn a_host_without_certificates_adds_nothing_and_spoils_nothing() {
    let report = varied().signed_report();
    let own_entry = table(&[([9; 16], b"the host's own")]);
    let nothing = [
        &b""[..],
        b"\n",
        &[0; 24],
        &[0; 4096],
        &own_entry,
        b"{\"auxblob\": \"\"}",
        &report,
    ];
    let mut verifier = verifier();
    for file in nothing {
        assert_eq!(verifier.offer(file).unwrap().count, 0);
    }
    let reports = [
        [&report[..], &[0; 24]].concat(),
        [&report[..], &own_entry].concat(),
        protobuf(&report),
        json!({ "attestation_report": sev_json(&report), "cert_chain": null })
            .to_string()
            .into(),
    ];
    for file in &reports {
        refused(check(&verifier, file), CertificateMissing);
    }
    let damaged =
        json!({ "outblob": STANDARD.encode(report), "vcek": "no certificate!" }).to_string();
    refused(check(&verifier, damaged.as_bytes()), Malformed);

    assert_eq!(verifier.offer(&chain_table()).unwrap().count, 2);
    for file in reports.into_iter().chain([damaged.into()]) {
        check(&verifier, &file).unwrap();
    }
}

#[test]
fn a_list_among_the_certificates_counts_only_if_it_is_the_roots() {
    let crl = |revoked: &[&[u8]], validity| AUTHORITY.issue_crl(revoked, days(validity)).unwrap();
    let with = |crl: &[u8], more| {
        let mut verifier = verifier();
        assert_eq!(verifier.offer(crl).unwrap().count, 1);
        let verdict = verifier.verify_quote(&changed(|_| {}), &policy(more), day(0));
        verdict.into_result()
    };
    let (current, stale) = (crl(&[], -1..1), crl(&[], -9..-8));
    let mut forged = crl(&[AUTHORITY.ask()], -1..1);
    *forged.last_mut().unwrap() ^= 1;
    let demand = "[platform]\nrequire_crl = true";
    assert!(with(&current, "").unwrap().revocation_checked && with(&current, demand).is_ok());
    for (useless, reason) in [(stale, CrlNotCurrent), (forged, CrlMissing)] {
        assert!(!with(&useless, "").unwrap().revocation_checked);
        refused(with(&useless, demand), reason);
    }
    refused(with(&crl(&[AUTHORITY.ask()], -9..-8), ""), Revoked);
}

#[test]
fn a_foreign_object_hides_no_revocation_and_a_false_root_beside_a_report_does_no_harm() {
    let list = AUTHORITY
        .issue_crl(&[AUTHORITY.ask()], days(-1..1))
        .unwrap();
    let (mut revoking, foreign) = (verifier(), [0x30, 0]);
    assert_eq!(revoking.offer(&foreign).unwrap_err().reason, Malformed);
    assert_eq!(
        revoking
            .offer(&[&foreign, &list[..]].concat())
            .unwrap()
            .count,
        1
    );
    refused(verify_with(&revoking, &changed(|_| {})), Revoked);
    let lists = json!([list, list[..100]]).to_string();
    assert!(
        verifier()
            .offer(lists.as_bytes())
            .unwrap()
            .skipped
            .is_some()
    );
    assert_eq!(
        verifier().add_crl(lists.as_bytes()).unwrap_err().reason,
        Malformed
    );

    let name = b"ARK-Milan-emulated";
    let mut root = AUTHORITY.ark().to_vec();
    while let Some(at) = root.windows(name.len()).position(|it| it == name) {
        // The common name ends after "ARK-Milan", and an attribute of the same size follows it.
        root[at - 1] = 9;
        root[at - 8] -= 9;
        root[at + 9..][..9].copy_from_slice(b"\x30\x07\x06\x03\x55\x04\x0b\x0c\x00");
    }
    let entries = [
        (certs::VCEK, &VCEK[..]),
        (certs::ASK, AUTHORITY.ask()),
        (certs::ARK, &root),
    ];
    let extended = [&varied().signed_report()[..], &table(&entries)].concat();
    check(&verifier(), &extended).unwrap();
    let mut told = verifier();
    told.add_certificates(&root).unwrap();
    refused(check(&told, &extended), UntrustedRoot);
}

#[test]
fn pem_is_never_taken_for_base64() {
    for heading in ["", "a\n", "ab\n", "abc\n", "[keys]\n"] {
        let pem = format!("{heading}-----BEGIN A-----\nMAEA\n-----END A-----\n{heading}");
        assert_eq!(input::endorsements(pem.as_bytes()).unwrap(), [[0x30, 1, 0]]);
    }
}

#[test]
fn an_unknown_form_is_answered_with_the_known_ones() {
    let textproto = "report {\n  version: 3\n  family_id: \"\\000\\000\\000\\000\\000\\000\"\n}\n";
    let deep = format!("{}1{}", "{\"report\": ".repeat(100), "}".repeat(100));
    for file in [
        textproto,
        "1234567 89",
        "hello world!",
        "Word",
        "{\"a\": 1}",
        &deep,
        "\x01\x02",
    ] {
        let file = file.as_bytes();
        let refusals = [
            (input::report(file).unwrap_err(), "textproto"),
            (input::quote(file).unwrap_err(), "attested TLS"),
        ];
        for (refusal, form) in refusals {
            let text = refusal.to_string();
            let is_helpful = text.contains(form) && !text.contains("damaged");
            assert!(refusal.reason == Malformed && is_helpful, "{text}");
        }
    }
    let refusal = input::certificates(textproto.as_bytes()).unwrap_err();
    assert!(refusal.hint.unwrap().contains("PEM, DER"));
}

#[test]
fn many_useless_certificates_hide_no_good_one() {
    let (mut verifier, bare) = (verifier(), changed(|e| e.certificates.clear()));
    let other = emulator::vcek(&[7; 64], emulator::TCB, -1..1);
    for index in 0..300u16 {
        let mut copy = other.clone();
        *copy.last_chunk_mut().unwrap() = index.to_le_bytes();
        verifier
            .add_certificates(&[copy, other.clone()].concat())
            .unwrap();
    }
    let refusal = refused(verify_with(&verifier, &bare), CertificateMissing);
    let is_counted = ["the 300 ", "the 301 "].map(|count| refusal.message.contains(count));
    assert!(is_counted.contains(&true), "{refusal}");
    verifier.add_certificates(&chain_table()).unwrap();
    verify_with(&verifier, &bare).unwrap();
}
