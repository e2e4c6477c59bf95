//! Quotes: the monitor stands in for Intel's quoting enclave.

use nestedsgx_abi::call::{GetQuote, GetTargetInfo, REPORT_SIZE, RefreshReport, TARGET_INFO_SIZE};
use nestedsgx_abi::code::Detail;
use nestedsgx_abi::quote::{AikPublicKey, Quote, ReportBody, SnpReport, aik_report_data};
use p384::ecdsa::signature::Signer;
use p384::ecdsa::{Signature, SigningKey};
use spin::mutex::SpinMutex;
use zerocopy::{FromBytes, IntoBytes};
use zeroize::Zeroizing;

use crate::arch::TargetInfo;
use crate::engine::Engine;
use crate::error::{Result, check};
use crate::platform::Platform;

/// The monitor's TARGETINFO. Every enclave that can run has the INIT attribute
/// and this has not, so EGETKEY gives its report key to none.
const MONITOR: TargetInfo = TargetInfo {
    measurement: *b"NestedSGX monitor, for quotes v1",
    attributes: [0; 2],
    reserved1: [0; 2],
    configsvn: 0,
    miscselect: 0,
    reserved2: [0; 8],
    configid: [0; 64],
};

/// Intel's REPORT.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Report {
    body: ReportBody,
    keyid: [u8; 32],
    mac: [u8; 16],
}

/// The attestation identity key of this boot.
pub struct Aik {
    key: SigningKey,
    public: AikPublicKey,
    /// The firmware's report that names the key, once it has been asked for.
    snp_report: SpinMutex<Option<SnpReport>>,
}

impl Aik {
    pub fn new(platform: &impl Platform) -> Self {
        let mut scalar = Zeroizing::new([0; 48]);
        // All but one in 2^194 of these numbers are keys.
        loop {
            platform.random(&mut *scalar);
            if let Some(aik) = Self::from_scalar(&scalar) {
                return aik;
            }
        }
    }

    fn from_scalar(scalar: &[u8; 48]) -> Option<Self> {
        let key = SigningKey::from_bytes(scalar.into()).ok()?;
        let point = key.verifying_key().to_sec1_point(false);
        Some(Self {
            public: *point.as_bytes().last_chunk().expect("a tag, then X and Y"),
            key,
            snp_report: SpinMutex::new(None),
        })
    }

    fn quote(&self, body: ReportBody, snp_report: &SnpReport) -> Quote {
        Quote::new(body, &self.public, snp_report, |message| {
            let signature: Signature = self.key.sign(message);
            signature.to_bytes().into()
        })
    }
}

impl<P: Platform> Engine<P> {
    pub(crate) fn get_target_info(&self, _: &mut P::Cpu, request: &mut GetTargetInfo) -> Result {
        let mut whole = [0; TARGET_INFO_SIZE as usize];
        whole[..size_of::<TargetInfo>()].copy_from_slice(MONITOR.as_bytes());
        self.write_page(request.target_info, &whole)
    }

    pub(crate) fn get_quote(&self, cpu: &mut P::Cpu, request: &mut GetQuote) -> Result {
        let mut bytes = [0; REPORT_SIZE as usize];
        self.read_page(request.report, &mut bytes)?;
        let Report { body, keyid, mac } = zerocopy::transmute!(bytes);
        let key = self.keys.report_key(&MONITOR, keyid);
        check(key.verifies(body.as_bytes(), &mac), Detail::REPORT_MAC)?;

        let snp_report = match &mut *self.lock(cpu, &self.aik.snp_report)? {
            Some(report) => *report,
            empty => *empty.insert(self.attest_aik(cpu)?),
        };
        self.write_page(request.quote, self.aik.quote(body, &snp_report).as_bytes())?;
        request.quote_size = Quote::SIZE as u32;
        Ok(())
    }

    pub(crate) fn refresh_report(&self, cpu: &mut P::Cpu, _: &mut RefreshReport) -> Result {
        // Held over the request, so that an older report never replaces a newer one.
        let mut snp_report = self.lock(cpu, &self.aik.snp_report)?;
        *snp_report = Some(self.attest_aik(cpu)?);
        Ok(())
    }

    fn attest_aik(&self, cpu: &mut P::Cpu) -> Result<SnpReport> {
        let data = aik_report_data(&self.aik.public);
        Ok(self.platform.attest(cpu, &data)?)
    }
}
