//! `measure`, `sign` and `inspect` on IGVM images.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use igvm::measurement::generate_snp_measurement;
use igvm::{
    IgvmDirectiveHeader as Directive, IgvmFile, IgvmInitializationHeader, IgvmPlatformHeader,
    IgvmRevision,
};
use igvm_defs::{
    IGVM_VHS_PARAMETER, IGVM_VHS_PARAMETER_INSERT, IGVM_VHS_SUPPORTED_PLATFORM, IgvmPageDataFlags,
    IgvmPageDataType as Kind, IgvmPlatformType,
};
use nestedsgx::image::Image;
use p384::ecdsa::{Signature, signature::Verifier};
use p384::pkcs8::{EncodePrivateKey, EncodePublicKey, LineEnding};
use serde_json::json;
use sha2::{Digest, Sha384};
use zerocopy::FromZeros;

use crate::command::Folder;
use crate::emulator::{key, point};

const POLICY: u64 = 0x3_0000;
const HEADERS: [IgvmInitializationHeader; 1] = [IgvmInitializationHeader::GuestPolicy {
    policy: POLICY,
    compatibility_mask: 1,
}];

pub fn page(number: u64, data_type: Kind, data: &[u8]) -> Directive {
    let (gpa, flags) = (number << 12, IgvmPageDataFlags::new());
    Directive::PageData {
        gpa,
        compatibility_mask: 1,
        flags,
        data_type,
        data: data.into(),
    }
}

pub fn code(number: u64) -> Directive {
    page(number, Kind::NORMAL, &[number as u8; 4096])
}

fn unmeasured(mut page: Directive) -> Directive {
    if let Directive::PageData { flags, .. } = &mut page {
        flags.set_unmeasured(true);
    }
    page
}

pub fn area(number_of_bytes: u64) -> Directive {
    Directive::ParameterArea {
        number_of_bytes,
        parameter_area_index: 0,
        initial_data: Vec::new(),
    }
}

pub fn insert() -> Directive {
    Directive::ParameterInsert(IGVM_VHS_PARAMETER_INSERT {
        gpa: 0x10_0000,
        compatibility_mask: 1,
        parameter_area_index: 0,
    })
}

pub fn vmsa() -> Directive {
    let mut vmsa = igvm::snp_defs::SevVmsa::new_box_zeroed().unwrap();
    vmsa.rip = 0x1000;
    Directive::SnpVpContext {
        gpa: snp::vmsa::LAUNCH_VMSA_ADDRESS,
        compatibility_mask: 1,
        vp_index: 0,
        vmsa,
    }
}

/// Every kind of page, in the order in which the loader submits them.
pub fn directives() -> Vec<Directive> {
    vec![
        area(0x2000),
        Directive::MemoryMap(IGVM_VHS_PARAMETER {
            parameter_area_index: 0,
            byte_offset: 0,
        }),
        insert(),
        code(1),
        code(2),
        page(3, Kind::NORMAL, &[]),
        unmeasured(page(4, Kind::NORMAL, b"NestedSGX-OVMF forged\n")),
        page(5, Kind::SECRETS, &[]),
        page(6, Kind::CPUID_DATA, &[]),
        page(
            9,
            Kind::NORMAL,
            b"\x01NestedSGX-OVMF 2026.08 sha256:abc\nrest",
        ),
        vmsa(),
    ]
}

pub fn image(directives: &[Directive]) -> Vec<u8> {
    let platform = IgvmPlatformHeader::SupportedPlatform(IGVM_VHS_SUPPORTED_PLATFORM {
        compatibility_mask: 1,
        highest_vtl: 0,
        platform_type: IgvmPlatformType::SEV_SNP,
        platform_version: 1,
        shared_gpa_boundary: 0,
    });
    let mut bytes = Vec::new();
    let file = IgvmFile::new(
        IgvmRevision::V1,
        vec![platform],
        HEADERS.into(),
        directives.into(),
    );
    file.unwrap().serialize(&mut bytes).unwrap();
    bytes
}

/// The igvm crate measures in the order given.
fn oracle(directives: &[Directive]) -> [u8; 48] {
    generate_snp_measurement(&HEADERS, directives, 1).unwrap()
}

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("image", image(&directives()));
    folder.write("key.pem", key(5).to_pkcs8_pem(LineEnding::LF).unwrap());
    folder
}

