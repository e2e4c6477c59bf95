//! Attestation reports.

use p384::ecdsa::{self, signature::Signer};
use snp::id_block::{ECDSA_P384_SHA384, Signature};
use snp::report::{FirmwareVersion, PlatformInfo, Processor, Report};
use snp::request::{ReportRequest, Status};
use zerocopy::FromZeros;

use crate::{Chip, Firmware, Launch, check_request};

pub(crate) const FIRMWARE_VERSION: FirmwareVersion = FirmwareVersion::new(1, 58, 0);
const REPORT_VERSION: u32 = 5;
const MILAN_B0: Processor = Processor {
    family: 0x19,
    model: 1,
    stepping: 0,
};

/// A report without its VMPL, its data and its signature.
pub(crate) fn common(chip: &Chip, launch: &Launch, report_id: [u8; 32]) -> Report {
    let mut report = Report::new_zeroed();
    report.version = REPORT_VERSION;
    report.signature_algorithm = ECDSA_P384_SHA384;
    report.platform_info = PlatformInfo::ALIAS_CHECK_COMPLETE.bits();
    report.processor = MILAN_B0;
    report.chip_id = chip.id();
    report.current_tcb = chip.tcb;
    report.reported_tcb = chip.tcb;
    report.committed_tcb = chip.tcb;
    report.launch_tcb = chip.tcb;
    report.current_firmware = FIRMWARE_VERSION;
    report.committed_firmware = FIRMWARE_VERSION;

    report.policy = launch.policy;
    report.measurement = launch.measurement;
    report.host_data = launch.host_data;
    report.report_id = report_id;
    report.migration_agent_id = [0xFF; 32];
    if let Some(owner) = &launch.owner {
        report.guest_svn = owner.block.guest_svn;
        report.family_id = owner.block.family_id;
        report.image_id = owner.block.image_id;
        report.id_key_digest = owner.authentication.id_key.digest();
        if owner.has_author {
            report.key_info = 1;
            report.author_key_digest = owner.authentication.author_key.digest();
        }
    }
    report
}

impl Firmware {
    pub(crate) fn report(&self, requester: u32, request: &ReportRequest) -> Result<Report, Status> {
        check_request(requester, request.vmpl, request.key_select)?;
        if request.reserved != [0; 24] {
            return Err(Status::INVALID_PARAM);
        }
        let mut report = self.guest.clone();
        report.vmpl = request.vmpl;
        report.report_data = request.report_data;
        let signature: ecdsa::Signature = self.chip.vcek().sign(report.signed_bytes());
        report.signature = Signature::new(&signature.to_bytes().into());
        Ok(report)
    }
}
