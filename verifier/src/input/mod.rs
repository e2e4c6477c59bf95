//! Reads quotes, reports, certificates and keys from the forms in which users and their tools save
//! them. Nothing here verifies a signature, and no check elsewhere knows a form.
//!
//! A file is read from the outside in: first hex or base64, then JSON, and then a binary container.

mod binary;
mod fields;
mod json;
#[cfg(any(feature = "boot", feature = "log"))]
pub(crate) mod object;
mod protobuf;
mod text;

use std::borrow::Cow;

use nestedsgx_abi::quote::{self, FormatError, Quote};
use p384::pkcs8::DecodePublicKey;
use snp::id_block::PublicKey;
use snp::report::Report;
use zerocopy::FromBytes;

pub(crate) use self::text::{decode_hex, text};
use crate::crl::Crl;
use crate::{AttestedKey, Certificate, Link, Nonce, Reason, Refusal};

/// The size in bytes of the largest input that is accepted, before any decoding.
pub const MAX_SIZE: usize = 1 << 20;

const QUOTE_FORMS: &str = "A quote is read as raw bytes, hex or base64, or from the certificate of \
    an attested TLS server.";
const REPORT_FORMS: &str = "A report is read as raw bytes, alone or with its certificate table after \
    it; in Azure's HCLA wrapper; as go-sev-guest's bin or proto output, but not textproto; as the \
    JSON of Trustee, Azure or configfs-tsm; and as any of these in hex or base64.";
const CERTIFICATE_FORMS: &str = "Certificates and CRLs are read as PEM, DER or a certificate table; \
    as the JSON of Trustee, Azure or configfs-tsm; from evidence that holds them; and as any of \
    these in hex or base64.";

/// The quoting enclave's vendor ID, which is at offset 12 of Intel's SGX and TDX quotes.
const INTEL_VENDOR: [u8; 16] = 0x939a7233_f79c_4ca9_940a_0db3957f0607_u128.to_be_bytes();

/// What is left of a file or a JSON string when its text encoding is undone.
enum Layer {
    Json(serde_json::Value),
    /// Binary data, PEM, or text in no known encoding.
    Bytes(Vec<u8>),
}

fn peel(file: &[u8]) -> Result<Layer, Refusal> {
    check_size(file)?;
    // PEM's dashes are letters of URL-safe base64.
    let encoded = text(file).filter(|text| !text::is_pem(text));
    let decoded = encoded.and_then(|text| text::decode(&text));
    let bytes = decoded.as_deref().unwrap_or(file);
    match text(bytes) {
        Some(text) if text.trim_start().starts_with('{') => json::parse(&text),
        // PEM may follow a heading in square brackets, so a list must show itself by being one.
        Some(text) if text.trim_start().starts_with('[') => {
            json::parse(&text).or_else(|_| Ok(Layer::Bytes(bytes.into())))
        }
        _ => Ok(Layer::Bytes(bytes.into())),
    }
}

/// The refusal for a file in none of the `forms`, which states facts and guesses nothing.
fn unknown_form(file: &[u8], what: &str, forms: &str) -> Refusal {
    let slip = text(file).and_then(|text| text::slip_in_hex(&text));
    let detail = slip.map_or_else(String::new, |slip| format!(": {slip}"));
    let size = file.len();
    Refusal::malformed(format!(
        "these {size} bytes hold no {what} in a form that is read{detail}"
    ))
    .hint(forms)
}

pub(crate) fn check_size(file: &[u8]) -> Result<(), Refusal> {
    if file.len() > MAX_SIZE {
        let message = format!("the input is larger than the limit of {MAX_SIZE} bytes");
        return Err(Refusal::new(Reason::TooLarge, Link::Input, message));
    }
    Ok(())
}

fn check_filled(bytes: &[u8]) -> Result<(), Refusal> {
    if bytes.is_empty() {
        return Err(Refusal::malformed("the input is empty"));
    }
    if bytes.iter().all(|&byte| byte == 0) {
        let message = format!("all {} bytes are zero", bytes.len());
        let hint =
            "The request for it probably failed. A guest cannot ask for a VMPL below its own.";
        return Err(Refusal::new(Reason::AllZero, Link::Input, message).hint(hint));
    }
    Ok(())
}

/// Returns the bytes of a report or a quote, which may be raw or in hex, base64 or JSON. An Intel
/// DCAP quote is refused with [`Reason::IntelQuote`].
pub fn evidence(file: &[u8]) -> Result<Cow<'_, [u8]>, Refusal> {
    evidence_or(file, || unknown_form(file, "evidence", REPORT_FORMS)).map(Cow::from)
}