#[test]
fn measure_agrees_with_the_igvm_crate_and_defaults_to_the_installed_image() {
    let (folder, expected) = (folder(), hex::encode(oracle(&directives())) + "\n");
    assert_eq!(folder.run(&["measure", "image"]).stdout, expected);

    folder.write("lib/nestedsgx/nestedsgx.igvm", folder.read("image"));
    // A copy made in this process could be inherited, still open, by another test's child.
    let install = Command::new("install")
        .args(["-D", env!("CARGO_BIN_EXE_nestedsgx")])
        .arg(folder.path("bin/nestedsgx"))
        .status();
    assert!(install.unwrap().success());
    let output = Command::new(folder.path("bin/nestedsgx"))
        .arg("measure")
        .output()
        .unwrap();
    assert_eq!(output.stdout, expected.as_bytes());
}

#[test]
fn a_parameter_area_overtakes_the_last_run_of_pages_and_the_vmsa_comes_last() {
    let measure =
        |directives: &[Directive]| Image::parse(&image(directives)).unwrap().measurement();
    let zeros = || page(2, Kind::NORMAL, &[]);
    assert_eq!(
        measure(&[
            vmsa(),
            area(0x1000),
            code(1),
            code(3),
            code(4),
            insert(),
            code(5)
        ]),
        oracle(&[
            area(0x1000),
            code(1),
            insert(),
            code(3),
            code(4),
            code(5),
            vmsa()
        ])
    );
    assert_eq!(
        measure(&[area(0x1000), code(1), zeros(), insert(), vmsa()]),
        oracle(&[area(0x1000), code(1), insert(), zeros(), vmsa()])
    );
    assert_eq!(
        measure(&[code(1), area(0x1000), code(2), insert(), vmsa()]),
        oracle(&[code(1), area(0x1000), insert(), code(2), vmsa()])
    );
}

#[test]
fn an_image_that_would_not_launch_has_no_measurement() {
    let error = |bytes: &[u8]| format!("{:#}", Image::parse(bytes).err().unwrap());
    assert!(error(&image(&[code(1)])).contains("0 VMSAs"));
    assert!(error(&image(&[area(1 << 50), insert(), code(1), vmsa()])).contains("too large"));
    let command_line = Directive::CommandLine(IGVM_VHS_PARAMETER {
        parameter_area_index: 0,
        byte_offset: 0,
    });
    assert!(
        error(&image(&[area(0x1000), command_line, insert(), vmsa()])).contains("does not load")
    );

    let mut whole = image(&directives());
    for length in 0..whole.len() {
        assert!(Image::parse(&whole[..length]).is_err());
    }
    whole[8..16].fill(0xFF);
    assert!(error(&whole).contains("cut short"));
}

#[test]
fn a_small_image_cannot_ask_for_much_memory() {
    let error = |pages, data: &[u8]| {
        let pages = (0..pages).map(|number| page(number, Kind::NORMAL, data));
        let bytes = image(&Vec::from_iter(pages.chain([vmsa()])));
        assert!(bytes.len() < 5 << 20);
        Image::parse(&bytes).err().map(|error| error.to_string())
    };
    assert_eq!(error(16_000, b"shared"), None);
    assert!(
        error(17_000, b"shared")
            .unwrap()
            .contains("the limit for a file of its size")
    );
    assert!(error(1 << 17, b"").unwrap().contains("131072 directives"));
}

#[test]
fn no_header_causes_a_panic_even_under_a_good_checksum() {
    const CHECKSUM: std::ops::Range<usize> = 20..24;
    let whole = image(&[area(0x1000), insert(), code(1), vmsa()]);
    let headers = whole.len() - 2 * 4096;
    let loads = |at: usize, mask: u8| {
        let mut changed = whole.clone();
        changed[at] ^= mask;
        changed[CHECKSUM].fill(0);
        let checksum = crc32fast::hash(&changed[..headers]);
        changed[CHECKSUM].copy_from_slice(&checksum.to_le_bytes());
        Image::parse(&changed).is_ok()
    };
    assert!(loads(0, 0));
    let changes = (0..headers).flat_map(|at| [1, 0x10, 0x80, 0xFF].map(|mask| (at, mask)));
    assert!(changes.filter(|&(at, mask)| !loads(at, mask)).count() > headers);
}

#[test]
fn inspect_takes_the_ovmf_line_from_measured_pages_only() {
    let (_, shown) = folder().json(&["inspect", "image"]);
    assert_eq!(
        json!([shown["kind"], shown["ovmf"], shown["signed"]]),
        json!(["image", "2026.08 sha256:abc", false])
    );
}

