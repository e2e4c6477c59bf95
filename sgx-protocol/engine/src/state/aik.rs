//! The attestation identity key (AIK), which signs this boot's quotes.

use nestedsgx_abi::quote::{AikPublicKey, Quote, ReportBody, SnpReport, aik_report_data};
use p384::ecdsa::signature::Signer;
use p384::ecdsa::{Signature, SigningKey};
use spin::mutex::SpinMutex;
use svsm_api::services::{Crypto, Tick};
use zeroize::Zeroizing;

use crate::error::Result;
use crate::machine::SgxFirmware;

pub struct Aik {
    key: SigningKey,
    public: AikPublicKey,
    /// The SNP firmware's report that names the key, once it has been asked for. The lock is held
    /// over a request, so that an older report never replaces a newer one.
    snp_report: SpinMutex<Option<SnpReport>>,
}

impl Aik {
    pub fn new(machine: &impl Crypto) -> Self {
        let mut scalar = Zeroizing::new([0; 48]);
        // All but one in 2^194 of these numbers are keys.
        loop {
            machine.random(&mut *scalar);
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

    /// Signs a report body whose MAC has been checked.
    pub fn quote<M: SgxFirmware + Tick>(
        &self,
        machine: &M,
        cpu: &mut M::Cpu,
        body: ReportBody,
    ) -> Result<Quote> {
        let snp_report = match &mut *machine.lock_until_tick(cpu, &self.snp_report)? {
            Some(report) => *report,
            empty => *empty.insert(machine.attest(cpu, &aik_report_data(&self.public))?),
        };
        Ok(Quote::new(body, &self.public, &snp_report, |message| {
            let signature: Signature = self.key.sign(message);
            signature.to_bytes().into()
        }))
    }

    /// Replaces the SNP report with a fresh one.
    pub fn refresh<M: SgxFirmware + Tick>(&self, machine: &M, cpu: &mut M::Cpu) -> Result {
        let mut snp_report = machine.lock_until_tick(cpu, &self.snp_report)?;
        *snp_report = Some(machine.attest(cpu, &aik_report_data(&self.public))?);
        Ok(())
    }
}
