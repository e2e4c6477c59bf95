//! `nestedsgx verify`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use nestedsgx_verifier::{AttestedKey, Hex, Refusal, ReportData, Requirements};

use crate::evidence::{self, ExpectedMonitor, Options, at_least_one};

pub const FAILURE: u8 = evidence::UNREADABLE;

/// Give one verdict on a quote, from AMD's root down to the enclave's report data
///
/// It needs an expected monitor, an expected enclave and expected report data. The exit
/// status is 0 for trusted, 1 for refused and 2 for input that cannot be read.
#[derive(clap::Args)]
pub struct Args {
    /// The quote (raw, hex or base64), or an attested TLS server's certificate; - for standard input
    quote: PathBuf,
    #[command(flatten)]
    options: Options,
    #[command(flatten, next_help_heading = "Expected monitor")]
    monitor: Monitor,
    #[command(flatten, next_help_heading = "Expected enclave")]
    enclave: Enclave,
}

#[derive(clap::Args)]
struct Monitor {
    #[command(flatten)]
    image: ExpectedMonitor,
    /// Accept only a VM that was started with --resident
    #[arg(long)]
    require_resident: bool,
}

#[derive(clap::Args)]
struct Enclave {
    /// The enclave's measurement
    #[arg(long, value_name = "HEX")]
    mrenclave: Option<Hex<32>>,
    /// The enclave's signer. With --isv-prod-id and --min-isv-svn, it can replace --mrenclave
    #[arg(long, value_name = "HEX")]
    mrsigner: Option<Hex<32>>,
    /// The enclave's product ID
    #[arg(long, value_name = "N")]
    isv_prod_id: Option<u16>,
    /// The enclave's least security version
    #[arg(long, value_name = "N")]
    min_isv_svn: Option<u16>,
    /// What the enclave must have reported: up to 64 bytes, the rest being zeros
    #[arg(long, value_name = "HEX")]
    report_data: Option<ReportData>,
    /// Accept any report data, and so a replayed quote
    #[arg(long, conflicts_with = "report_data")]
    any_report_data: bool,
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let verdict = requirements(args).and_then(|required| {
        args.options.verify(
            &args.quote,
            |verifier, quote, at| match AttestedKey::detect(quote) {
                Ok(None) => verifier.verify_quote_with(quote, &required, at),
                _ => verifier.verify_certificate(quote, &required, at),
            },
        )
    });
    args.options.conclude(verdict)
}

/// The policy file, with the options laid over each of its entries.
fn requirements(
    Args {
        options,
        monitor,
        enclave,
        ..
    }: &Args,
) -> Result<Requirements, Refusal> {
    let mut required = options.requirements()?;
    required.check_is_for_quotes()?;
    required.require_resident |= monitor.require_resident;
    let policy = &mut required.policy;
    monitor.image.apply(policy)?;
    for rule in at_least_one(&mut policy.enclaves) {
        rule.mrenclave = enclave.mrenclave.or(rule.mrenclave);
        rule.mrsigner = enclave.mrsigner.or(rule.mrsigner);
        rule.isv_prod_id = enclave.isv_prod_id.or(rule.isv_prod_id);
        rule.min_isv_svn = enclave.min_isv_svn.or(rule.min_isv_svn);
    }
    if enclave.report_data.is_some() || enclave.any_report_data {
        (policy.report_data, policy.any_report_data) =
            (enclave.report_data, enclave.any_report_data);
    }
    Ok(required)
}
