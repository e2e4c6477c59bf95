//! `nestedsgx log verify`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use nestedsgx_verifier::{Hex, Refusal, Verdict, json};
use serde_json::Value;

use super::Expected;
use crate::deadline::during;
use crate::evidence::{self, describe, print};
use crate::log::{Part, Store, keys};

/// Check a collector's folder offline, from AMD's root down to each record
///
/// The exit status is 0 for trusted, 1 for refused and 2 for input that cannot be read.
#[derive(clap::Args)]
pub struct Args {
    /// The folder that `log collect` has filled
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The collector's key, of which the public half is enough
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    #[command(flatten)]
    expected: Expected,
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    let options = &args.expected.options;
    let (verdict, parts) = match during("checking the records", || verify(args)) {
        Ok(trusted) => trusted,
        Err(refusal) => return options.conclude(Err(refusal)),
    };
    print(&if options.json {
        let parts = serde_json::json!({ "parts": Value::from_iter(parts.iter().map(fields)) });
        format!("{:#}\n", json::merge(json::verdict(&verdict), parts))
    } else {
        describe::summary(&verdict) + &String::from_iter(parts.iter().map(line))
    })?;
    Ok(ExitCode::SUCCESS)
}

/// Returns the verdict on the last part, if all are trusted.
fn verify(args: &Args) -> Result<(Verdict, Vec<Part>), Refusal> {
    let (required, key) = (
        args.expected.requirements()?,
        keys::public_of_either(&args.key)?,
    );
    let (parts, mut last) = (Store::read(&args.folder)?, None);
    for part in &parts {
        let verdict = args
            .expected
            .judge(&required, &key, &part.evidence_file(), &part.nonce)?;
        last = Some(
            verdict
                .into_result()
                .map_err(|refusal| evidence::in_file(&part.folder, refusal))?,
        );
        part.check_receipt(&key)?;
        part.check_records()?;
    }
    Ok((
        Verdict::Trusted(last.expect("a store that is read has a part")),
        parts,
    ))
}

fn count(part: &Part) -> u64 {
    part.head.end.records.get() - part.start.records.get()
}

fn fields(part: &Part) -> Value {
    serde_json::json!({
        "part": part.number,
        "log": Hex(part.head.id).to_string(),
        "first_record": part.start.records.get(),
        "records": count(part),
        "refused_records": part.head.refused.get(),
    })
}

fn line(part: &Part) -> String {
    let Part {
        number,
        start,
        head,
        ..
    } = part;
    let (id, count) = (Hex(head.id), count(part));
    format!(
        "part {number}: {count} records from number {} of the log {id}, which refused {}\n",
        start.records, head.refused
    )
}
