//! The protocol buffers that go-sev-guest's `attest -outform=proto` writes. The field numbers are
//! those of its `proto/sevsnp.proto`. As in [`super::fields`], the report is put together again.

use prost::Message;
use snp::report::{FirmwareVersion, Processor, Report};
use snp::tcb::TcbVersion;
use zerocopy::{FromBytes, FromZeros, IntoBytes};

#[derive(Message)]
struct Attestation {
    #[prost(message, optional, tag = "1")]
    report: Option<Fields>,
    #[prost(message, optional, tag = "2")]
    chain: Option<Chain>,
}

#[derive(Message)]
struct Chain {
    #[prost(bytes, tag = "1")]
    vcek: Vec<u8>,
    #[prost(bytes)]
    ask: Vec<u8>,
    #[prost(bytes)]
    ark: Vec<u8>,
    #[prost(bytes, tag = "6")]
    vlek: Vec<u8>,
}

/// The fields are numbered from 1, in this order.
#[derive(Message)]
struct Fields {
    #[prost(uint32)]
    version: u32,
    #[prost(uint32)]
    guest_svn: u32,
    #[prost(uint64)]
    policy: u64,
    #[prost(bytes)]
    family_id: Vec<u8>,
    #[prost(bytes)]
    image_id: Vec<u8>,
    #[prost(uint32)]
    vmpl: u32,
    #[prost(uint32)]
    signature_algorithm: u32,
    #[prost(uint64)]
    current_tcb: u64,
    #[prost(uint64)]
    platform_info: u64,
    #[prost(uint32)]
    key_info: u32,
    #[prost(bytes)]
    report_data: Vec<u8>,
    #[prost(bytes)]
    measurement: Vec<u8>,
    #[prost(bytes)]
    host_data: Vec<u8>,
    #[prost(bytes)]
    id_key_digest: Vec<u8>,
    #[prost(bytes)]
    author_key_digest: Vec<u8>,
    #[prost(bytes)]
    report_id: Vec<u8>,
    #[prost(bytes)]
    migration_agent_id: Vec<u8>,
    #[prost(uint64)]
    reported_tcb: u64,
    #[prost(bytes)]
    chip_id: Vec<u8>,
    #[prost(uint64)]
    committed_tcb: u64,
    #[prost(uint32)]
    current_build: u32,
    #[prost(uint32)]
    current_minor: u32,
    #[prost(uint32)]
    current_major: u32,
    #[prost(uint32)]
    committed_build: u32,
    #[prost(uint32)]
    committed_minor: u32,
    #[prost(uint32)]
    committed_major: u32,
    #[prost(uint64)]
    launch_tcb: u64,
    #[prost(bytes)]
    signature: Vec<u8>,
    /// The family, model and stepping, laid out as in EAX of CPUID leaf 1.
    #[prost(uint32)]
    processor: u32,
    #[prost(uint64)]
    launch_mitigations: u64,
    #[prost(uint64)]
    current_mitigations: u64,
}

/// The report and the certificates of an `Attestation` or a `Report` message, if `bytes` is either.
pub(super) fn read(bytes: &[u8]) -> Option<(Vec<u8>, Vec<Vec<u8>>)> {
    let (fields, chain) = match Attestation::decode(bytes) {
        Ok(Attestation { report, chain }) => (report?, chain.unwrap_or_default()),
        Err(_) => (Fields::decode(bytes).ok()?, Chain::default()),
    };
    let certificates = vec![chain.vcek, chain.vlek, chain.ask, chain.ark];
    Some((fields.report()?.as_bytes().into(), certificates))
}

impl Fields {
    fn report(self) -> Option<Report> {
        let tcb = |bits: u64| TcbVersion(bits.to_le_bytes());
        let firmware = |numbers: [u32; 3]| {
            let [major, minor, build] = numbers.map(|number| u8::try_from(number).ok());
            Some(FirmwareVersion::new(major?, minor?, build?))
        };
        let bits = |first: u32, mask: u8| (self.processor >> first) as u8 & mask;

        let mut report = Report::new_zeroed();
        report.version = self.version;
        report.guest_svn = self.guest_svn;
        report.policy = self.policy;
        report.family_id = self.family_id.try_into().ok()?;
        report.image_id = self.image_id.try_into().ok()?;
        report.vmpl = self.vmpl;
        report.signature_algorithm = self.signature_algorithm;
        report.current_tcb = tcb(self.current_tcb);
        report.platform_info = self.platform_info;
        report.key_info = self.key_info;
        report.report_data = self.report_data.try_into().ok()?;
        report.measurement = self.measurement.try_into().ok()?;
        report.host_data = self.host_data.try_into().ok()?;
        report.id_key_digest = self.id_key_digest.try_into().ok()?;
        report.author_key_digest = self.author_key_digest.try_into().ok()?;
        report.report_id = self.report_id.try_into().ok()?;
        report.migration_agent_id = self.migration_agent_id.try_into().ok()?;
        report.reported_tcb = tcb(self.reported_tcb);
        report.processor = Processor {
            family: bits(8, 0xF).checked_add(bits(20, 0xFF))?,
            model: bits(16, 0xF) << 4 | bits(4, 0xF),
            stepping: bits(0, 0xF),
        };
        report.chip_id = self.chip_id.try_into().ok()?;
        report.committed_tcb = tcb(self.committed_tcb);
        report.current_firmware =
            firmware([self.current_major, self.current_minor, self.current_build])?;
        report.committed_firmware = firmware([
            self.committed_major,
            self.committed_minor,
            self.committed_build,
        ])?;
        report.launch_tcb = tcb(self.launch_tcb);
        report.launch_mitigations = self.launch_mitigations;
        report.current_mitigations = self.current_mitigations;
        report.signature = FromBytes::read_from_bytes(&self.signature).ok()?;
        Some(report)
    }
}