fn evidence_or(file: &[u8], unknown: impl Fn() -> Refusal) -> Result<Vec<u8>, Refusal> {
    let bytes = match peel(file)? {
        Layer::Json(json) => json::report(json)?.ok_or_else(&unknown)?,
        Layer::Bytes(bytes) => bytes,
    };
    check_filled(&bytes)?;
    if bytes == file && text(file).is_some_and(|text| !text::is_pem(&text)) {
        return Err(unknown());
    }
    // In an SNP report, bytes 12 to 27 are mostly the family ID, which the image's owner chooses.
    // So what starts like a report is never taken for an Intel quote.
    let is_report = binary::starts_like_a_report(&bytes) && bytes.len() >= Report::SIZE;
    if bytes.get(12..28) == Some(&INTEL_VENDOR) && !is_report {
        let message = "this is an Intel DCAP quote, not evidence from SEV-SNP";
        let hint = "Verify it with Intel's quote verification library.";
        return Err(Refusal::new(Reason::IntelQuote, Link::Quote, message).hint(hint));
    }
    Ok(bytes)
}

/// Reads a nonce of exactly 64 bytes, given raw or in hex or base64. A file of 64 bytes is always
/// taken as raw, since both text forms are longer.
pub fn nonce(file: &[u8]) -> Result<Nonce, Refusal> {
    check_size(file)?;
    let bytes = match text(file) {
        Some(text) if text.is_ascii() && file.len() != size_of::<Nonce>() => text::decode(&text)
            .ok_or_else(|| unknown_form(file, "nonce", "A nonce is raw bytes, hex or base64."))?,
        _ => file.into(),
    };
    Nonce::try_from(&*bytes).map_err(|_| {
        Refusal::malformed(format!("a nonce has 64 bytes, not {}", bytes.len()))
            .hint("`openssl rand 64` makes one. A shorter one is not padded.")
    })
}

/// Reads a manifest as raw bytes. Hex and base64 are not decoded, because a manifest may itself
/// look like either.
pub fn manifest(file: &[u8]) -> Result<Vec<u8>, Refusal> {
    check_size(file).map(|()| file.into())
}

/// Parses an SNP report without verifying it.
pub fn report(file: &[u8]) -> Result<Report, Refusal> {
    let unknown = || unknown_form(file, "SNP report", REPORT_FORMS);
    let bytes = evidence_or(file, unknown)?;
    if bytes.starts_with(&quote::MAGIC) {
        let refusal = Refusal::malformed("this is a NestedSGX quote, not a bare SNP report");
        return Err(refusal.hint("Use `nestedsgx verify`."));
    }
    let bytes = binary::open(&bytes).map_or(bytes, |(report, _)| report);
    check_filled(&bytes)?;
    Report::read_from_bytes(&bytes).map_err(|_| match binary::starts_like_a_report(&bytes) {
        true => Refusal::malformed(format!(
            "an SNP report has {} bytes, not {}, and only a whole certificate table may follow it",
            Report::SIZE,
            bytes.len()
        )),
        false if bytes.starts_with(binary::HCL_MAGIC) => {
            Refusal::malformed("Azure's HCLA wrapper is cut short")
        }
        false if AttestedKey::read(file).is_ok() => {
            Refusal::malformed("this is an attested certificate, not a bare SNP report")
                .hint("Use `nestedsgx verify`.")
        }
        false => unknown(),
    })
}

/// Parses a quote and the certificates in it, without verifying them.
pub fn quote(file: &[u8]) -> Result<(Quote, Vec<Certificate>), Refusal> {
    let unknown = || unknown_form(file, "quote", QUOTE_FORMS);
    let bytes = evidence_or(file, unknown)?;
    let (quote, certificates) = Quote::parse(&bytes).map_err(|error| match error {
        FormatError::Version(found) => {
            Refusal::new(Reason::QuoteVersion, Link::Quote, error).values(quote::VERSION, found)
        }
        FormatError::TooLarge(_) => Refusal::new(Reason::TooLarge, Link::Input, error),
        FormatError::Magic if report(file).is_ok() => {
            Refusal::malformed("this is a bare SNP report, not a quote")
                .hint("Use `nestedsgx verify-report`.")
        }
        FormatError::Magic => unknown(),
        _ => Refusal::malformed(error),
    })?;
    let certificates = binary::split_der(certificates)?
        .into_iter()
        .map(Certificate::from_der);
    Ok((quote.clone(), certificates.collect::<Result<_, _>>()?))
}

/// Parses the certificates in a file without verifying them, and skips any revocation lists.
pub fn certificates(file: &[u8]) -> Result<Vec<Certificate>, Refusal> {
    Ok(Bundle::read_strictly(file)?.certificates)
}

/// Reads an ID key's public key from PEM or DER, and returns the digest by which reports name it.
pub fn id_key_digest(file: &[u8]) -> Result<[u8; 48], Refusal> {
    Ok(firmware_key(&public_key(file)?).digest())
}

