//! `nestedsgx policy`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use hex::encode;
use nestedsgx_abi::quote::ReportBody;
use nestedsgx_verifier::{ChipId, FamilyId, Name, PlatformPolicy, input, possible_products};
use snp::report::{GuestPolicy, Report};
use snp::tcb::{Component, Product};

use crate::evidence;
use crate::report::report;

pub const FAILURE: u8 = evidence::UNREADABLE;

/// Write a first policy
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    Init(Init),
}

/// Print a policy that accepts just the monitor, the enclave and the firmware level of a quote
///
/// The quote is not verified, so compare the policy's values with those of your own builds.
#[derive(clap::Args)]
struct Init {
    /// The quote, or an attested TLS server's certificate; - for standard input
    quote: PathBuf,
    /// What verdicts are to call this enclave
    #[arg(long)]
    name: Option<Name>,
    /// Accept only the quote's chip
    #[arg(long)]
    pin_chip: bool,
}

/// The attribute of an enclave that uses key separation and sharing.
const KSS: u64 = 1 << 7;

const HEADER: &str = "\
# WARNING: these values come from a quote that was not verified, and so from whoever gave it to you.
# Before you rely on them, compare each with what `nestedsgx measure` and `nestedsgx inspect` show of
# your own monitor, ID key and enclave.
#
# The report data is left to the caller: a nonce goes to `verify --report-data`, and attested TLS and
# `provision` need none.
";

pub fn execute(args: &Args) -> Result<ExitCode> {
    let Action::Init(init) = &args.action;
    let (quote, certificates) =
        evidence::load(&init.quote, |file| input::quote(&evidence::quote_in(file)?))?;
    let snp_report: Report = zerocopy::transmute!(quote.snp_report);
    let mut warnings = vec!["the policy's values come from a quote that was not verified"];
    if certificates.iter().any(|it| it.says_emulated()) {
        warnings.push("the quote is the emulator's, which a verifier accepts only by --trust-root");
    }
    if quote.body.is_debug() || snp_report.guest_policy().contains(GuestPolicy::DEBUG) {
        warnings
            .push("the policy accepts debugging, as the quote shows it, so it guards no secret");
    }
    let sections = [
        HEADER.into(),
        top_level(&quote.body),
        platform(&snp_report, init.pin_chip)?,
        minimum(&snp_report)?,
        monitor(&snp_report),
        enclave(&quote.body, init.name.as_ref()),
    ];
    evidence::print(&sections.join("\n"))?;
    for warning in warnings {
        report(format_args!("warning: {warning}"));
    }
    Ok(ExitCode::SUCCESS)
}

/// A comment and a setting, or nothing unless it `applies`.
fn setting(applies: bool, comment: &str, line: impl AsRef<str>) -> String {
    match applies {
        true => format!("# {comment}\n{}\n", line.as_ref()),
        false => String::new(),
    }
}

fn top_level(body: &ReportBody) -> String {
    let debug = setting(
        body.is_debug(),
        "WARNING: the guest can read a debug enclave. Remove this line for a release.",
        "allow_debug_enclave = true",
    );
    let resident = setting(
        true,
        "Whether the guest's kernel must be unable to watch the enclave's page faults.",
        format!("require_resident = {}", body.is_resident()),
    );
    debug + &resident
}

