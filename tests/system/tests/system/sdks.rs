//! The samples for SDKs that the user installs. `make test-sdks` runs the module of each SDK that
//! it finds, and names the others as skipped.

use serde_json::Value;
use system_tests::{Guest, Output};

/// Lets a script verify this guest's quotes, from any enclave.
const TRUST_THIS_GUEST: &str = r#"
export NESTEDSGX_POLICY=$PWD/sdks.toml NESTEDSGX_TRUST_ROOT=$NESTEDSGX_CACHE/authority/ark.pem
printf '[[monitor]]\nmeasurement = "%s"\n' "$(nestedsgx measure)" >sdks.toml
"#;

/// The MRENCLAVE that the SDK's signing tool computed.
fn signed_mrenclave(guest: &mut Guest, sigstruct: &str) -> String {
    let json = guest.succeed(&format!(
        r#"nestedsgx inspect --json "$BUILD/samples/{sigstruct}""#
    ));
    let fields: Value = serde_json::from_str(&json).unwrap();
    fields["mrenclave"].as_str().unwrap().to_owned()
}

/// Runs a sample's `program` on the enclave beside it, after the shell words `prefix`.
fn sample(guest: &mut Guest, prefix: &str, sdk: &str, program: &str, arguments: &str) -> Output {
    let folder = format!(r#""$BUILD"/samples/{sdk}"#);
    guest.run(&format!(
        "{prefix} {folder}/{program} {folder}/enclave.signed.so {arguments}"
    ))
}

#[track_caller]
fn assert_refused(output: Output, words: &str) {
    let output = output.expect_status(1);
    assert!(output.errors().contains(words), "{}", output.errors());
    assert_eq!(output.text(), "");
}

mod intel {
    use super::*;

    fn app(guest: &mut Guest, prefix: &str, arguments: &str) -> Output {
        sample(guest, prefix, "intel", "app", arguments)
    }

    fn entries(guest: &mut Guest) -> [u64; 2] {
        let status = guest.status();
        ["trap_entries", "ioctl_entries"].map(|name| status["driver"][name].as_u64().unwrap())
    }

    #[test]
    #[ignore = "needs Intel's SDK; see `make test-sdks`"]
    fn calls_go_in_and_out_by_trap_or_by_ioctl() {
        let mut guest = Guest::shared(2);
        let preload = "LD_PRELOAD=/run/nestedsgx/lib/libnestedsgx_entry.so";
        for (prefix, used) in [("", [true, false]), (preload, [false, true])] {
            let before = entries(&mut guest);
            let output = app(&mut guest, prefix, "greet tester").expect_status(0);
            assert_eq!(output.text(), "Hello from the enclave, tester\n");
            let after = entries(&mut guest);
            assert_eq!([0, 1].map(|way| after[way] > before[way]), used);
        }
    }

    #[test]
    #[ignore = "needs Intel's SDK; see `make test-sdks`"]
    fn another_instance_opens_a_sealed_text_unless_it_is_changed() {
        let mut guest = Guest::shared(2);
        let secret = b"swordfish";
        let mut blob = app(&mut guest, "", "seal swordfish")
            .expect_status(0)
            .stdout;
        assert!(!blob.windows(secret.len()).any(|bytes| bytes == secret));

        let mut unseal = |blob: &[u8]| {
            std::fs::write(guest.folder().join("intel.blob"), blob).unwrap();
            app(&mut guest, "", "unseal <intel.blob")
        };
        assert_eq!(unseal(&blob).expect_status(0).text(), "swordfish\n");
        *blob.last_mut().unwrap() ^= 1;
        // SGX_ERROR_MAC_MISMATCH, then SGX_ERROR_INVALID_PARAMETER.
        assert_refused(unseal(&blob), "unseal: error 0x3001");
        blob.pop();
        assert_refused(unseal(&blob), "unseal: error 0x0002");
    }
}

mod dcap {
    use super::*;

    #[test]
    #[ignore = "needs Intel's SDK and DCAP headers; see `make test-sdks`"]
    fn a_quote_has_the_signed_mrenclave_and_needs_a_trusted_root() {
        let mut guest = Guest::shared(2);
        let mrenclave = signed_mrenclave(&mut guest, "intel/enclave.sig");
        let output = sample(&mut guest, TRUST_THIS_GUEST, "intel", "quote", "nonce");
        assert_eq!(
            output.expect_status(0).text(),
            format!("trusted: MRENCLAVE {mrenclave}\n")
        );

        let only_amd = format!("{TRUST_THIS_GUEST} env -u NESTEDSGX_TRUST_ROOT");
        let output = sample(&mut guest, &only_amd, "intel", "quote", "nonce");
        // SGX_QL_ROOT_CA_UNTRUSTED.
        assert_refused(output, "sgx_qv_verify_quote: error 0xe065");
    }
}

mod teaclave {
    use super::*;

    #[test]
    #[ignore = "needs the Teaclave SGX SDK; see `make test-sdks`"]
    fn the_enclave_has_the_signed_mrenclave_and_seals() {
        let mut guest = Guest::shared(2);
        let mrenclave = signed_mrenclave(&mut guest, "teaclave/enclave.sig");
        let output = sample(&mut guest, "", "teaclave", "app", "swordfish");
        assert_eq!(
            output.expect_status(0).text(),
            format!(
                "MRENCLAVE {mrenclave}\nopened: swordfish\nwith a bit changed: Some(MacMismatch)\n"
            )
        );
    }
}

mod gramine {
    use super::*;

    #[test]
    #[ignore = "needs Gramine; see `make test-sdks`"]
    fn a_linux_program_keeps_a_sealed_file_and_gets_a_quote() {
        let mut guest = Guest::shared(2);
        let run = r#""$BUILD"/samples/gramine/gramine-sgx "$BUILD"/samples/gramine/visits"#;
        assert_eq!(guest.succeed(run), "visit 1\n");
        assert_eq!(guest.succeed(run), "visit 2\n");

        let mrenclave = signed_mrenclave(&mut guest, "gramine/visits.sig");
        let data = hex::encode(format!("{:\0<64}", "visit 2"));
        guest.succeed(&format!(
            r#"{TRUST_THIS_GUEST}
            nestedsgx verify quote.bin --policy sdks.toml --trust-root "$NESTEDSGX_TRUST_ROOT" \
                --mrenclave {mrenclave} --report-data {data}"#
        ));
    }
}
