//! Measured boot: the evidence that a guest gathers, and the digests that its files will have.

pub mod digests;
mod tpm;
mod tsm;

use std::fs;

use anyhow::{Context, Result};
use nestedsgx_client::Certificates;
use nestedsgx_verifier::boot::{Evidence, HANDOVER_PCR, PCR_COUNT, attestation_key};
use nestedsgx_verifier::{Hex, Nonce, input};

use self::tpm::Tpm;

const EVENT_LOG: &str = "/sys/kernel/security/tpm0/binary_bios_measurements";

/// Gathers the evidence of this guest's boot.
pub fn gather(nonce: &Nonce) -> Result<Evidence> {
    let mut tpm = Tpm::open()?;
    let event_log = fs::read(EVENT_LOG).with_context(|| {
        format!("cannot read the event log {EVENT_LOG}; that takes root, and securityfs")
    })?;
    let (report, manifest) = tsm::report_on_services(nonce)?;
    let (tpm_quote, tpm_signature) = tpm.quote(attestation_key(&manifest)?, nonce)?;
    let mut pcrs = [Hex([0; 32]); PCR_COUNT];
    for (index, pcr) in pcrs.iter_mut().enumerate() {
        *pcr = tpm.pcr(index)?;
    }
    let command_line = fs::read("/proc/cmdline").context("cannot read /proc/cmdline")?;
    let command_line = String::from_utf8_lossy(&command_line);
    Ok(Evidence {
        cert_chain: Certificates::configured()
            .for_report(&input::report(&report)?)?
            .concat(),
        pcrs,
        pcr17: tpm.pcr(HANDOVER_PCR)?,
        proc_cmdline: command_line.trim_end_matches('\n').into(),
        report,
        manifest,
        tpm_quote,
        tpm_signature,
        event_log,
    })
}
