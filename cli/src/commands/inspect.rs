//! `nestedsgx inspect`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use hex::encode;
use nestedsgx_abi::quote;
use nestedsgx_verifier::{AttestedKey, Certificate, input, json};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use snp::report::Report;

use crate::enclave::{elf, sgxs, sigstruct};
use crate::evidence::{self, describe};
use crate::image::{self, Image};

pub const FAILURE: u8 = evidence::UNREADABLE;

const SIGSTRUCT_HEADER: [u8; 16] = [6, 0, 0, 0, 0xE1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0];

/// Show what a quote, report, enclave, SIGSTRUCT, image, certificate or public ID key says, unverified
#[derive(clap::Args)]
pub struct Args {
    /// The file; - for standard input
    file: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn execute(args: &Args) -> Result<ExitCode> {
    // An enclave can be larger than anything that is read whole.
    let (kind, fields) = match sgxs::is_at(&args.file) {
        true => sgxs_enclave(sgxs::measure(&args.file)?),
        false => {
            let file = evidence::read(&args.file, image::MAX_SIZE)?;
            inspect(&file).with_context(|| format!("{:?}", args.file))?
        }
    };
    let description = json::merge(json!({ "kind": kind }), fields);
    evidence::print(&describe::fields(&description, args.json))?;
    Ok(ExitCode::SUCCESS)
}

fn sgxs_enclave(mrenclave: [u8; 32]) -> (&'static str, Value) {
    ("sgxs", json!({ "mrenclave": encode(mrenclave) }))
}

fn inspect(file: &[u8]) -> Result<(&'static str, Value)> {
    ensure!(
        file.len() <= image::MAX_SIZE,
        "the file is larger than the limit of {} bytes",
        image::MAX_SIZE
    );
    if Image::is_igvm(file) {
        Ok(("image", image(&Image::parse(file)?)))
    } else if sgxs::is_sgxs(file) {
        Ok(sgxs_enclave(sgxs::measure_stream(file)?))
    } else if elf::is_elf(file) {
        Ok(("intel_enclave", sigstruct(elf::intel_sigstruct(file)?)))
    } else if let Ok(key) = AttestedKey::read(file) {
        let (_, fields) = inspect_evidence(&key.quote)?;
        let key = json!({ "key_digest": encode(&key.binding.0[..32]) });
        Ok(("attested_certificate", json::merge(key, fields)))
    } else {
        inspect_evidence(file)
    }
}

fn inspect_evidence(file: &[u8]) -> Result<(&'static str, Value)> {
    // A file of certificates may be JSON with no report in it.
    let bytes = match (input::evidence(file), input::certificates(file)) {
        (Err(_), Ok(list)) if !list.is_empty() => Default::default(),
        (bytes, _) => bytes?,
    };
    if bytes.starts_with(&quote::MAGIC) {
        let (quote, embedded) = input::quote(file)?;
        let report: Report = zerocopy::transmute!(quote.snp_report);
        let fields = json!({
            "quote_version": quote.header.version.get(),
            "enclave": json::enclave(&quote.body),
            "attestation_key": encode(quote.aik),
            "snp_report": json::report(&report, None),
        });
        Ok(("quote", json::merge(fields, certificates(&embedded))))
    } else if bytes.starts_with(&SIGSTRUCT_HEADER) {
        let wrong_size = || {
            format!(
                "a SIGSTRUCT has {} bytes, not {}",
                sigstruct::SIZE,
                bytes.len()
            )
        };
        Ok((
            "sigstruct",
            sigstruct(bytes[..].try_into().with_context(wrong_size)?),
        ))
    } else if let Ok(report) = input::report(file) {
        Ok(("report", json::report(&report, None)))
    } else if let Ok(digest) = input::id_key_digest(file) {
        Ok(("id_key", json!({ "id_key_digest": encode(digest) })))
    } else {
        match input::certificates(file) {
            Ok(list) if !list.is_empty() => Ok(("certificates", certificates(&list))),
            _ => bail!(
                "these {} bytes are no quote, SNP report ({} bytes), enclave, SIGSTRUCT, image, certificate or public ID key",
                bytes.len(),
                Report::SIZE
            ),
        }
    }
}

pub(super) fn image(image: &Image) -> Value {
    let id_block = image.signing().map(|signing| {
        json!({
            "id_key_digest": encode(signing.id_key_digest),
            "family_id": signing.identity.family_id.to_string(),
            "guest_svn": signing.identity.guest_svn,
            "signature_valid": signing.valid,
        })
    });
    let fields = json!({
        "measurement": encode(image.measurement()),
        "guest_policy": json::guest_policy(image.policy()),
        "ovmf": image.ovmf(),
        "components": Some(image.components()).filter(|list| !list.is_empty()),
        "signed": id_block.is_some(),
    });
    json::merge(fields, id_block.into())
}

fn certificates(list: &[Certificate]) -> Value {
    let line = |certificate: &Certificate| {
        let [start, end] = certificate.period();
        format!(
            "{}, issued by {}, {start} to {end}",
            certificate.subject(),
            certificate.issuer()
        )
    };
    json!({ "certificates": list.iter().map(line).collect::<Vec<_>>() })
}

/// The offsets are those of Intel's manual, volume 3D, "Enclave Signature Structure".
pub(super) fn sigstruct(bytes: &[u8; sigstruct::SIZE]) -> Value {
    let field = |offset: usize, size: usize| &bytes[offset..offset + size];
    let number = |offset, size| {
        field(offset, size)
            .iter()
            .rfold(0, |value, &byte| value << 8 | u64::from(byte))
    };
    json!({
        "mrenclave": encode(field(960, 32)),
        "mrsigner": encode(Sha256::digest(field(128, 384))),
        "isv_prod_id": number(1024, 2),
        "isv_svn": number(1026, 2),
        "attributes": json::attributes(number(928, 8), number(936, 8)),
        "attribute_mask": json::attributes(number(944, 8), number(952, 8)),
        "misc_select": format!("{:#x}", number(900, 4)),
        "misc_mask": format!("{:#x}", number(904, 4)),
        "isv_family_id": encode(field(912, 16)),
        "isv_ext_prod_id": encode(field(1008, 16)),
        "vendor": format!("{:#x}", number(16, 4)),
        "date": format!("{:08x}", number(20, 4)),
    })
}
