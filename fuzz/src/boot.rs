//! The parsers of a boot's evidence. None may panic, and evidence may be trusted only for the genuine
//! boot.

use std::sync::LazyLock;

use nestedsgx_verifier::boot::Evidence;
use nestedsgx_verifier::{Claims, Refusal, Requirements};

use crate::boots::{BOOT_NONCE, Boot, boot_policy, requirements};
use crate::emulator::day;
use crate::verifier::VERIFIER;

static GENUINE: LazyLock<Evidence> = LazyLock::new(|| Boot::new().evidence());
static REQUIRED: LazyLock<Requirements> = LazyLock::new(|| requirements(&boot_policy()));

/// The fields that the fuzzer would hardly get past JSON and base64 to reach.
const FIELDS: [fn(&mut Evidence) -> &mut Vec<u8>; 4] = [
    |it| &mut it.event_log,
    |it| &mut it.tpm_quote,
    |it| &mut it.tpm_signature,
    |it| &mut it.manifest,
];

fn judge(file: &[u8]) -> Result<Claims, Refusal> {
    (VERIFIER.verify_boot(file, &BOOT_NONCE, &REQUIRED, day(0))).into_result()
}

/// The first byte chooses a field that the rest replaces. If it chooses none, all bytes are the file.
pub fn run(data: &[u8]) {
    _ = Requirements::from_toml(data);
    let file = match data {
        [index, rest @ ..] if usize::from(*index) < FIELDS.len() => {
            _ = nestedsgx_verifier::boot::attestation_key(rest);
            let mut evidence = GENUINE.clone();
            *FIELDS[usize::from(*index)](&mut evidence) = rest.into();
            evidence.to_json().into_bytes()
        }
        _ => data.into(),
    };
    match judge(&file) {
        Ok(claims) => {
            assert_eq!(claims.boot.unwrap().pcrs, GENUINE.pcrs);
            assert_eq!(Evidence::parse(&file).unwrap().tpm_quote, GENUINE.tpm_quote);
        }
        Err(refusal) => assert!(!refusal.to_string().is_empty()),
    }
}

/// The genuine file, each of its fields, and its policy.
pub fn seeds() -> Vec<Vec<u8>> {
    let file = GENUINE.to_json().into_bytes();
    judge(&file).expect("the genuine evidence is trusted");
    let fields = (0..)
        .zip(FIELDS)
        .map(|(index, field)| [&[index], &field(&mut GENUINE.clone())[..]].concat());
    fields.chain([file, boot_policy().into()]).collect()
}
