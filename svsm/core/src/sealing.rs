//! Which of the SNP firmware's keys is the root of seal keys. Users' sealed data depends on these
//! choices, so they never change.

use snp::report::Report;
use snp::request::{KeyFields, KeyRequest};
use snp::tcb::TcbVersion;
use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, FromZeros, IntoBytes, transmute};

#[derive(Clone, Copy, FromBytes, IntoBytes)]
#[repr(C)]
struct SecurityVersion {
    tcb: TcbVersion,
    guest_svn: U32,
    reserved: U32,
}

/// What the launch means for sealing.
pub struct Sealing {
    version: SecurityVersion,
    fields: KeyFields,
}

impl Sealing {
    /// Reads it from one of the monitor's own reports.
    pub fn new(report: &Report) -> Self {
        // Anyone can launch any image with a family and an SVN. They name this monitor only
        // together with an ID key, which the firmware mixes in unasked.
        let monitor = match report.id_key() {
            Some(_) => KeyFields::FAMILY_ID | KeyFields::GUEST_SVN,
            None => KeyFields::MEASUREMENT,
        };
        Self {
            version: SecurityVersion {
                tcb: report.committed_tcb,
                guest_svn: report.guest_svn.into(),
                reserved: U32::ZERO,
            },
            fields: monitor | KeyFields::POLICY | KeyFields::TCB,
        }
    }

    /// The platform's security version: its committed TCB, the guest SVN and four zeros.
    pub fn security_version(&self) -> [u8; 16] {
        transmute!(self.version)
    }

    /// The request for the root at a security version, unless that is malformed. The firmware
    /// refuses one that is newer than the platform.
    pub fn root_request(&self, version: [u8; 16]) -> Option<KeyRequest> {
        let version: SecurityVersion = transmute!(version);
        (version.reserved == 0).then(|| KeyRequest {
            fields: self.fields.bits(),
            vmpl: 0,
            guest_svn: version.guest_svn.get(),
            tcb: version.tcb,
            ..KeyRequest::new_zeroed()
        })
    }
}
