//! Every parser of the verifier, on the same bytes. None may panic, and a quote may be trusted
//! only if its signed part is the genuine one's.

use std::sync::LazyLock;

use nestedsgx_verifier::{Policy, Verifier, input};
use zerocopy::IntoBytes;

use crate::emulator::{self, AUTHORITY, Evidence, VCEK, day};

static POLICY: LazyLock<Policy> =
    LazyLock::new(|| Policy::from_toml(emulator::policy().as_bytes()).unwrap());

pub(crate) static VERIFIER: LazyLock<Verifier> = LazyLock::new(|| {
    let mut verifier = Verifier::new();
    verifier.trust_root(AUTHORITY.ark()).unwrap();
    verifier
});

static GENUINE: LazyLock<Evidence> = LazyLock::new(Evidence::new);

/// Reads the bytes as each kind of file.
pub fn run(data: &[u8]) {
    _ = Policy::from_toml(data);
    _ = input::id_key_digest(data);
    for certificate in input::certificates(data).unwrap_or_default() {
        _ = (
            certificate.subject(),
            certificate.issuer(),
            certificate.period(),
        );
    }
    let mut empty = Verifier::new();
    _ = (
        empty.trust_root(data),
        empty.add_certificates(data),
        empty.add_crl(data),
    );
    _ = VERIFIER.verify_certificate(data, &POLICY.clone().into(), day(0));
    _ = empty.verify_report(data, 0, &POLICY.platform, day(0));

    match VERIFIER.verify_quote(data, &POLICY, day(0)).into_result() {
        Ok(claims) => {
            assert_eq!(claims.report.signed_bytes(), GENUINE.report.signed_bytes());
            assert_eq!(claims.enclave.unwrap().as_bytes(), GENUINE.body.as_bytes());
        }
        Err(refusal) => assert!(!refusal.to_string().is_empty()),
    }
}

/// A quote, a report, certificates and a policy. `make fuzz` adds AMD's published files.
pub fn seeds() -> Vec<Vec<u8>> {
    let quote = GENUINE.quote();
    let verdict = VERIFIER.verify_quote(&quote, &POLICY, day(0));
    verdict.into_result().expect("the genuine quote is trusted");
    vec![
        hex::encode(&quote).into(),
        quote,
        GENUINE.signed_report().into(),
        format!(
            "{{\"report\": {:?}, \"vcek\": {:?}}}",
            GENUINE.signed_report(),
            *VCEK
        )
        .into(),
        VCEK.clone(),
        AUTHORITY.ark().into(),
        emulator::policy().into(),
    ]
}