/// Reads a public P-384 key from PEM or DER.
pub fn public_key(file: &[u8]) -> Result<p384::ecdsa::VerifyingKey, Refusal> {
    let blocks = plain_objects(file)?;
    let keys = blocks
        .iter()
        .filter_map(|der| p384::ecdsa::VerifyingKey::from_public_key_der(der).ok());
    match &keys.collect::<Vec<_>>()[..] {
        [key] => Ok(*key),
        _ => Err(Refusal::malformed("expected one P-384 public key")
            .hint("`openssl pkey -in KEY -pubout` prints the public half of a private key.")),
    }
}

/// Converts a public key to the encoding that the SNP firmware uses.
pub fn firmware_key(key: &p384::ecdsa::VerifyingKey) -> PublicKey {
    let point = key.to_sec1_point(false);
    PublicKey::new(point.as_bytes().last_chunk().expect("a tag, then X and Y"))
}

/// Splits a PEM file or concatenated DER into its objects, and returns the DER bytes of each.
pub fn der_objects(bytes: &[u8]) -> Result<Vec<Vec<u8>>, Refusal> {
    match text(bytes) {
        Some(text) => text::pem_blocks(&text),
        None => Ok((binary::split_der(bytes)?.into_iter().map(Vec::from)).collect()),
    }
}

/// Like [`der_objects`], but the file may also be in hex or base64, and must not be blank.
pub(crate) fn plain_objects(file: &[u8]) -> Result<Vec<Vec<u8>>, Refusal> {
    match peel(file)? {
        Layer::Json(_) => Ok(Vec::new()),
        Layer::Bytes(bytes) => check_filled(&bytes).and_then(|()| der_objects(&bytes)),
    }
}

/// Whether the file is PEM or starts as DER does. JSON is neither, whatever it holds.
pub(crate) fn is_pem_or_der(file: &[u8]) -> bool {
    match text(file) {
        Some(text) => text::is_pem(&text) && matches!(peel(file), Ok(Layer::Bytes(_))),
        None => file.starts_with(&[binary::DER_START]),
    }
}

/// The DER bytes of each certificate and CRL in a file, which may be evidence that has none. Of a
/// container's several parts, one that cannot be read is an error only if the others hold nothing.
pub fn endorsements(file: &[u8]) -> Result<Vec<Vec<u8>>, Refusal> {
    salvage(file).map(|(objects, _)| objects)
}

/// Like [`endorsements`], and also returns what is wrong with the first part that cannot be read.
fn salvage(file: &[u8]) -> Result<(Vec<Vec<u8>>, Option<Refusal>), Refusal> {
    let parts = match peel(file)? {
        Layer::Json(json) => json::certificates(json),
        Layer::Bytes(bytes) => {
            let parts = binary::open(&bytes).map_or(vec![bytes], |(_, parts)| parts);
            parts.into_iter().map(Ok).collect()
        }
    };
    let (mut objects, mut damage) = (Vec::new(), None);
    for part in parts {
        match part.and_then(|part| binary::objects(&part)) {
            Ok(Some(more)) => objects.extend(more),
            Ok(None) if damage.is_none() => {
                damage = Some(unknown_form(file, "certificate or CRL", CERTIFICATE_FORMS));
            }
            other => damage = damage.or(other.err()),
        }
    }
    match damage {
        Some(damage) if objects.is_empty() => Err(damage),
        _ => Ok((objects, damage)),
    }
}

/// The certificates and revocation lists of one file.
#[derive(Default)]
pub(crate) struct Bundle {
    pub(crate) certificates: Vec<Certificate>,
    pub(crate) crls: Vec<Crl>,
    /// What is wrong with the first object that is neither.
    pub(crate) foreign: Option<Refusal>,
    /// What is wrong with the first part of a container that cannot be read.
    pub(crate) damage: Option<Refusal>,
}

impl Bundle {
    pub(crate) fn read(file: &[u8]) -> Result<Self, Refusal> {
        let (objects, damage) = salvage(file)?;
        let mut bundle = Self {
            damage,
            ..Self::default()
        };
        for der in objects {
            if let Some(crl) = Crl::from_der(&der) {
                bundle.crls.push(crl);
                continue;
            }
            match Certificate::from_der(&der) {
                Ok(certificate) => bundle.certificates.push(certificate),
                Err(refusal) => bundle.foreign = bundle.foreign.or(Some(refusal)),
            }
        }
        Ok(bundle)
    }

    /// Like [`Self::read`], but a foreign object and a file that is empty or all zeros are errors.
    pub(crate) fn read_strictly(file: &[u8]) -> Result<Self, Refusal> {
        if let Layer::Bytes(bytes) = peel(file)? {
            check_filled(&bytes)?;
        }
        let mut bundle = Self::read(file)?;
        bundle.foreign.take().map_or(Ok(bundle), Err)
    }
}
