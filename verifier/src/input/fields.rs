//! Reports that a tool has taken apart into fields, put together again.
//!
//! The signature is checked over the bytes that are made here, so a mistake can only cause a
//! refusal. So do reserved bytes that a later firmware uses and the tool has dropped.

use std::mem::offset_of;

use serde::Deserialize;
use snp::report::{FirmwareVersion, Processor, Report};
use snp::tcb::{Component, Product, TcbVersion};
use zerocopy::{FromZeros, IntoBytes};

/// The `AttestationReport` of the `sev` crate, as serde writes it. Trustee's evidence has this form.
#[derive(Deserialize)]
pub(super) struct SevReport {
    version: u32,
    guest_svn: u32,
    policy: u64,
    family_id: Bytes<16>,
    image_id: Bytes<16>,
    vmpl: u32,
    sig_algo: u32,
    current_tcb: Tcb,
    plat_info: u64,
    #[serde(alias = "_author_key_en")]
    key_info: u32,
    report_data: Bytes<64>,
    measurement: Bytes<48>,
    host_data: Bytes<32>,
    id_key_digest: Bytes<48>,
    author_key_digest: Bytes<48>,
    report_id: Bytes<32>,
    report_id_ma: Bytes<32>,
    reported_tcb: Tcb,
    cpuid_fam_id: Option<u8>,
    cpuid_mod_id: Option<u8>,
    cpuid_step: Option<u8>,
    chip_id: Bytes<64>,
    committed_tcb: Tcb,
    #[serde(flatten)]
    firmware: Firmware,
    launch_tcb: Tcb,
    launch_mit_vector: Option<u64>,
    current_mit_vector: Option<u64>,
    signature: Signature,
    /// Older versions of the crate have the processor's model among these bytes.
    #[serde(rename = "_reserved_1")]
    after_reported_tcb: Option<Bytes<24>>,
    /// Older versions of the crate have the mitigations among these bytes.
    #[serde(rename = "_reserved_4")]
    after_launch_tcb: Option<Bytes<168>>,
}

/// Serde by itself reads arrays of at most 32 elements.
#[derive(Deserialize)]
#[serde(try_from = "Vec<u8>")]
struct Bytes<const N: usize>([u8; N]);

impl<const N: usize> TryFrom<Vec<u8>> for Bytes<N> {
    type Error = String;

    fn try_from(bytes: Vec<u8>) -> Result<Self, String> {
        let wrong_size = |bytes: Vec<u8>| format!("{} bytes where {N} belong", bytes.len());
        bytes.try_into().map(Self).map_err(wrong_size)
    }
}

#[derive(Deserialize)]
struct Tcb {
    fmc: Option<u8>,
    bootloader: u8,
    tee: u8,
    snp: u8,
    microcode: u8,
}

impl Tcb {
    fn packed(&self) -> TcbVersion {
        let product = self.fmc.map_or(Product::Milan, |_| Product::Turin);
        let mut tcb = TcbVersion::default();
        for &(component, byte) in product.tcb_layout() {
            tcb.0[byte] = match component {
                Component::Fmc => self.fmc.unwrap_or_default(),
                Component::Bootloader => self.bootloader,
                Component::Tee => self.tee,
                Component::Snp => self.snp,
                Component::Microcode => self.microcode,
            };
        }
        tcb
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "the current and the committed firmware version")]
enum Firmware {
    Nested {
        current: Version,
        committed: Version,
    },
    Flat {
        current_major: u8,
        current_minor: u8,
        current_build: u8,
        committed_major: u8,
        committed_minor: u8,
        committed_build: u8,
    },
}

#[derive(Deserialize)]
struct Version {
    major: u8,
    minor: u8,
    build: u8,
}

impl Firmware {
    fn current_and_committed(self) -> [FirmwareVersion; 2] {
        match self {
            Self::Nested { current, committed } => {
                [current, committed].map(|it| FirmwareVersion::new(it.major, it.minor, it.build))
            }
            Self::Flat {
                current_major,
                current_minor,
                current_build,
                committed_major,
                committed_minor,
                committed_build,
            } => [
                FirmwareVersion::new(current_major, current_minor, current_build),
                FirmwareVersion::new(committed_major, committed_minor, committed_build),
            ],
        }
    }
}

#[derive(Deserialize)]
struct Signature {
    r: Bytes<72>,
    s: Bytes<72>,
}

impl SevReport {
    pub(super) fn into_bytes(self) -> Vec<u8> {
        let mut report = Report::new_zeroed();
        report.version = self.version;
        report.guest_svn = self.guest_svn;
        report.policy = self.policy;
        report.family_id = self.family_id.0;
        report.image_id = self.image_id.0;
        report.vmpl = self.vmpl;
        report.signature_algorithm = self.sig_algo;
        report.current_tcb = self.current_tcb.packed();
        report.platform_info = self.plat_info;
        report.key_info = self.key_info;
        report.report_data = self.report_data.0;
        report.measurement = self.measurement.0;
        report.host_data = self.host_data.0;
        report.id_key_digest = self.id_key_digest.0;
        report.author_key_digest = self.author_key_digest.0;
        report.report_id = self.report_id.0;
        report.migration_agent_id = self.report_id_ma.0;
        report.reported_tcb = self.reported_tcb.packed();
        report.processor = Processor {
            family: self.cpuid_fam_id.unwrap_or_default(),
            model: self.cpuid_mod_id.unwrap_or_default(),
            stepping: self.cpuid_step.unwrap_or_default(),
        };
        report.chip_id = self.chip_id.0;
        report.committed_tcb = self.committed_tcb.packed();
        [report.current_firmware, report.committed_firmware] =
            self.firmware.current_and_committed();
        report.launch_tcb = self.launch_tcb.packed();
        report.launch_mitigations = self.launch_mit_vector.unwrap_or_default();
        report.current_mitigations = self.current_mit_vector.unwrap_or_default();

        let mut put = |offset: usize, bytes: &[u8]| {
            report.as_mut_bytes()[offset..][..bytes.len()].copy_from_slice(bytes);
        };
        let Signature { r, s } = self.signature;
        put(offset_of!(Report, signature), &[r.0, s.0].concat());
        if let Some(Bytes(bytes)) = self.after_reported_tcb {
            put(offset_of!(Report, processor), &bytes);
        }
        if let Some(Bytes(bytes)) = self.after_launch_tcb {
            put(offset_of!(Report, launch_mitigations), &bytes);
        }
        report.as_bytes().into()
    }
}
