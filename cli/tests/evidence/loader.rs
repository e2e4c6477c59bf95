//! The rules of QEMU's loader, KVM and the firmware: an image that keeps them, and each broken.

use igvm::IgvmDirectiveHeader as Directive;
use igvm::snp_defs::SevVmsa;
use nestedsgx::image::{Identity, Image, VmsaPlace};
use nestedsgx_verifier::FamilyId;

use crate::emulator::key;
use crate::image::{code, directives, image};

type Change = fn(&mut Vec<Directive>);

fn vmsa(directives: &mut [Directive]) -> (&mut u64, &mut u16, &mut SevVmsa) {
    match directives.last_mut() {
        Some(Directive::SnpVpContext {
            gpa,
            vp_index,
            vmsa,
            ..
        }) => (gpa, vp_index, vmsa),
        _ => panic!("the VMSA comes last"),
    }
}

fn changed(change: Change) -> Vec<u8> {
    let mut directives = directives();
    let state = vmsa(&mut directives).2;
    (state.cr0, state.sev_features) = (0x31, 0x29.into());
    change(&mut directives);
    image(&directives)
}

fn verdict(bytes: &[u8]) -> Result<VmsaPlace, String> {
    let verdict = Image::parse(bytes).unwrap().check_for_kvm();
    verdict.map_err(|error| error.to_string())
}

#[test]
fn the_vmsa_may_be_at_kvms_address_or_in_ram() {
    assert_eq!(verdict(&changed(|_| {})), Ok(VmsaPlace::Fixed));
    assert_eq!(
        verdict(&changed(|d| *vmsa(d).0 = 0x20_1000)),
        Ok(VmsaPlace::InRam)
    );
}

#[test]
fn each_broken_rule_is_named() {
    let cases: [(Change, &str); 13] = [
        (|d| *vmsa(d).0 = 0x20_0000, "off a 2 MiB boundary"),
        (|d| *vmsa(d).0 = 1 << 40, "or in RAM"),
        (|d| *vmsa(d).0 = 0x1000, "0x1000 twice"),
        (|d| *vmsa(d).1 = 1, "not for vCPU 0"),
        (|d| vmsa(d).2.cr0 = 0x6000_0010, "CR0 of 0x60000010"),
        (
            |d| vmsa(d).2.sev_features = 0x28.into(),
            "does not enable SNP",
        ),
        (|d| vmsa(d).2.vmpl = 2, "byte 0xca"),
        (|d| vmsa(d).2.x87_ftw = 0xFF, "byte 0x40c"),
        (|d| d.push(code(0x20)), "pages after its VMSA"),
        (|d| d.swap(2, 3), "parameters after pages"),
        (|d| d.insert(3, code(0xC0)), "0xc0000 is neither"),
        (|d| d.insert(3, code(0xFEE00)), "0xfee00000 is neither"),
        (
            |d| {
                if let Directive::MemoryMap(map) = &mut d[1] {
                    map.byte_offset = 64;
                }
            },
            "at the start of its area",
        ),
    ];
    for (change, words) in cases {
        let refusal = verdict(&changed(change)).expect_err(words);
        assert!(refusal.contains(words), "{words}: {refusal}");
    }
}

#[test]
fn an_id_block_must_be_the_images_own() {
    let identity = Identity {
        family_id: FamilyId::DEFAULT,
        guest_svn: 1,
    };
    let signed = Image::parse(&changed(|_| {}))
        .unwrap()
        .sign(&key(5), identity)
        .unwrap();
    assert_eq!(verdict(&signed), Ok(VmsaPlace::Fixed));

    let file = igvm::IgvmFile::new_from_binary(&signed, None).unwrap();
    let mut directives = file.directives().to_vec();
    directives.push(directives.last().unwrap().clone());
    assert!(
        verdict(&image(&directives))
            .unwrap_err()
            .contains("2 ID blocks")
    );
    directives.pop();
    directives.insert(3, code(0x20));
    assert!(
        verdict(&image(&directives))
            .unwrap_err()
            .contains("sign it again")
    );
}