fn platform(report: &Report, pin_chip: bool) -> Result<String> {
    let (flags, chip) = (report.guest_policy(), ChipId::of(report));
    ensure!(
        chip.is_some() || !pin_chip,
        "the host hides the chip ID, so --pin-chip has nothing to pin"
    );
    let prefix = if pin_chip { "" } else { "# " };
    let settings = [
        setting(
            flags.contains(GuestPolicy::DEBUG),
            "WARNING: the host can read a VM that it may debug.",
            "allow_debug = true",
        ),
        setting(
            flags.contains(GuestPolicy::MIGRATION_AGENT),
            "WARNING: a migration agent can export the VM.",
            "allow_migration_agent = true",
        ),
        setting(
            chip.is_none(),
            "This host hides its chip ID.",
            "allow_masked_chip_id = true",
        ),
        setting(
            report.version > PlatformPolicy::default().max_report_version,
            "WARNING: this release knows no such report, and reads it as the latest that it knows.",
            format!("max_report_version = {}", report.version),
        ),
        setting(
            true,
            "Refuse a quote unless a current revocation list clears it. `nestedsgx fetch` gets one.",
            "# require_crl = true",
        ),
        chip.map_or_else(String::new, |chip| {
            let line = format!("{prefix}chips = [\"{chip}\"]");
            setting(true, "Accept only these chips.", line)
        }),
    ];
    Ok(format!("[platform]\n{}", settings.concat()))
}

/// A minimum applies to three TCBs, so each component is the lowest of the three.
fn minimum(report: &Report) -> Result<String> {
    let tcbs = [report.reported_tcb, report.committed_tcb, report.launch_tcb];
    let mitigations = report.mitigations().map(|[launch, now]| launch & now);
    let line = |product: Product| {
        let component = |&(component, byte): &(Component, usize)| {
            let lowest = tcbs.iter().map(|tcb| tcb.0[byte]).min();
            format!("{} = {}", component.name(), lowest.unwrap_or_default())
        };
        let mut keys = Vec::from_iter(product.tcb_layout().iter().map(component));
        let mitigations = mitigations.filter(|&bits| bits != 0);
        keys.extend(mitigations.map(|bits| format!("mitigations = {bits:#x}")));
        let name = product.name().to_lowercase();
        format!("{name} = {{ {} }}\n", keys.join(", "))
    };
    let lines = String::from_iter(possible_products(report).into_iter().map(line));
    let lines = Some(lines).filter(|lines| !lines.is_empty());
    Ok(format!(
        "# This firmware or later. It may have known flaws: see AMD's security bulletins.\n\
         [platform.minimum]\n{}",
        lines.context("the quote is from a processor that this release does not know")?
    ))
}

fn monitor(report: &Report) -> String {
    let mut text = format!(
        "[[monitor]]\nmeasurement = \"{}\"\n",
        encode(report.measurement)
    );
    if let Some(key) = report.id_key() {
        let family = serde_json::json!(FamilyId(report.family_id).to_string());
        text += &setting(
            true,
            "Whoever holds this key can read sealed data. To accept its later images, drop the measurement.",
            format!(
                "id_key_digest = \"{}\"\nfamily_id = {family}\nmin_guest_svn = {}",
                encode(key),
                report.guest_svn
            ),
        );
    }
    if let Some(key) = report.author_key() {
        text += &format!("author_key_digest = \"{}\"\n", encode(key));
    }
    text
}

fn enclave(body: &ReportBody, name: Option<&Name>) -> String {
    // TOML has all the escapes that JSON writes for a string.
    let name = name.map_or("# name = \"what verdicts call it\"".into(), |name| {
        format!("name = {}", serde_json::json!(name.as_str()))
    });
    let mut text = format!(
        "[[enclave]]\n{name}\nmrenclave = \"{}\"\n\
         # To accept this signer's later versions too, drop mrenclave.\n\
         mrsigner = \"{}\"\nisv_prod_id = {}\nmin_isv_svn = {}\n",
        encode(body.mrenclave),
        encode(body.mrsigner),
        body.isv_prod_id,
        body.isv_svn
    );
    let separation = [
        ("isv_family_id", &body.isv_family_id[..]),
        ("isv_ext_prod_id", &body.isv_ext_prod_id),
        ("config_id", &body.config_id),
    ];
    if body.flags.get() & KSS != 0 {
        for (key, value) in separation {
            text += &format!("{key} = \"{}\"\n", encode(value));
        }
        text += &format!("min_config_svn = {}\n", body.config_svn);
    }
    text
}
