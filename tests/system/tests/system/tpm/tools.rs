//! Debian's unchanged tpm2-tools.

use sha2::{Digest, Sha256};

use super::*;

/// Runs a script in a new folder of the shared guest, and returns its lines.
#[track_caller]
fn lines(script: &str) -> Vec<String> {
    let preamble = "cd \"$(mktemp -d)\"; export TPM2TOOLS_TCTI=device:/dev/tpmrm0";
    let text = guest().succeed(&format!("{preamble}\n{script}"));
    text.lines()
        .map(|line| line.trim().to_lowercase())
        .collect()
}

#[test]
fn a_pcr_is_read_and_extended() {
    let digest = Sha256::digest("an event");
    let read = "tpm2_pcrread -Q -o pcr sha256:15; od -An -v -tx1 pcr | tr -d ' \\n'; echo";
    let values = lines(&format!(
        "{read}; tpm2_pcrextend 15:sha256={}; {read}",
        hex::encode(digest)
    ));
    let extended = Sha256::digest([[0; 32], digest.into()].concat());
    assert_eq!(values, ["0".repeat(64), hex::encode(extended)]);
}

#[test]
fn a_second_startup_resets_nothing() {
    let read = "tpm2_pcrread sha256:4 | tail -1";
    let values = lines(&format!(
        "{read}; tpm2_shutdown --clear; tpm2_startup --clear; {read}; ! tpm2_pcrreset 4"
    ));
    assert_eq!(values[0], values[1]);
    assert!(!values[0].ends_with(&"0".repeat(64)));
}

#[test]
fn the_guest_cannot_change_the_record_of_the_handover() {
    let script = r#"for change in "extend 17:sha256=$(printf %064d 0)" "reset 17"; do
        tpm2_pcr$change 2>errors || grep -o -m1 'bad locality' errors
    done"#;
    assert_eq!(lines(script), ["bad locality"; 2]);
}

#[test]
fn keys_are_created_and_openssl_accepts_their_signatures() {
    let verdicts = lines(
        r#"tpm2_createprimary -Q -G ecc -c parent; echo message >message
        for kind in rsa2048 ecc256 ecc384; do
            tpm2_create -Q -C parent -G $kind -c key
            tpm2_sign -c key -g sha256 -f plain -o signature message
            tpm2_readpublic -Q -c key -f pem -o key.pem
            openssl dgst -sha256 -verify key.pem -signature signature message
        done"#,
    );
    assert_eq!(verdicts, ["verified ok"; 3]);
}

#[test]
fn a_secret_that_is_sealed_to_a_pcr_opens_until_that_is_extended() {
    let output = lines(
        r#"tpm2_createprimary -Q -G ecc -c parent
        tpm2_createpolicy -Q --policy-pcr -l sha256:4,23 -L policy
        echo the secret | tpm2_create -Q -C parent -L policy -i- -c sealed
        tpm2_unseal -c sealed -p pcr:sha256:4,23
        tpm2_pcrevent -Q 23 policy >/dev/null
        tpm2_unseal -c sealed -p pcr:sha256:4,23 2>errors || grep -o -m1 'a policy check failed' errors"#,
    );
    assert_eq!(output, ["the secret", "a policy check failed"]);
}

/// It goes as with COCONUT-SVSM: the report names the key, and only that TPM opens the credential.
#[test]
fn the_attested_endorsement_key_activates_a_credential_for_a_key_that_quotes() {
    let output = lines(&format!(
        r#"entry=/sys/kernel/config/tsm/report/ek; mkdir $entry; trap 'rmdir $entry' EXIT
        openssl rand 64 >nonce; cat nonce >$entry/inblob
        echo svsm >$entry/service_provider; echo c476f1eb-0123-45a5-9641-b4e7dde5bfe3 >$entry/service_guid
        cat $entry/outblob >report; cat $entry/manifestblob >manifest
        nestedsgx verify-report report --nonce nonce --manifest manifest --cert /run/nestedsgx/certs \
            --trust-root {root:?} | sed -n 1p
        {{ printf '\1\72'; cat manifest; }} >attested.pub

        tpm2_createek -G rsa -c ek -u ek.pub; cmp ek.pub attested.pub
        tpm2_createak -Q -C ek -G ecc -c ak -u ak.pub -n ak.name
        echo the credential >secret
        tpm2_makecredential -Q -T none -e attested.pub -s secret -n "$(od -An -v -tx1 ak.name | tr -d ' \n')" -o blob
        tpm2_startauthsession --policy-session -S session; tpm2_policysecret -Q -S session -c e
        tpm2_activatecredential -Q -c ak -C ek -i blob -o opened -P session:session
        tpm2_flushcontext session; cat opened

        tpm2_quote -Q -c ak -l sha256:0,4,9 -q abcd -m quote -s signature -o pcrs
        for nonce in abcd abce; do
            tpm2_checkquote -u ak.pub -m quote -s signature -f pcrs -q $nonce >/dev/null && echo good || echo bad
        done"#,
        root = CHIP.join("ark.pem")
    ));
    assert_eq!(output, ["trusted", "the credential", "good", "bad"]);
}

#[test]
fn the_event_log_replays_to_the_live_pcrs() {
    let values = |command: &str| {
        let lines = lines(command)
            .into_iter()
            .filter(|line| line.contains(": 0x"));
        Vec::from_iter(lines.map(|line| line.replace(' ', "")))
    };
    let replayed = values(
        "tpm2_eventlog /sys/kernel/security/tpm0/binary_bios_measurements | sed -n '/^pcrs:/,$p'",
    );
    assert_eq!(replayed.len(), 9);
    assert_eq!(replayed, values("tpm2_pcrread sha256:0,1,2,3,4,5,6,7,9"));
}

/// Each of these reaches other code of libtpms and OpenSSL, which might want more of a kernel.
#[test]
fn the_self_test_and_the_other_kinds_of_command_run() {
    let output = lines(
        r#"tpm2_selftest --fulltest; tpm2_gettestresult | grep status
        echo plain text >plain
        tpm2_nvdefine -Q 1 -s 11; tpm2_nvwrite 1 -i plain; tpm2_nvread 1 -s 11; tpm2_nvundefine 1
        tpm2_createprimary -Q -G ecc -c parent
        tpm2_create -Q -C parent -G aes -c key
        tpm2_encryptdecrypt -c key -o cipher plain 2>/dev/null; tpm2_encryptdecrypt -d -c key cipher 2>/dev/null
        openssl genpkey -quiet -algorithm RSA -out outside.pem
        tpm2_import -Q -C parent -G rsa -i outside.pem -u public -r private
        tpm2_load -Q -C parent -u public -r private -c key
        tpm2_rsaencrypt -c key -o cipher plain; tpm2_rsadecrypt -c key cipher
        tpm2_hash -g sha512 --hex plain | cmp - <(sha512sum plain | head -c 128)
        printf '\200\1\0\0\0\13\0\0\1\173\0' | tpm2_send | od -An -tx1"#,
    );
    // The last command lacks a byte, and the answer is TPM_RC_INSUFFICIENT for its first parameter.
    let expected = [
        "status:   success",
        "plain text",
        "plain text",
        "plain text",
        "80 01 00 00 00 0a 00 00 01 da",
    ];
    assert_eq!(output, expected);
}
