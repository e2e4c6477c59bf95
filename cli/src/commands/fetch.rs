//! `nestedsgx fetch`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nestedsgx_verifier::{Refusal, input, kds};
use serde_json::{Value, json};

use crate::evidence::{self, Trust, describe};
use crate::fetch::{Address, Fetch, Service, objects_in};
use crate::report::report;
use crate::seconds;

pub const FAILURE: u8 = evidence::UNREADABLE;

/// Get the certificates and the revocation list for a quote or a report, from AMD or a mirror
///
/// They are checked and then kept in a cache, where `verify`, `verify-report` and `provision` find
/// them. The exit status is 0 if all is there, 1 if what came fails a check, and 2 otherwise.
#[derive(clap::Args)]
pub struct Args {
    /// A quote, an SNP report or an attested TLS server's certificate; - for standard input
    evidence: PathBuf,
    /// Ask this mirror of AMD's key distribution service instead
    #[arg(long, value_name = "URL")]
    mirror: Option<Address>,
    /// Also write the certificates here, such as /run/nestedsgx/certs, for a guest's quotes
    #[arg(long, short, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Do without the revocation list
    #[arg(long)]
    no_crl: bool,
    /// Give up after this long, all waits included
    #[arg(long, value_name = "SECONDS", value_parser = seconds::parse, default_value = "120")]
    timeout: Duration,
    #[command(flatten)]
    trust: Trust,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let error = match fetch(args) {
        Ok(fields) => {
            evidence::print(&describe::fields(&fields, args.json))?;
            return Ok(ExitCode::SUCCESS);
        }
        Err(error) => error,
    };
    let refusal = error.downcast_ref::<Refusal>();
    let message = format!("{error:#}");
    match args.json {
        true => {
            let reason = refusal.map(|refusal| refusal.reason.code());
            let fields = json!({ "fetched": false, "reason": reason, "message": message });
            evidence::print(&describe::fields(&fields, true))?;
        }
        false => report(message),
    }
    let is_refused = refusal.is_some_and(|refusal| !refusal.reason.is_unreadable());
    Ok(if is_refused {
        evidence::REFUSED
    } else {
        FAILURE
    }
    .into())
}

fn fetch(args: &Args) -> Result<Value> {
    let (report, own) = evidence::load(&args.evidence, |file| {
        let own = objects_in(&evidence::quote_in(file)?);
        Ok((evidence::report_in(file)?, own))
    })?;
    let certificates = input::certificates(&own.concat()).unwrap_or_default();
    let is_emulated =
        certificates.iter().any(|it| it.says_emulated()) || !args.trust.trust_root.is_empty();
    ensure!(
        args.mirror.is_some() || !is_emulated,
        "AMD knows no emulated chip. Its quotes carry their certificates, and its revocation list \
         is crl.pem in the state folder"
    );
    let amd = || kds::URL.parse().expect("it is well formed");
    let fetch = Fetch {
        service: Service::new(args.mirror.clone().unwrap_or_else(amd), args.timeout),
        cache: (args.trust.cache()).context("HOME is not set; name a folder with --cache")?,
        roots: args.trust.verifier()?,
        at: args.trust.time(),
        report,
        own,
    };

    let chain = fetch.chain()?;
    fetch.check_not_revoked(&chain)?;
    let crl = (!args.no_crl).then(|| fetch.crl(&chain)).transpose();
    let crl =
        crl.context("the certificates are in the cache, but no revocation list clears them")?;
    if let Some(folder) = &args.output {
        fetch.store(&chain, folder)?;
    }
    Ok(json!({
        "fetched": true,
        "product": chain.product.name(),
        "certificates": fetch.cache.folder_for(&fetch.report).to_string_lossy(),
        "already_cached": chain.was_cached,
        "crl": crl.as_ref().map(|path| path.to_string_lossy()),
    }))
}
