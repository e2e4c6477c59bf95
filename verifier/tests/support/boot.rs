//! Evidence of a boot as OVMF and a TPM make it, for tests to change before it is signed. The
//! layouts are written out, so that the tests do not share a mistake with the parsers.

#![allow(dead_code, reason = "each test program uses a part")]

use nestedsgx_verifier::boot::Evidence;
use nestedsgx_verifier::{Hex, Requirements};
use p384::ecdsa::{Signature, SigningKey, signature::Signer};
use sha2::{Digest, Sha256, Sha384, Sha512};

use crate::emulator::{self, AUTHORITY, MEASUREMENT, VCEK};

pub const BOOT_NONCE: [u8; 64] = [0x85; 64];
pub const LOADER: [u8; 32] = [0x4C; 32];
pub const KERNEL: [u8; 32] = [0x4B; 32];
pub const INITRD: [u8; 32] = [0x49; 32];
pub const COMMAND_LINE: &str = "root=/dev/vda ro";
pub const ENDORSEMENT_KEY: &[u8] = b"an endorsement key";

pub fn digest(bytes: impl AsRef<[u8]>) -> [u8; 32] {
    Sha256::digest(bytes).into()
}

/// The digest of the kernel's load options.
pub fn options(text: &str) -> [u8; 32] {
    digest(Vec::from_iter(
        text.bytes().chain([0]).flat_map(|byte| [byte, 0]),
    ))
}

/// The policy that [`Boot::new`] meets. More keys of its `[[boot]]` may follow it.
pub fn boot_policy() -> String {
    let [measurement, kernel, initrd] = [&MEASUREMENT[..], &KERNEL, &INITRD].map(hex::encode);
    format!(
        "[[monitor]]\nmeasurement = \"{measurement}\"\n\n\
         [[boot]]\nkernel = \"{kernel}\"\ninitrd = \"{initrd}\"\ncommand_line = \"{COMMAND_LINE}\"\n"
    )
}

pub fn requirements(policy: &str) -> Requirements {
    Requirements::from_toml(policy.as_bytes()).unwrap()
}

fn bytes(hex: &str) -> Vec<u8> {
    hex::decode(hex.replace(' ', "")).unwrap()
}

pub struct Boot {
    /// Each event's PCR and digest.
    pub events: Vec<(u32, [u8; 32])>,
    /// How many of the last events came after ExitBootServices.
    pub late: usize,
    pub proc_cmdline: String,
    /// The key that signs the quote. The manifest always has the one that this starts as.
    pub key: SigningKey,
    /// The bits of the PCRs that the quote says it covers, in hex.
    pub selection: &'static str,
    pub has_tpm: bool,
    /// The lock's flag and its count of violations.
    pub lock: [u32; 2],
    /// Its data is filled in.
    pub report: snp::report::Report,
}

impl Boot {
    pub fn new() -> Self {
        let proc_cmdline = format!("initrd=initrd {COMMAND_LINE}");
        let mut events = vec![(0, digest("firmware")), (1, digest("ACPI")), (4, LOADER)];
        events.push((4, digest("Calling EFI Application from Boot Option")));
        events.extend((0..8).map(|pcr| (pcr, digest([0; 4]))));
        events.extend([
            (4, KERNEL),
            (9, options(&proc_cmdline)),
            (9, INITRD),
            (14, digest("not quoted")),
        ]);
        Self {
            events,
            late: 0,
            proc_cmdline,
            key: emulator::key(3),
            selection: "ff0302",
            has_tpm: true,
            lock: [0, 0],
            report: emulator::Evidence::new().report,
        }
    }

    fn manifest(&self) -> Vec<u8> {
        if !self.has_tpm {
            return bytes("bb9e8463923d7046a1ff58f9c94b87bb 18000000 00000000");
        }
        let point = emulator::point(&emulator::key(3));
        let [x, y] = [&point[..48], &point[48..]].map(hex::encode);
        let public = format!("0023 000c 00050472 0000 0010 0018 000c 0004 0010 0030 {x} 0030 {y}");
        let table = "bb9e8463923d7046a1ff58f9c94b87bb 32010000 03000000 \
            ebf176c42301a5459641b4e7dde5bfe3 60000000 12000000 \
            1e6c9d3b0a5f834ca7d291e4b6f80c57 72000000 88000000 \
            c8307f5a14e2694d8b3ec60d92a1f475 fa000000 38000000";
        [
            &bytes(table),
            ENDORSEMENT_KEY,
            b"NestedSGX AK v1\0",
            &bytes(&public),
            b"NestedSGX lock 1",
            self.lock.map(u32::to_le_bytes).as_flattened(),
            &bytes("0a000000 03000000 0010000000000000 0600000000000000 0100000000000000"),
        ]
        .concat()
    }

    fn event_log(&self) -> Vec<u8> {
        let mut log = bytes(&format!("00000000 03000000 {} 21000000", "00".repeat(20)));
        log.extend(b"Spec ID Event03\0");
        log.extend(bytes("00000000 00020002 01000000 0b00 2000 00"));
        for (pcr, digest) in &self.events {
            log.extend(
                [
                    &pcr.to_le_bytes(),
                    &bytes("05000000 01000000 0b00")[..],
                    digest,
                ]
                .concat(),
            );
            log.extend(b"\x04\0\0\0data");
        }
        log
    }

    pub fn evidence(&self) -> Evidence {
        let extend = |value: [u8; 32], event: [u8; 32]| digest([value, event].concat());
        let pcr = |index: usize, late: usize| {
            let own = self.events[..self.events.len() - late]
                .iter()
                .filter(|event| event.0 as usize == index);
            own.map(|event| event.1).fold([0; 32], extend)
        };
        let pcrs: [_; 10] = std::array::from_fn(|index| pcr(index, 0));
        let pcr17 = [LOADER, pcr(4, self.late), pcr(9, self.late)]
            .into_iter()
            .fold([0xFF; 32], extend);
        let values = Sha384::digest([&pcrs[..], &[pcr17]].concat().concat());
        let (nonce, values) = (hex::encode(BOOT_NONCE), hex::encode(values));
        let (clock, selection) = (
            "0000000000000400 00000001 00000000 01 2019102300163636",
            self.selection,
        );
        let quote = bytes(&format!(
            "ff544347 8018 0000 0040 {nonce} {clock} 00000001 000b 03 {selection} 0030 {values}"
        ));
        let signature: Signature = self.key.sign(&quote);
        let (r, s) = signature.split_bytes();

        let (manifest, mut snp) = (self.manifest(), emulator::Evidence::new());
        snp.report = self.report.clone();
        snp.report.report_data = Sha512::digest([&BOOT_NONCE[..], &manifest].concat()).into();
        Evidence {
            report: snp.signed_report().into(),
            manifest,
            cert_chain: [&VCEK[..], AUTHORITY.ask()].concat(),
            tpm_quote: quote,
            tpm_signature: bytes(&format!(
                "0018 000c 0030 {} 0030 {}",
                hex::encode(r),
                hex::encode(s)
            )),
            pcrs: pcrs.map(Hex),
            pcr17: Hex(pcr17),
            event_log: self.event_log(),
            proc_cmdline: self.proc_cmdline.clone(),
        }
    }
}
