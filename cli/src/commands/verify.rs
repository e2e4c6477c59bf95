//! `nestedsgx verify`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use nestedsgx_verifier::{AttestedKey, FamilyId, Hex, Refusal, ReportData, Requirements, input};

use crate::evidence::{self, Options};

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
    /// The launch measurement, as `measure` prints it
    #[arg(long, value_name = "HEX")]
    measurement: Option<Hex<48>>,
    /// The public key that signed the image. A signed image is refused without it
    #[arg(long, value_name = "FILE")]
    id_key: Option<PathBuf>,
    /// The image's family. With --id-key and --min-guest-svn, it can replace --measurement
    #[arg(long, value_name = "NAME|HEX")]
    family_id: Option<FamilyId>,
    /// The image's least security version
    #[arg(long, value_name = "N")]
    min_guest_svn: Option<u32>,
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
    required.require_resident |= monitor.require_resident;
    let policy = &mut required.policy;
    let id_key = monitor
        .id_key
        .as_ref()
        .map(|path| evidence::load(path, input::id_key_digest));
    let id_key = id_key.transpose()?.map(Hex);
    for rule in at_least_one(&mut policy.monitors) {
        rule.measurement = monitor.measurement.or(rule.measurement);
        rule.id_key_digest = id_key.or(rule.id_key_digest);
        rule.family_id = monitor.family_id.or(rule.family_id);
        rule.min_guest_svn = monitor.min_guest_svn.or(rule.min_guest_svn);
    }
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

fn at_least_one<T: Default>(rules: &mut Vec<T>) -> &mut [T] {
    if rules.is_empty() {
        rules.push(T::default());
    }
    rules
}