/// The expected bytes are put together here from the firmware's layout.
#[test]
fn sign_writes_the_block_that_the_firmware_checks() {
    let folder = folder();
    let output = folder.run(&[
        "sign",
        "image",
        "--key",
        "key.pem",
        "--svn",
        "7",
        "--family-id",
        "shop",
    ]);
    assert_eq!(output.status, 0, "{}", output.stderr);
    let signed = IgvmFile::new_from_binary(&folder.read("image"), None).unwrap();
    assert_eq!(oracle(signed.directives()), oracle(&directives()));
    let Some(Directive::SnpIdBlock {
        ld,
        guest_svn: 7,
        id_key_signature,
        id_public_key,
        ..
    }) = signed.directives().last()
    else {
        panic!("no ID block");
    };
    assert_eq!(*ld, oracle(&directives()));

    let block = [
        &ld[..],
        b"shop",
        &[0; 28],
        &[1, 0, 0, 0, 7, 0, 0, 0],
        &POLICY.to_le_bytes(),
    ]
    .concat();
    let big_endian = |numbers: [[u8; 72]; 2]| {
        numbers
            .iter()
            .flat_map(|number| number[..48].iter().rev())
            .copied()
            .collect::<Vec<_>>()
    };
    let signature = Signature::from_slice(&big_endian([
        id_key_signature.r_comp,
        id_key_signature.s_comp,
    ]))
    .unwrap();
    key(5).verifying_key().verify(&block, &signature).unwrap();
    assert_eq!(
        big_endian([id_public_key.qx, id_public_key.qy]),
        point(&key(5))
    );

    let digest = hex::encode(Sha384::digest(
        [
            &[2, 0, 0, 0][..],
            &id_public_key.qx,
            &id_public_key.qy,
            &[0; 880],
        ]
        .concat(),
    ));
    folder.write(
        "public.pem",
        key(5)
            .verifying_key()
            .to_public_key_pem(LineEnding::LF)
            .unwrap(),
    );
    assert!(output.stdout.contains(&digest));
    assert_eq!(
        folder.json(&["inspect", "public.pem"]).1["id_key_digest"],
        digest
    );
}

#[test]
fn signing_again_replaces_the_block() {
    let folder = folder();
    let curve = "-----BEGIN EC PARAMETERS-----\nBgUrgQQAIg==\n-----END EC PARAMETERS-----\n";
    folder.write(
        "other.pem",
        curve.to_owned()
            + &p384::SecretKey::from(key(6))
                .to_sec1_pem(LineEnding::LF)
                .unwrap(),
    );
    let unsigned = folder.read("image");
    let sign = |image, key, output| {
        assert_eq!(
            folder
                .run(&[
                    "sign", image, "--key", key, "--svn", "1", "--output", output
                ])
                .status,
            0
        )
    };
    sign("image", "key.pem", "direct");
    sign("image", "other.pem", "twice");
    assert_ne!(folder.read("twice"), folder.read("direct"));
    sign("twice", "key.pem", "twice");
    assert_eq!(folder.read("twice"), folder.read("direct"));
    assert_eq!(folder.read("image"), unsigned);
}

#[test]
fn a_change_after_signing_shows() {
    let folder = folder();
    folder.run(&["sign", "image", "--key", "key.pem", "--svn", "1"]);
    let signed = IgvmFile::new_from_binary(&folder.read("image"), None)
        .unwrap()
        .directives()
        .to_vec();
    let valid = |directives: &[Directive]| {
        Image::parse(&image(directives))
            .unwrap()
            .signing()
            .unwrap()
            .valid
    };
    assert!(valid(&signed));
    assert!(!valid(&[&signed[..], &[code(20)]].concat()));
    let mut raised = signed;
    if let Some(Directive::SnpIdBlock { guest_svn, .. }) = raised.last_mut() {
        *guest_svn = 2;
    }
    assert!(!valid(&raised));
}

#[test]
fn sign_keeps_links_and_modes_and_changes_nothing_when_it_fails() {
    let folder = folder();
    let unsigned = folder.read("image");
    folder.write(
        "public.pem",
        key(5)
            .verifying_key()
            .to_public_key_pem(LineEnding::LF)
            .unwrap(),
    );
    let output = folder.run(&["sign", "image", "--key", "public.pem", "--svn", "1"]);
    assert!(output.status == 2 && output.stderr.contains("private P-384 key"));
    let output = folder.run(&[
        "sign", "image", "--key", "key.pem", "--svn", "1", "--output", ".",
    ]);
    assert!(output.status == 2 && output.stderr.contains("not a regular file"));
    assert_eq!(folder.read("image"), unsigned);

    symlink("image", folder.path("link")).unwrap();
    fs::set_permissions(folder.path("image"), fs::Permissions::from_mode(0o640)).unwrap();
    folder.run(&["sign", "link", "--key", "key.pem", "--svn", "1"]);
    assert_eq!(
        folder.json(&["inspect", "image"]).1["signature_valid"],
        true
    );
    assert_eq!(
        fs::metadata(folder.path("image"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o640
    );
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 4);
}
